"""What a network reads and predicts, chosen by rule from the training data."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from cfbench.data import masked
from cfbench.data.panel import Panel
from cfbench.models.interface import State
from cfbench.preprocessing.covariates import Coding
from cfbench.preprocessing.seasons import usable_lags, usable_season

MIN_CONTEXT, MAX_CONTEXT = 16, 32  # the lags reach further back, at far less cost
CALENDAR_CYCLES = 3  # a calendar feature that repeats less often would only let the network memorise dates


@dataclass(frozen=True)
class WindowSpec:
    lags: tuple[int, ...]
    season: int
    context: int  # steps that the network reads before the forecast starts
    span: int  # steps after the context in a training window
    predicts_change: bool  # the change over one season, rather than the level
    calendar: tuple[int, ...]  # which of the clock's calendar features are used
    typical_deviation: float
    coding: Coding
    least_scale: tuple[float, float, float] = (0.0, 0.0, 0.0)  # see `least_scale`

    @classmethod
    def choose(
        cls, train: Panel, horizon: int, context: int | None, target: str, cycles: int = CALENDAR_CYCLES
    ) -> WindowSpec:
        season, length = usable_season(train), train.typical_length()
        context = context or min(max(season, MIN_CONTEXT), MAX_CONTEXT, max(length // 2, 1))
        scale = masked.moments(train.values, train.observed)[1]
        varies = scale > 0
        return cls(
            lags=usable_lags(train),
            season=season,
            context=context,
            span=min(context, max(horizon, MAX_CONTEXT)),
            predicts_change=_changes_are_smaller(train, season) if target == "auto" else target == "change",
            calendar=_repeating_features(train, length, cycles),
            typical_deviation=float(scale[varies].median()) if varies.any() else 1.0,
            coding=Coding.learn(train),
        )

    @property
    def history(self) -> int:
        """Steps before the forecast that one window holds."""
        return self.context + max(self.lags) + self.season

    @property
    def scored_steps(self) -> int:
        """The steps that the loss counts: the span and, of a short context, three quarters."""
        return self.span + (self.context - self.context // 4) * (self.context <= MAX_CONTEXT)

    @property
    def scaling_steps(self) -> int:
        """The last steps of the history, which set a window's scale."""
        return min(self.history, max(4 * self.context, 7 * self.season))

    def state(self) -> State:
        return {**vars(self), "coding": self.coding.state()}

    @classmethod
    def restore(cls, state: State) -> WindowSpec:
        return cls(**{**state, "coding": Coding.restore(state["coding"])})


def least_scale(train: Panel, season: int, log: bool) -> tuple[float, float, float]:
    """A typical series' deviation and usual change, and outside logarithms its size; 0 without levers.

    A network predicts in units of its window's scale. Where a price has stood still that scale is small, and
    the price's effect would shrink with it, so these are a floor under it.
    """
    loc, scale = masked.moments(train.values, train.observed)
    if not scale.any() or all(covariate.role != "known" for covariate in train.covariates.values()):
        return 0.0, 0.0, 0.0
    change, size = (
        masked.seasonal_error(train.values, train.observed, season),
        loc.hypot(scale) * (not log),
    )
    typical = torch.stack([scale, change, size])[:, scale > 0].median(1).values
    return tuple(typical.tolist())


def _changes_are_smaller(train: Panel, season: int) -> bool:
    """Whether the value one season back is a better first guess than the mean, for most series."""
    change, both = masked.changes(train.values, train.observed, season)
    scale = masked.moments(train.values, train.observed)[1]
    judged = both.any(1) & (scale > 0)
    ratio = (masked.mean(change.square(), both).sqrt() / scale)[judged]
    return bool(len(ratio)) and bool(torch.median(ratio) < 0.9)


def _repeating_features(train: Panel, length: int, cycles: int) -> tuple[int, ...]:
    end = int(train.ends.max())
    restarts = (np.diff(train.clock.calendar(np.arange(end - length, end)), axis=0) < 0).sum(0)
    return tuple(np.flatnonzero(restarts >= cycles).tolist())
