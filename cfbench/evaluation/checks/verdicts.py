"""Modelled against measured: the ratio, its interval and the verdict, as rows of tables."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.evaluation.checks.modelled import Modelled
from cfbench.measurement.clusters import FEWEST_SERIES, ratio_interval
from cfbench.measurement.held import lever_path
from cfbench.measurement.measured import Measured
from cfbench.measurement.sources import Finding, Sources

ALL = "all"
AGREES, UNDECIDED = "agrees", "undecided"
FLAGS = ("wrong_sign", "understates", "overstates")
# A column's verdict is the first in this order that it has at one of these steps.
PRECEDENCE, DECIDING_STEPS = (*FLAGS, AGREES, UNDECIDED), ["1", ALL]
TOLERATED, AGREEING = 1.25, 1.5  # factors: of the ratio, and of its interval
QUANTILE_ROWS = 200_000
# An experiment that tells a response a third off from the right one four times in five, at the 5% level.
POWER, RESOLUTION = 2.8, 1 / 3
EXPERIMENT_CHANGE, SMALLEST_EFFECT, EXPERIMENT_HORIZONS = 0.1, 0.05, 16
type Row = dict[str, Any]


def verdict(ratio: float, low: float, high: float) -> str:
    if ratio < 1 / TOLERATED and high < 1:
        return "wrong_sign" if high < 0 else "understates"
    if ratio > TOLERATED and low > 1:
        return "overstates"
    return AGREES if 1 / AGREEING <= low <= high <= AGREEING else UNDECIDED


def rows(sources: Sources, finding: Finding, modelled: Modelled | None) -> list[Row]:
    """Of checks.csv: one for each step, and one for their sum."""
    steps, measured = sources.steps, finding.measured
    labels = [*map(str, range(1, steps + 1)), ALL]
    found = [{"column": finding.variable.name, "source": finding.source, "step": label} for label in labels]
    if isinstance(measured, str):
        return [row | {"verdict": UNDECIDED} for row in found]
    sums = torch.cat([torch.eye(steps), torch.ones(1, steps)]).double()
    return [row | _compared(finding, measured, modelled, own) for row, own in zip(found, sums, strict=True)]


def _compared(finding: Finding, measured: Measured, modelled: Modelled | None, weights: Tensor) -> Row:
    value, quantile = float(weights @ measured.theta), measured.clusters.quantile()
    shared = weights @ modelled.by_path if modelled else 0 * weights
    both = torch.stack([torch.cat([0 * weights, shared]), torch.cat([weights, 0 * weights])])
    covariances = both @ measured.covariances @ both.T
    margin = quantile * float(covariances[:, 1, 1].max().clamp(min=0).sqrt())
    row: Row = {"measured": value, "measured_low": value - margin, "measured_high": value + margin}
    if modelled is None:
        return row | {"verdict": UNDECIDED}
    response = float(weights @ modelled.theta)
    covariances[:, 0, 0] += (modelled.covariances @ weights @ weights).max()
    low, high = ratio_interval(response, value, covariances, quantile)
    ratio = response / value if value else math.nan
    ratio = abs(ratio) if low > 0 and high == math.inf else ratio
    if measured.without_common and finding.source == "surprise":
        # A verdict must also hold for the estimate that is free of the common cause.
        ends = [
            end * by for end in (low, high) for by in (1, float(measured.theta[0]) / measured.without_common)
        ]
        low, high = min(ends), max(ends)
    row |= {"modelled": response, "ratio": ratio, "low": low, "high": high}
    return row | {"verdict": verdict(ratio, low, high)}


def details(sources: Sources, finding: Finding, modelled: Modelled | None, failure: str | None) -> Row:
    """A row of check_details.csv: the scales, how far the check holds, and what would decide it."""
    lever, target, measured = finding.variable, sources.target, finding.measured
    is_experiment = finding.source == "experiment"
    row: Row = {
        "column": lever.name,
        "source": finding.source,
        "covariate": lever.column,
        "instrument": next(iter(sources.dataset.instruments)) if is_experiment else None,
        "scale": lever.scale,
        "size": float(lever.size.median()),
        "target": sources.dataset.panel.target,
        "target_scale": target.scale if target.never_negative else "plain",
        "target_size": float(target.size.median()),
        "cause": measured if isinstance(measured, str) else failure,
    }
    if lever.column:
        row |= _experiment(sources, finding, modelled)
    if isinstance(measured, str):
        return row
    low, high = _range(measured.surprises)
    row |= {"surprise_share": measured.share, "surprise_low": low, "surprise_high": high}
    row["lever_move"] = float(lever_path(measured, lever)[0])
    if is_experiment:
        return row | {"instrument_move": float(list(measured.paths.values())[-1].max())}
    return row | {"hidden_strength": measured.hidden_strength, "without_common": measured.without_common}


def _range(surprises: Tensor) -> list[float]:
    """Of the surprises that carry the middle 90% of Σ v²."""
    values = surprises[surprises != 0]
    values = values[:: len(values) // QUANTILE_ROWS + 1].sort().values.double()
    running = values.square().cumsum(0)
    return values[torch.searchsorted(running, running[-1] * torch.tensor([0.05, 0.95]))].tolist()


def _experiment(sources: Sources, finding: Finding, modelled: Modelled | None) -> Row:
    """Moving the lever by ±δ at random, (2.8 σ ÷ (δ × effect ÷ 3))² steps of a series decide the check."""
    lever, panel, measured = finding.variable, sources.dataset.panel, finding.measured
    change = 0.5 if lever.discrete else EXPERIMENT_CHANGE
    if lever.scale == "size":
        values = lever.scaled(lever.raw)
        change = max(change, float(masked.moments(values.nan_to_num(0.0), ~values.isnan())[1].median()))
    if isinstance(measured, Measured):
        sizes = [float(measured.theta[0]), *([float(modelled.theta[0])] if modelled else [])]
        per_unit = (max(map(abs, sizes)) / measured.paths[lever][0].abs()).nan_to_num(0.0, 0.0)
        noise, moved = measured.noise, max(SMALLEST_EFFECT, change * float(per_unit))
    else:
        changes = sources.target.scaled(sources.target.raw).diff(dim=1)
        noise, moved = float(changes.square().nanmean().sqrt().nan_to_num(0.0)), SMALLEST_EFFECT
    cells, fewest = (POWER * noise / (RESOLUTION * moved)) ** 2, EXPERIMENT_HORIZONS * sources.steps
    series = min(max(math.ceil(cells / fewest), 2 * FEWEST_SERIES), panel.series)
    steps = max(fewest, math.ceil(cells / series))
    return {"experiment_series": series, "experiment_steps": steps, "experiment_change": change}
