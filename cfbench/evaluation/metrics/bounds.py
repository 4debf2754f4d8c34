"""How far a VAR's causal risk can lie from its statistical risk, one step ahead."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench import theory
from cfbench.data import masked
from cfbench.data.panel import Panel
from cfbench.data.simulators.linear import LinearOracle
from cfbench.data.task import Dataset
from cfbench.errors import InputError
from cfbench.evaluation import linear_windows
from cfbench.evaluation.evidence import Evidence
from cfbench.evaluation.interventions import AcrossSeries, WithinSeries
from cfbench.evaluation.linear_windows import MOST_SERIES, MOST_STEPS, LagWindowMoments, evenly
from cfbench.evaluation.metrics.base import Metric
from cfbench.models.linear.var.forecaster import VARReplica

KAPPA_LAGS = (8, 48)
UNINFORMATIVE_ABOVE = 10


class Bounds(Metric):
    """`kappa` for any model. For a VAR, rows ending in `_exact` or `_plugin`, in series variances."""

    def measure(self, evidence: Evidence) -> dict[str, float]:
        replicas = [replica for replica in evidence.replicas if isinstance(replica, VARReplica)]
        is_var = len(replicas) == len(evidence.replicas)
        rows = {}
        if evidence.intervention is None:
            rows["kappa"] = _data_kappa(evidence.dataset.train)
            if not is_var:
                evidence.notes.append("No bound covers this model; kappa describes only the data.")
        if is_var and isinstance(evidence.intervention, WithinSeries | AcrossSeries | None):
            rows |= _var_rows(evidence, replicas)
        return {name: value for name, value in rows.items() if math.isfinite(value)}


def _data_kappa(train: Panel) -> float:
    """The median condition number of the series' sample autocorrelation matrices, over one season."""
    rows = evenly(train.series, MOST_SERIES)
    values, observed = train.values[rows, None, -MOST_STEPS:], train.observed[rows, None, -MOST_STEPS:]
    lags = torch.arange(int(np.clip(train.clock.season, *KAPPA_LAGS)))
    kappa = theory.condition_number(linear_windows.sample_correlation(values, observed, lags))
    return _median(kappa[masked.moments(values, observed)[1][:, 0] > 0])


def _var_rows(evidence: Evidence, replicas: list[VARReplica]) -> dict[str, float]:
    dataset, intervention = evidence.dataset, evidence.intervention
    windows = _exact_windows(evidence, replicas) or linear_windows.estimated(dataset.train, replicas)
    if windows is None:
        evidence.notes.append(f"No bounds: the VAR reads over {linear_windows.MOST_ENTRIES:,} values a step.")
        return {}
    if (taken := int((windows.rows >= 0).sum())) < dataset.panel.series:
        evidence.notes.append(f"The bounds use {taken:,} of the series, evenly spread.")

    # The intercept is one more entry of the window, always 1.
    plain = pad(windows.correlation, (0, 1, 0, 1))
    plain[:, -1, -1] = 1
    changed = (
        _intervened(plain, windows, dataset, intervention) if isinstance(intervention, AcrossSeries) else None
    )
    factors = {}
    if isinstance(intervention, WithinSeries):
        changed = theory.intervened_covariance(plain, range(windows.rows.shape[1]))
        factors["paper"] = theory.paper_factor(theory.condition_number(plain))
    if changed is not None:
        factors["sharp"] = theory.sharp_factor(plain, changed)
    factors = {name: f[:, None].expand_as(windows.rows)[windows.counted] for name, f in factors.items()}

    if windows.errors is None:
        rows, describe = _plug_in_rows(windows.variance[windows.counted], factors), _plug_in_note
    else:
        rows, describe = _exact_rows(windows, windows.errors, plain, changed, factors), _exact_note
    if isinstance(intervention, WithinSeries):
        evidence.notes.append(describe(rows))
    return rows


def _plug_in_rows(statistical: Tensor, factors: dict[str, Tensor]) -> dict[str, float]:
    """The noise is unknown, so S stands in for S − N."""
    if not factors:
        return {"statistical_risk_plugin": _median(statistical)}
    rows = {f"{name}_factor_plugin": _median(factor) for name, factor in factors.items()}
    return rows | {f"{name}_bound_plugin": _median(factor * statistical) for name, factor in factors.items()}


def _exact_rows(
    windows: LagWindowMoments,
    errors: Tensor,
    plain: Tensor,
    changed: Tensor | None,
    factors: dict[str, Tensor],
) -> dict[str, float]:
    excess = (errors @ plain * errors).sum(-1)[:, windows.counted]  # [replicas, series]
    statistical = excess + windows.variance[windows.counted]
    if changed is None:
        return {"statistical_risk_exact": float(statistical.mean())}
    gap = (errors @ (changed - plain) * errors).sum(-1)[:, windows.counted]
    rows = {"causal_risk_exact": float((statistical + gap).mean()), "gap_exact": float(gap.abs().mean())}
    rows |= {f"{name}_factor_exact": _median(factor) for name, factor in factors.items()}
    return rows | {f"{name}_bound_exact": float((factor * excess).mean()) for name, factor in factors.items()}


def _exact_windows(evidence: Evidence, replicas: list[VARReplica]) -> LagWindowMoments | None:
    oracle = evidence.dataset.oracle
    if not isinstance(oracle, LinearOracle) or replicas[0].system.levers.numel():
        return None
    if replicas[0].transform.profile is not None:  # a periodic intercept, which the theory lacks
        return None
    if replicas[0].transform.log.any():
        evidence.notes.append(
            "A VAR on logs is not linear in the data. For exact bounds, set model.log=false."
        )
        return None
    with suppress(InputError):  # an unstable truth has no stationary risks
        return linear_windows.exact(oracle.system, replicas)
    return None


def _intervened(
    plain: Tensor, windows: LagWindowMoments, dataset: Dataset, intervention: AcrossSeries
) -> Tensor:
    """Γ when each newest value is drawn, on its own, from the values that the other series can donate."""
    panel, rows, train = dataset.panel, windows.rows, dataset.train
    columns = torch.tensor([dataset.cutoff(window) - 1 for window in range(dataset.windows)])
    offered = panel.observed[:, columns].nonzero()
    donors, window = offered[evenly(len(offered), MOST_SERIES)].T
    values = panel.values[donors, columns[window]].expand(*rows.shape, -1)
    if intervention.scaled:
        mean, std = masked.moments(train.values, train.observed)
        scores = ((values[0, 0] - mean[donors]) / std[donors]).where(std[donors] > 0, 0.0)
        values = mean[rows, None] + std[rows, None] * scores
    offset, spread = masked.moments(windows.standardise(values), donors != rows[..., None])

    members = rows.shape[1]
    changed = theory.intervened_covariance(plain, range(members))
    changed.diagonal(0, -2, -1)[:, :members] = spread.square().where(windows.counted, 1.0)
    changed[:, -1, -1] = 0
    loc = plain.new_zeros(plain.shape[:2])
    loc[:, :members], loc[:, -1] = offset * windows.counted, 1
    return changed + loc[:, :, None] * loc[:, None]


def _exact_note(rows: dict[str, float]) -> str:
    return (
        "The bounds are exact. One step after within_ts, causal and statistical risk differ by "
        f"{rows['gap_exact']:.3g} series variances; the sharp bound is {rows['sharp_bound_exact']:.3g}, "
        f"and Proposition 1's {rows['paper_bound_exact']:.3g}."
    )


def _plug_in_note(rows: dict[str, float]) -> str:
    factor = rows["sharp_factor_plugin"]
    opening = "The bounds are plug-in estimates, which assume a stationary linear process."
    if not math.isfinite(factor):
        return f"{opening} Here there are none: the series are constant, or their lags exactly collinear."
    verdict = (
        f", which is uninformative (above {UNINFORMATIVE_ABOVE})" if factor > UNINFORMATIVE_ABOVE else ""
    )
    return (
        f"{opening} One step after within_ts, causal and statistical risk differ by up to {factor:,.1f} "
        f"times the statistical risk for the median series{verdict}."
    )


def _median(values: Tensor) -> float:
    return float(np.median(values.numpy())) if len(values) else math.nan
