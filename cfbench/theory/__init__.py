"""Tensors in, tensors out: the mathematics, with no data formats or models."""

from cfbench.inference.regression import Fit, Search, fit_var
from cfbench.theory.algebra import Process, companion, sample_covariance, spectral_radius, stationary
from cfbench.theory.bounds import (
    FiniteSampleBound,
    authors_plotted_bound,
    condition_number,
    finite_sample_bound,
    linear_rademacher,
    paper_factor,
    sharp_factor,
    stability_rate,
)
from cfbench.theory.exact import Risks, risks, worst_fit
from cfbench.theory.processes import simulate, stable_processes
from cfbench.theory.schur import companion_power_row, schur_polynomial
from cfbench.theory.window_moments import intervened_covariance

__all__ = [
    "FiniteSampleBound",
    "Fit",
    "Process",
    "Risks",
    "Search",
    "authors_plotted_bound",
    "companion",
    "companion_power_row",
    "condition_number",
    "finite_sample_bound",
    "fit_var",
    "intervened_covariance",
    "linear_rademacher",
    "paper_factor",
    "risks",
    "sample_covariance",
    "schur_polynomial",
    "sharp_factor",
    "simulate",
    "spectral_radius",
    "stability_rate",
    "stable_processes",
    "stationary",
    "worst_fit",
]
