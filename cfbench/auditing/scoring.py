"""From each condition's evidence to the audit's tables."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cfbench import pool
from cfbench.auditing import long_tables
from cfbench.auditing.evidence import OBSERVATIONAL, Evidence
from cfbench.auditing.intervals import NO_INTERVAL, Bootstrap, interval_for_kind, percentile_interval
from cfbench.auditing.metrics import Metric
from cfbench.auditing.results import Results
from cfbench.auditing.terms import Terms

Row = tuple[str, str]  # condition, metric
REPLICAS_FOR_A_KIND = 3


def score(
    model: str, evidence: Mapping[str, Evidence], metrics: Sequence[Metric], seed: int, notes: Sequence[str]
) -> Results:
    dataset = evidence[OBSERVATIONAL].dataset
    measured = _measure(evidence, metrics)
    values = {row: value for row, measure in measured.items() if not math.isnan(value := _value(measure))}
    terms = {row: measure for row in values if isinstance(measure := measured[row], Terms)}
    bootstrap = Bootstrap(dataset.panel.series, dataset.windows, seed)
    draws = bootstrap.draws(terms)
    table = [
        (dataset.name, model, *row, value, *percentile_interval(draws.get(row)))
        for row, value in values.items()
    ]
    notes = [*notes, *(note for one in evidence.values() for note in one.notes), bootstrap.describe()]
    stepwise = {row: t for row, t in terms.items() if t.values.shape[-1] == dataset.horizon}
    return Results(
        table=pd.DataFrame(
            table, columns=["dataset", "model", "condition", "metric", "value", "low", "high"]
        ),
        changes=_changes({row: values[row] for row in terms}, draws, _leaving_one_out(evidence, metrics)),
        by_step=_breakdown(stepwise, Terms.by_step, "step", pd.RangeIndex(1, dataset.horizon + 1)),
        by_series=_breakdown(terms, Terms.by_series, "unique_id", pd.CategoricalIndex(dataset.panel.ids)),
        forecasts=long_tables.forecasts(evidence),
        edits=long_tables.edits(evidence),
        notes=tuple(dict.fromkeys(notes)),
    )


def _measure(evidence: Mapping[str, Evidence], metrics: Sequence[Metric]) -> dict[Row, Terms | float]:
    def measure(condition: str) -> dict[Row, Terms | float]:
        return {
            (condition, name): m
            for metric in metrics
            for name, m in metric.measure(evidence[condition]).items()
        }

    return {row: m for rows in pool.run(measure, evidence) for row, m in rows.items()}


def _value(measure: Terms | float) -> float:
    return measure.value() if isinstance(measure, Terms) else measure


def _leaving_one_out(evidence: Mapping[str, Evidence], metrics: Sequence[Metric]) -> dict[Row, Tensor]:
    """The jackknifed rows' values [replicas] without each replica in turn."""
    replicas = len(evidence[OBSERVATIONAL].replicas)
    metrics = [metric for metric in metrics if metric.jackknifed]
    wanted = {name for metric in metrics for name in metric.jackknifed}
    values: dict[Row, list[float]] = {}
    for left_out in range(replicas if replicas >= REPLICAS_FOR_A_KIND else 0):
        fewer = {condition: one.without(left_out) for condition, one in evidence.items()}
        for row, measure in _measure(fewer, metrics).items():
            if row[1] in wanted:
                values.setdefault(row, []).append(_value(measure))
    return {row: torch.tensor(some, dtype=torch.float64) for row, some in values.items()}


def _changes(
    values: Mapping[Row, float], draws: Mapping[Row, Tensor], jackknife: Mapping[Row, Tensor]
) -> pd.DataFrame:
    """Each metric under an intervention ÷ the same without, paired draw by draw."""
    rows = []
    for row, value in values.items():
        plain = (OBSERVATIONAL, row[1])
        if row == plain or not values.get(plain):
            continue
        ratio, for_kind = value / values[plain], NO_INTERVAL
        paired = draws[row] / draws[plain] if row in draws and plain in draws else None
        if paired is not None and row in jackknife:
            for_kind = interval_for_kind(ratio, paired, jackknife[row] / jackknife[plain])
        rows.append((*row, ratio, *percentile_interval(paired), *for_kind))
    return pd.DataFrame(
        rows, columns=["condition", "metric", "ratio", "low", "high", "kind_low", "kind_high"]
    )


def _breakdown(
    terms: Mapping[Row, Terms], split: Callable[[Terms], Tensor], name: str, labels: pd.Index
) -> pd.DataFrame:
    """A long table with one row for each condition, metric and label that has a value."""
    values = np.reshape([part.numpy() for part in pool.run(split, terms.values())], (len(terms), len(labels)))
    rows, places = np.nonzero(~np.isnan(values))
    table = pd.DataFrame(list(terms), columns=["condition", "metric"], dtype="category").iloc[rows]
    return table.reset_index(drop=True).assign(**{name: labels[places], "value": values[rows, places]})
