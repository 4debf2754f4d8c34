"""The simulation study of Vankadara et al. (2022): fit random stable processes, and compare G with S."""

from __future__ import annotations

import math
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cfbench import pool, progress, theory
from cfbench.inference.placement import HOST, chunk_factor, moved
from cfbench.inference.regression import CHUNK_NUMBERS, lagged_rows
from cfbench.randomness import numpy_stream
from cfbench.studies.bounds_design import Design
from cfbench.theory import algebra, exact
from cfbench.theory.processes import COEFFICIENT_LIMIT

SETTING = ["order", "fitted_order", "dimension", "hidden", "n", "omega", "intervene"]

Columns = dict[str, Tensor]  # each [estimators, processes]


class Sample(NamedTuple):
    """A chunk of processes, and what the forecaster sees of them."""

    process: theory.Process
    series: Tensor  # [processes, fitted order + n + the longest ω − 1, dimension]
    fitted_order: int
    n: int

    @property
    def training(self) -> Tensor:
        return self.series[:, : self.fitted_order + self.n]

    @classmethod
    def joined(cls, parts: list[Sample]) -> Sample:
        if len(parts) == 1:
            return parts[0]
        companion, noise, covariance, radius = zip(*(part.process for part in parts), strict=True)
        process = theory.Process(torch.cat(companion), noise[0], torch.cat(covariance), torch.cat(radius))
        return parts[0]._replace(process=process, series=torch.cat([part.series for part in parts]))


def run(design: Design, label: str = "Fitting processes", device: torch.device = HOST) -> pd.DataFrame:
    """One row for each setting, estimator and process. Risks are exact, not estimated from a test sample."""
    cells = list(product(design.values("orders"), design.values("n")))
    tables = []
    with (
        pool.workers() as workers,
        progress.task(label, design.processes * len(cells)) as advance,
    ):
        for order, n in cells:
            true = true_coefficients(design, order)
            pieces = pool.chunks(design.processes, _chunk_size(design, order, n))
            batches = [pieces[some] for some in pool.chunks(len(pieces), chunk_factor(device))]
            jobs = [workers.submit(_score, design, true, n, batch, device) for batch in batches]
            scored = []
            for job, batch in zip(jobs, batches, strict=True):
                scored.append(job.result())
                advance(batch[-1].stop - batch[0].start)
            tables += [_table(design, order, n, key, [part[key] for part in scored]) for key in scored[0]]
    return pd.concat(tables, ignore_index=True)


def true_coefficients(design: Design, order: int) -> Tensor:
    """[processes, order, d, d], a row for each `process`. The same for every n, ω and estimator."""
    random = numpy_stream(design.seed, "processes", order, design.variables)
    return theory.stable_processes(design.processes, order, random, design.variables)


def sample(design: Design, true: Tensor, n: int, piece: slice) -> Sample:
    order = true.shape[1]
    fitted_order, lags = design.fitted_order or order, design.lags(order)
    process = theory.stationary(true[piece], lags=lags)
    random = numpy_stream(design.seed, "samples", order, design.variables, n, piece.start)
    series = theory.simulate(process, n + max(design.values("omega")) - 1, random)
    return Sample(process, series[:, lags - fitted_order :, : design.dimension], fitted_order, n)


def _chunk_size(design: Design, order: int, n: int) -> int:
    window = design.lags(order) * design.variables
    return CHUNK_NUMBERS // (window * n + design.search.working_numbers(window, design.dimension))


def _score(
    design: Design, true: Tensor, n: int, pieces: list[slice], device: torch.device
) -> dict[tuple[int, str], Columns]:
    """Some chunks' results for each ω and intervention.

    Samples are drawn on the host: they start along eigenvectors, whose signs differ between devices.
    """
    data = Sample.joined([moved(sample(design, true, n, piece), device) for piece in pieces])
    process, order = data.process, true.shape[1]
    names = design.values("estimators")
    fits = [theory.fit_var(data.training, data.fitted_order, name, design.search) for name in names]
    fitted, alpha, l1_ratio = map(torch.stack, zip(*fits, strict=True))

    # With hidden variables, the bounds are those of someone who knows only the visible ones' covariance.
    seen = list(range(design.dimension))
    visible = exact.visible_entries(seen, design.lags(order), design.variables)
    covariance = process.covariance[:, visible][:, :, visible]
    kappa = theory.condition_number(covariance)
    shared = {"radius": process.radius, "kappa": kappa, "alpha": alpha, "l1_ratio": l1_ratio}

    results = {}
    for name, entries in design.interventions(order).items():
        intervened = theory.intervened_covariance(process.covariance, [visible[entry] for entry in entries])
        sharp = theory.sharp_factor(covariance, theory.intervened_covariance(covariance, entries))
        for omega in design.values("omega"):
            excess, gap, unavoidable = exact.risk_terms(process, fitted, omega, intervened, seen)
            statistical = excess + unavoidable
            reducible = statistical if design.hidden else excess  # such a person cannot know N_ω
            results[omega, name] = {
                **shared,
                "statistical": statistical,
                "causal": statistical + gap,
                "gap": gap,
                "paper_bound": theory.paper_factor(kappa) * reducible,
                "sharp_bound": sharp * reducible,
                **_theorem_terms(design, data, fitted, omega, kappa),
            }
    return {key: {name: part.cpu() for name, part in columns.items()} for key, columns in results.items()}


def _theorem_terms(design: Design, data: Sample, fitted: Tensor, omega: int, kappa: Tensor) -> Columns:
    """Theorem 1's bound on G, or the part of the authors' curve that one chunk can know."""
    theorem, d = design.theorem, design.dimension
    windows, values = lagged_rows(data.series, data.fitted_order)
    norm_bound = theorem.norm_bound or COEFFICIENT_LIMIT * math.sqrt(windows.shape[-1] * d)
    if theorem.constants == "authors":
        return {"rademacher": theory.linear_rademacher(windows[:, : data.n], norm_bound, d)}

    n = data.n - data.n % 2
    windows, values = windows[:, :n].contiguous(), values[:, omega - 1 : omega - 1 + n]
    forecaster = algebra.forecast_rows(theory.companion(fitted), d, omega)  # [estimators, processes, d, k]
    losses = torch.stack([(values - windows @ rows.mT).square().sum(-1) for rows in forecaster])
    bound = theory.finite_sample_bound(
        losses.nan_to_num(math.inf).clamp(max=theorem.loss_cap).mean(-1),
        kappa,
        lambda length: theory.linear_rademacher(windows[:, :: 2 * length], norm_bound, d),
        n,
        theorem.mixing_rate or data.process.radius,
        theorem.loss_cap,
        theorem.delta,
        theorem.block_length,
    ).bound
    return {"theorem_bound": bound.where(torch.linalg.matrix_norm(forecaster) <= norm_bound, math.inf)}


def _table(design: Design, order: int, n: int, key: tuple[int, str], parts: list[Columns]) -> pd.DataFrame:
    estimators, count = design.values("estimators"), design.processes
    columns = {
        name: torch.cat([part[name] for part in parts], -1).expand(len(estimators), -1) for name in parts[0]
    }
    if design.theorem.constants == "authors":
        risk = columns["statistical"]
        columns["theorem_bound"] = theory.authors_plotted_bound(
            risk, columns["kappa"], columns.pop("rademacher"), n, risk.amax(1, keepdim=True)
        )
    omega, intervention = key
    interventions = list(design.interventions(order))
    rows = len(estimators) * count
    sizes = (order, design.fitted_order or order, design.dimension, design.hidden, n, omega)
    return pd.DataFrame(
        {
            **{name: np.full(rows, size, np.int32) for name, size in zip(SETTING, sizes, strict=False)},
            "intervene": pd.Categorical.from_codes(
                np.full(rows, interventions.index(intervention)), interventions
            ),
            "estimator": pd.Categorical.from_codes(np.arange(rows) // count, estimators),
            "process": np.arange(rows, dtype=np.int32) % count,
            **{name: values.flatten().numpy() for name, values in columns.items()},
        }
    )
