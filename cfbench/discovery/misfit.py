"""Whether the fitted model describes the data, judged by its one-step errors."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from cfbench.discovery.selection import FoundGraph
from cfbench.errors import some_of
from cfbench.inference.drift import Drift
from cfbench.models.ssm import scoring
from cfbench.models.ssm.families import as_fitted
from cfbench.models.ssm.settings import MAX_LAG, Dynamics
from cfbench.models.ssm.table import LaggedTable

_FALSE_ALARM = 1e-3
_MATERIAL = 0.05  # the share of the errors' variance that must be left to explain


def misfit(table: LaggedTable, graph: FoundGraph, dynamics: Dynamics, names: Sequence[str]) -> list[str]:
    """One sentence, or none where the errors look like independent noise."""
    errors = _standardised_errors(table, graph, dynamics)
    reasons = {
        "the noise of {} is unlike the model's, as when most readings repeat": ~graph.fitting,
        "the errors of {} depend on their own past": _autocorrelated(errors) & graph.fitting,
        "the errors of {} move together, as under a hidden cause": _correlated(errors),
    }
    found = [
        reason.format(some_of([names[at] for at in which.nonzero()[:, 0]], 3))
        for reason, which in reasons.items()
        if which.any()
    ]
    return [f"The model fits badly, so take the graph as a hint: {'; '.join(found)}."] * bool(found)


def _standardised_errors(table: LaggedTable, graph: FoundGraph, dynamics: Dynamics) -> Tensor:
    """[time, variables], each of norm 1; 0 in gaps."""
    design, at = as_fitted(table, graph.fits, dynamics)
    variance, segments = at.usual_noise(design)[0] * at.inflation, scoring.segments_of(design, dynamics)
    filtered = scoring.kalman_pass(design, Drift.of_shape(at.shape), variance, segments).filtered
    errors = segments.unfold(filtered.errors[:, 0] * filtered.precision.sqrt()).double()
    return torch.nn.functional.normalize(errors - errors.mean(0), dim=0)


def _autocorrelated(errors: Tensor) -> Tensor:
    """[variables] bool, by Box and Pierce's (1970) test: n Σ r² over k lags is χ²(k)."""
    rows, lags = len(errors), min(MAX_LAG, len(errors) // 10)
    autocorrelations = torch.fft.irfft(torch.fft.rfft(errors.T, 2 * rows).abs().square())[:, 1 : lags + 1]
    explained = autocorrelations.square().sum(1)
    return (_chi2_tail(rows * explained, lags) < _FALSE_ALARM) & (explained > lags / rows + _MATERIAL)


def _correlated(errors: Tensor) -> Tensor:
    """[variables] bool: n r² is χ²(1) for each pair."""
    rows, count = errors.shape
    shared = (errors.T @ errors).square().fill_diagonal_(0).amax(1)
    return (_chi2_tail(rows * shared, 1) < _FALSE_ALARM / count**2) & (shared > _MATERIAL)


def _chi2_tail(statistic: Tensor, df: int) -> Tensor:
    return torch.special.gammaincc(statistic.new_tensor(df / 2), statistic / 2)
