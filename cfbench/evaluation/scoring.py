"""From each condition's evidence to the audit's tables."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cfbench import pool
from cfbench.data.task import Dataset
from cfbench.evaluation.checks.check import Checks
from cfbench.evaluation.evidence import OBSERVATIONAL, Evidence
from cfbench.evaluation.intervals import NO_INTERVAL, Bootstrap, interval_for_kind, percentile_interval
from cfbench.evaluation.long_tables import LongTables
from cfbench.evaluation.metrics import Metric
from cfbench.evaluation.results import COLUMNS, Results
from cfbench.evaluation.terms import Terms

Row = tuple[str, str]  # condition, metric
REPLICAS_FOR_A_KIND = 3


class Scorer:
    """Takes one condition at a time, the observational first, and keeps only what the tables need of it."""

    def __init__(self, dataset: Dataset, metrics: Sequence[Metric], seed: int) -> None:
        self.dataset, self.metrics = dataset, metrics
        self.bootstrap = Bootstrap(dataset.panel.series, dataset.windows, seed)
        self.values, self.notes = dict[Row, float](), list[str]()
        self.draws, self.jackknife, self.by_step, self.by_series = (dict[Row, Tensor]() for _ in range(4))

    def add(self, condition: str, evidence: Evidence) -> None:
        measured = _measure(condition, evidence, self.metrics)
        values = {row: value for row, measure in measured.items() if not math.isnan(value := _value(measure))}
        terms = {row: measure for row in values if isinstance(measure := measured[row], Terms)}
        stepwise = {row: t for row, t in terms.items() if t.values.shape[-1] == self.dataset.horizon}
        self.values |= values
        self.draws |= self.bootstrap.draws(terms)
        self.jackknife |= _leaving_one_out(condition, evidence, self.metrics)
        self.by_step.update(zip(stepwise, pool.run(Terms.by_step, stepwise.values()), strict=True))
        self.by_series.update(zip(terms, pool.run(Terms.by_series, terms.values()), strict=True))
        self.notes += evidence.notes

    def results(self, model: str, long: LongTables, checks: Checks, notes: Sequence[str]) -> Results:
        dataset = self.dataset
        table = [
            (dataset.name, model, *row, value, *percentile_interval(self.draws.get(row)))
            for row, value in self.values.items()
        ]
        return Results(
            table=pd.DataFrame(table, columns=COLUMNS["table"]),
            changes=_changes({row: self.values[row] for row in self.by_series}, self.draws, self.jackknife),
            by_step=_breakdown(self.by_step, "step", pd.RangeIndex(1, dataset.horizon + 1)),
            by_series=_breakdown(self.by_series, "unique_id", pd.CategoricalIndex(dataset.panel.ids)),
            forecasts=long.forecasts(),
            edits=long.edits(),
            checks=checks.table,
            check_details=checks.details,
            notes=tuple(dict.fromkeys([*notes, *self.notes, *checks.notes, self.bootstrap.describe()])),
        )


def _measure(condition: str, evidence: Evidence, metrics: Sequence[Metric]) -> dict[Row, Terms | float]:
    return {(condition, name): m for metric in metrics for name, m in metric.measure(evidence).items()}


def _value(measure: Terms | float) -> float:
    return measure.value() if isinstance(measure, Terms) else measure


def _leaving_one_out(condition: str, evidence: Evidence, metrics: Sequence[Metric]) -> dict[Row, Tensor]:
    """The jackknifed rows' values [replicas] without each replica in turn."""
    replicas = len(evidence.replicas)
    metrics = [metric for metric in metrics if metric.jackknifed]
    wanted = {name for metric in metrics for name in metric.jackknifed}

    def without(replica: int) -> dict[Row, float]:
        measured = _measure(condition, evidence.without(replica), metrics)
        return {row: _value(measure) for row, measure in measured.items() if row[1] in wanted}

    if replicas < REPLICAS_FOR_A_KIND:
        return {}
    values = pool.run(without, range(replicas))
    return {row: torch.tensor([some[row] for some in values], dtype=torch.float64) for row in values[0]}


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
    return pd.DataFrame(rows, columns=COLUMNS["changes"])


def _breakdown(parts: Mapping[Row, Tensor], name: str, labels: pd.Index) -> pd.DataFrame:
    """A long table with one row for each condition, metric and label that has a value."""
    values = np.reshape([part.numpy() for part in parts.values()], (len(parts), len(labels)))
    rows, places = np.nonzero(~np.isnan(values))
    table = pd.DataFrame(list(parts), columns=["condition", "metric"], dtype="category").iloc[rows]
    return table.reset_index(drop=True).assign(**{name: labels[places], "value": values[rows, places]})
