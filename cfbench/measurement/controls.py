"""W: all that is known before a surprise, as regressors. A row is a series and its first step ahead."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench import pool
from cfbench.data import masked
from cfbench.data.panel import Panel
from cfbench.measurement.variables import Variable
from cfbench.preprocessing.seasons import usable_season, usable_week

SHORT_LAGS = 20
ROWS_PER_LAG = 40  # a lag brings several regressors, and each needs some rows
MEAN_SPANS = (7, 28)
SEASON_HARMONICS = 12  # a season of up to twice as many steps is fitted exactly
OTHER_REGRESSORS = 160  # shared by the covariates that are not being checked
LEAST_KEPT = 0.3  # of the rows, by `Controls.complete`
LEAST_UNIT = 1e-9  # of a series' size, for one that has been 0 so far
YEAR_DAYS = 365.25
VALUES_PER_CHUNK = 1_000_000


class Term(NamedTuple):
    """Regressors (line[t + offset] − centre[t]) ÷ unit[t]. Lines are [series, padded time], flattened."""

    line: Tensor
    offsets: Tensor
    centre: Tensor | None = None
    unit: Tensor | None = None

    def read(self, places: Tensor) -> Tensor:
        """[rows, offsets]"""
        values = self.line.take(places[:, None] + self.offsets)
        values = values if self.centre is None else values.sub_(self.centre.take(places)[:, None])
        return values if self.unit is None else values.div_(self.unit.take(places)[:, None])


def read(terms: Sequence[Term], places: Tensor) -> Tensor:
    return torch.cat([term.read(places) for term in terms], 1)


class Controls:
    """Terms over one panel. Each series is padded, so that every lag and every step ahead can be read."""

    def __init__(self, panel: Panel, steps: int) -> None:
        self.panel, self.steps = panel, steps
        length, self.season, self.week = panel.typical_length(), usable_season(panel), usable_week(panel)
        self.short = max(min(SHORT_LAGS, length // 5, int(panel.observed.sum()) // ROWS_PER_LAG), 1)
        cycles = (self.season, 2 * self.season, self.week) if self.season > 1 else ()
        self.seasonal = [c + near for c in cycles for near in (-1, 0, 1) if 1 < c <= length // 4]
        self.reach = max([self.short, *self.seasonal]) + 1
        self.width = self.reach + panel.length + steps
        self._chunks = pool.chunks(panel.series, VALUES_PER_CHUNK // panel.length)  # which spare memory
        self._lines: dict[tuple[Variable, str], Tensor] = {}

    def places(self, series: Tensor, columns: Tensor) -> Tensor:
        return series * self.width + self.reach + columns

    def complete(self, lag: int) -> Tensor:
        """[series, time]: the rows whose target has no gap in the steps from `lag` back.

        Whoever set the lever may have seen what a gap hides, which would make that a hidden cause. A 0 among
        amounts hides demand likewise. The steps are as many of the short lags as leave enough rows.
        """
        panel, columns = self.panel, torch.arange(self.panel.length)
        started = columns >= panel.first_observed()[:, None] + self.reach
        seen = panel.observed & ((panel.values > 0) | (not panel.never_negative()))
        runs = (
            (columns - columns.where(~seen[rows], -1).cummax(1).values).clamp(max=self.short).byte()
            for rows in self._chunks
        )
        run = torch.cat(list(runs)).roll(lag, 1)
        kept = run[started].bincount(minlength=1).flip(0).cumsum(0).flip(0)
        return started & (run >= int((kept >= LEAST_KEPT * kept[0]).sum()) - 1)

    def ahead(self, variable: Variable, first: int = 0, count: int | None = None) -> Term:
        """A variable from step `first` on, less its mean before that. Gaps hold the latest value."""
        offsets = torch.arange(first, first + (count or self.steps))
        return Term(self._line(variable, "values"), offsets, self._mean_before(variable, first))

    def observed(self, variable: Variable) -> Term:
        return Term(self._line(variable, "observed"), torch.arange(self.steps))

    def past(self, variable: Variable, lag: int) -> list[Term]:
        """From `lag` steps back: lags, seasonal ones too, recent means, and the series' own level."""
        level = self._mean_before(variable, 1 - lag)
        lags = torch.tensor(sorted({*range(1, self.short + 1), *self.seasonal})) + lag - 1
        terms = self._about_level(variable, -lags, 1 - lag)
        terms += [Term(self._line(variable, f"mean {n}"), torch.tensor([-lag]), level) for n in MEAN_SPANS]
        if self.season in self.seasonal:
            same_phase = torch.tensor([1 - lag - self.season])
            terms.append(Term(self._line(variable, "seasonal mean"), same_phase, level))
        if variable.column is not None or not variable.never_negative:
            return terms
        # A policy may follow amounts or their logarithms, whichever scale the effect is measured on.
        if not variable.logged.all():
            terms.append(Term(self._line(variable, "logs"), -lags))
        if variable.logged.any():  # in units of the mean so far: the series' size would tell of the outcome
            unit = self._line(variable, "amounts 0").roll(lag).clamp_(min=LEAST_UNIT)
            terms.append(Term(self._line(variable, "amounts"), -lags[: self.short], unit=unit))
        return terms

    def beside(self, variable: Variable, among: int, ahead: int) -> list[Term]:
        """One of `among` other covariates: its level, its latest values, and up to `ahead` steps of them."""
        share = max(min(OTHER_REGRESSORS // among, 4 * self.short), 2)
        ahead = min(ahead, max(2 * share // 3, 1))
        return self._about_level(variable, torch.arange(-min(share - ahead, self.short), ahead), 0)

    def _about_level(self, variable: Variable, offsets: Tensor, step: int) -> list[Term]:
        """The values less their mean before `step`, and that mean."""
        level = self._mean_before(variable, step)
        return [Term(self._line(variable, "values"), offsets, level), Term(level, torch.tensor([0]))]

    def calendar(self, ticks: Tensor) -> Tensor:
        """[rows, features]: harmonics of the season, the week and, if they repeat, the month and year."""
        return self._calendar[ticks - self._first_tick]

    @cached_property
    def _first_tick(self) -> int:
        return int(self.panel.ends.min()) - self.panel.length

    @cached_property
    def _calendar(self) -> Tensor:
        clock, ticks = self.panel.clock, torch.arange(self._first_tick, int(self.panel.ends.max()))
        count = min(self.season // 2, self.short, SEASON_HARMONICS)
        turns = [_harmonics(ticks % self.season / self.season, count)]
        if 0 < 3 * self.week <= len(ticks):
            turns.append(_harmonics(ticks % self.week // self.season * self.season / self.week, 3))
        if clock.dated and clock.shared and self.short == SHORT_LAGS:
            dates = clock.labels(ticks.numpy())
            days = (dates[-1] - dates[0]).days
            phases = {3 * 31: dates.day / dates.days_in_month, 3 * YEAR_DAYS: dates.dayofyear / YEAR_DAYS}
            turns += [_harmonics(torch.tensor(np.array(p)), 2) for span, p in phases.items() if days >= span]
        return torch.cat(turns, 1)

    def _mean_before(self, variable: Variable, step: int) -> Tensor:
        """Of all earlier values. A mean over the whole series would hold a share of the outcome."""
        if (key := (variable, f"mean before {step}")) not in self._lines:
            self._lines[key] = self._line(variable, "mean 0").roll(1 - step)
        return self._lines[key]

    def _line(self, variable: Variable, name: str) -> Tensor:
        if (variable, name) not in self._lines:
            mode = "constant" if name == "observed" else "replicate"
            parts = [variable.select(rows) for rows in self._chunks]
            # About the panel's mean, which keeps float32's digits for the changes. Ratios need their zero.
            centre = 0.0 if name.startswith("amounts") else _mean(_scaled(part, name) for part in parts)
            lines = (self._statistic(_scaled(part, name) - centre, name).float() for part in parts)
            padded = [pad(line, (self.reach, self.steps), mode) for line in lines]
            self._lines[variable, name] = torch.cat(padded).flatten()
        return self._lines[variable, name]

    def forget(self) -> None:
        """Free the lines, which take several times a panel's memory. They are made again when read."""
        self._lines.clear()

    def _statistic(self, values: Tensor, name: str) -> Tensor:
        """[series, time], each from the values up to its own step. Those are NaN in gaps."""
        observed, values = ~values.isnan(), values.where(~values.isnan(), 0.0)
        if name == "observed":
            return observed
        if name in ("logs", "values", "amounts"):
            first = values.gather(1, observed.byte().argmax(1, keepdim=True))
            carried = masked.carried_forward(values, observed)
            return carried.where(~carried.isnan(), first)
        season, span = (self.season, 0) if name == "seasonal mean" else (1, int(name.split()[1]))
        sums, counts = (_running_sum(part, season, span) for part in (values, observed.double()))
        return masked.carried_forward(sums / counts.clamp(min=1), counts > 0.5).nan_to_num(0.0)


def _scaled(variable: Variable, name: str) -> Tensor:
    """What the line of that name is made from [series, time]; NaN in gaps."""
    raw = variable.raw
    if name == "observed":
        return 0 * raw
    if name.startswith("amounts"):
        return raw / variable.size
    return (raw.where(raw > 0, torch.nan) / variable.size).log() if name == "logs" else variable.scaled(raw)


def _mean(parts: Iterable[Tensor]) -> Tensor:
    """Of all values that are not NaN."""
    sums = [torch.stack([part.nansum(), (~part.isnan()).count_nonzero()]) for part in parts]
    total, count = torch.stack(sums).sum(0)
    return total / count


def _running_sum(values: Tensor, season: int, span: int) -> Tensor:
    """Over the steps a whole number of seasons back: all of them, or the last `span`."""
    length = values.shape[1]
    sums = pad(values, (0, -length % season)).unflatten(1, (-1, season)).cumsum(1).flatten(1)[:, :length]
    return sums - pad(sums, (span, 0))[:, :length] if span else sums


def _harmonics(turns: Tensor, count: int) -> Tensor:
    angles = 2 * math.pi * turns.double()[:, None] * torch.arange(1, count + 1)
    return torch.cat([angles.sin(), angles.cos()], 1).float()
