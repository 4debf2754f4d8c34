"""What the backbone regresses on: lags, Fourier terms of the seasons, and the covariates' lags."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.data.panel import Panel
from cfbench.models.linear.anchored.settings import AnchoredSettings
from cfbench.models.linear.groups import MAX_ROWS, GroupedSeries
from cfbench.preprocessing.lags import LagFeatures
from cfbench.preprocessing.seasons import cycles_of, usable_week, usable_year

SHORT_LAGS, LONGEST_ORDER = 4, 24
AROUND = (-1, 0, 1, 2)  # a cycle's lags
HARMONICS = 6
WEEKLY_HARMONICS = (1, 2, 3, 4, 5, 6, 8, 9, 13, 15)  # those beside 7 and 14 let a day's shape vary


class BackboneSpec(NamedTuple):
    lags: tuple[int, ...]
    frequencies: tuple[float, ...] = ()  # of the Fourier terms, in cycles a step


class SeriesBatch(NamedTuple):
    """Scaled series without their covariates' same-step effects; each is a group of one."""

    data: GroupedSeries
    first_ticks: Tensor  # [series] the clock's tick at column 0
    reach: int = 1  # of the covariates' lags
    widening: Tensor | None = None  # [series, horizon] of the noise, for that of the inputs ahead

    def ticks(self, start: int, steps: int) -> Tensor:
        return self.first_ticks[:, None] + torch.arange(start, start + steps, device=self.first_ticks.device)

    def given(self, spec: BackboneSpec, start: int, steps: int) -> Tensor:
        """The regressors [series, steps, columns] that the target does not move. The last is 1."""
        # Most series share their first tick, and sines are slow.
        firsts, place = self.first_ticks.unique(return_inverse=True)
        ticks = (firsts[:, None] + torch.arange(start, start + steps, device=self.first_ticks.device))[
            ..., None
        ]
        angles = 2 * math.pi * ticks.double() * self.data.values.new_tensor(spec.frequencies)
        harmonics = torch.cat([angles.sin(), angles.cos(), torch.ones_like(ticks)], -1)[place]
        return torch.cat(
            [self.data.covariates_from(torch.tensor([start]), steps, 0, self.reach)[:, 0, 0], harmonics], -1
        )

    def rows(self, spec: BackboneSpec, most: int = MAX_ROWS) -> RegressionRows:
        """The latest steps."""
        values = self.data.values[:, 0]
        steps = min(values.shape[1], most)
        start = values.shape[1] - steps
        lagged = LagFeatures.of(spec.lags).read(values, start)
        usable = self.data.observed[:, 0, start:] & ~lagged.sum(1).isnan()
        inputs = torch.cat([lagged, self.given(spec, start, steps).mT], 1).masked_fill_(~usable[:, None], 0.0)
        return RegressionRows(inputs, values[:, start:].where(usable, 0.0), usable, self.ticks(start, steps))


class RegressionRows(NamedTuple):
    """Regression rows, which hold 0 where they are not usable."""

    inputs: Tensor  # [series, columns, steps]: the lags, then what is given
    target: Tensor  # [series, steps]
    usable: Tensor  # [series, steps]
    ticks: Tensor  # [series, steps]

    def residuals(self, coefficients: Tensor) -> Tensor:
        return self.target - (coefficients[:, None] @ self.inputs)[:, 0]


def specs_for(train: Panel, settings: AnchoredSettings) -> list[BackboneSpec]:
    """Seasonal lags and, with `harmonics`, a second specification with Fourier terms."""
    length, cycles = train.typical_length(), cycles_of(train)
    if not cycles:
        return [BackboneSpec(tuple(range(1, min(max(length // 10, 1), LONGEST_ORDER) + 1)))]

    def around(some: list[int]) -> tuple[int, ...]:
        return tuple(
            sorted({*range(1, SHORT_LAGS + 1), *(cycle + near for cycle in some for near in AROUND)})
        )

    season, week = cycles[0], usable_week(train)
    weeks = [cycle for cycle in cycles if cycle == week or 0 < week < cycle <= length // 10]
    two = [cycle for cycle in cycles if cycle <= 2 * season]
    harmonics = [k / season for k in range(1, min(season // 2, HARMONICS) + 1)]
    harmonics += [k / week for k in WEEKLY_HARMONICS if weeks]
    years = [year] if settings.yearly_lag and (year := usable_year(train)) else []
    return [
        BackboneSpec(around([season, *weeks, *years] if weeks else cycles)),
        BackboneSpec(around(two + years), tuple(harmonics)),
    ][: 1 + settings.harmonics]
