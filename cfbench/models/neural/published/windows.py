"""GluonTS's view of a series: values divided by their recent mean size, beside calendar and age."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.data.edits import Query
from cfbench.models.interface import State
from cfbench.models.neural.windows import calendar_table, padded_in_time
from cfbench.preprocessing.covariates import Coding

Scaler = Callable[[Tensor, Tensor], Tensor]  # of the context's mean size, and whether any of it is observed


class Reach(NamedTuple):
    """Of a network, in steps before the origin."""

    context: int  # that set a window's scale
    inputs: int  # that the network runs over
    history: int  # that it reads, through its lags


@dataclass(frozen=True)
class PublishedSpec:
    horizon: int
    lags: tuple[int, ...]  # GluonTS's for the frequency
    calendar_features: int
    season: int  # the longest that GluonTS's WaveNet allows for
    mean_size: float  # of the training data: the scale of a window that has none of its own
    has_negatives: bool
    coding: Coding

    @property
    def timed_features(self) -> int:
        return self.calendar_features + 1 + self.coding.width("known")

    @property
    def static_features(self) -> int:
        """GluonTS gives a series without any a single 0."""
        return max(self.coding.width("static"), 1)

    def state(self) -> State:
        return {**vars(self), "coding": self.coding.state()}

    @classmethod
    def restore(cls, state: State) -> PublishedSpec:
        return cls(**{**state, "coding": Coding.restore(state["coding"])})


class ScaledWindows(NamedTuple):
    values: Tensor  # [batch, history + ahead] divided by the scale; 0 in gaps and before a series starts
    scale: Tensor  # [batch] float64
    timed: Tensor  # [batch, inputs + ahead, features]: calendar, age and known covariates
    observed: Tensor  # [batch, inputs + ahead] bool
    scored: Tensor  # [batch, inputs + ahead] bool: observed, and in the columns that the loss counts
    static: Tensor  # [batch, features]


class RawSeries:
    """A query's series, padded so that a window can start at any of their columns."""

    def __init__(
        self, query: Query, spec: PublishedSpec, reach: Reach, ahead: int, device: torch.device
    ) -> None:
        history, coded, self.reach, self.ahead = query.history, spec.coding.apply(query), reach, ahead
        padded = partial(padded_in_time, until=history.length + ahead, device=device)
        self.values = padded(history.values.where(history.observed, 0.0), reach.history)
        self.observed, self.known = padded(history.observed, reach.history), padded(coded.known, reach.inputs)
        self.static = (coded.static if coded.static.shape[1] else torch.zeros(history.series, 1)).to(device)
        self.first = history.first_observed().to(device)
        self.calendar, self.calendar_row = (
            one.to(device) for one in calendar_table(history, reach.inputs, ahead)
        )

    def windows(
        self, rows: Tensor, origins: Tensor, scaler: Scaler, counted: Tensor | bool = True
    ) -> ScaledWindows:
        """Of series `rows`, whose forecasts start at columns `origins`; both [batch]."""
        (context, inputs, history), steps = self.reach, self.reach.inputs + self.ahead
        values, observed = (
            one.unfold(1, history + self.ahead, 1)[rows, origins] for one in (self.values, self.observed)
        )
        recent = slice(history - context, history)
        scale = scaler(masked.mean(values[:, recent].abs(), observed[:, recent]), observed[:, recent].any(1))
        age = (origins - self.first[rows])[:, None] + torch.arange(-inputs, self.ahead, device=rows.device)
        timed = [
            self.calendar.unfold(0, steps, 1)[self.calendar_row[rows] + origins].mT,
            (2.0 + age.clamp(min=0)).log10()[..., None],
            self.known.unfold(1, steps, 1)[rows, origins].mT,
        ]
        return ScaledWindows(
            values=(values / scale[:, None]).float(),
            scale=scale,
            timed=torch.cat(timed, 2) * (age >= 0)[..., None],
            observed=observed[:, -steps:],
            scored=observed[:, -steps:] & counted,
            static=self.static[rows],
        )
