"""All that a metric may look at: one condition's forecasts, beside the data and the truth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.data.edits import Edit
from cfbench.data.task import Dataset, Truth
from cfbench.evaluation.interventions import Intervention
from cfbench.models.interface import Forecast, Replica

OBSERVATIONAL = "observational"


class Scales(NamedTuple):
    """Of the unintervened history, so that they are the same in every condition."""

    size: Tensor  # [series] mean absolute value before the first window
    seasonal_error: Tensor  # [series, windows] mean absolute change over a season, before each window

    @classmethod
    def of(cls, dataset: Dataset) -> Scales:
        train, season = dataset.train, dataset.panel.clock.mase_season
        histories = (dataset.query(window).history for window in range(dataset.windows))
        errors = [masked.seasonal_error(history.values, history.observed, season) for history in histories]
        return cls(masked.mean(train.values.abs(), train.observed), torch.stack(errors, 1))


class Outcome(NamedTuple):
    """What the forecasts are scored against; each [series, windows, horizon]."""

    values: Tensor
    counted: Tensor


@dataclass(frozen=True)
class Evidence:
    dataset: Dataset
    scales: Scales
    replicas: Sequence[Replica]
    intervention: Intervention | None  # None in the observational condition
    edits: Sequence[Sequence[Edit]]  # for each window
    forecasts: Sequence[Forecast]  # for each replica, over [series, windows, horizon]
    plain: Sequence[Forecast]  # the same without edits; only their centres are kept
    outcome: Outcome | None  # None under an intervention on real data: the observed future is not its truth
    truth: Truth | None  # from a simulator, over [series, windows, horizon]
    notes: list[str] = field(default_factory=list)  # a metric adds what a reader must know
    kept: dict[str, Any] = field(default_factory=dict)  # what a metric keeps for the audit's later conditions

    def without(self, replica: int) -> Evidence:
        lists = (self.replicas, self.forecasts, self.plain)
        replicas, forecasts, plain = ([*some[:replica], *some[replica + 1 :]] for some in lists)
        return replace(self, replicas=replicas, forecasts=forecasts, plain=plain, notes=[])
