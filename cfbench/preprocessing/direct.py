"""Rows for direct forecasting: a series, an origin and a step ahead, with all that is known by then.

Each line is read less its recent mean, and the outcome less a naive forecast, so that one regression serves
series of any level. A known covariate is read up to the row's own step and no further, so a later change
cannot move an earlier forecast.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench.data import masked
from cfbench.data.clock import stride_of
from cfbench.data.panel import Panel
from cfbench.preprocessing.covariates import CovariateFeatures
from cfbench.preprocessing.levers import COMPARABLE
from cfbench.preprocessing.seasons import usable_season, usable_week
from cfbench.randomness import stream

MOST_LAGS, ROWS_PER_LAG = 20, 40
COVARIATE_FEATURES = 60  # shared by the covariates
TUNING_VALUES, TUNING_ROWS = 200_000, 20_000
MOST_CYCLES, HARMONICS, YEAR_DAYS = 4, 3, 365.25
PENALTIES = torch.logspace(-8, 2, 21, dtype=torch.float64)  # for each row


class DirectSpec(NamedTuple):
    lags: int
    covariate_lags: int  # before the origin
    covariate_steps: int  # up to the row's own step
    cycles: tuple[tuple[int, int], ...]  # each one's steps, and how many of them are read
    periods: tuple[float, ...]  # of the calendar's harmonics, in steps
    window: int  # of the recent mean; the longer one takes four
    naive_lag: int = 0  # the naive forecast repeats the value so many steps back; for 0, the recent mean
    typical: float = 1.0  # that forecast's mean absolute error, in a typical series

    @classmethod
    def choose(cls, train: Panel, horizon: int, covariates: int) -> DirectSpec:
        length, season = train.typical_length(), usable_season(train)
        lags = max(min(MOST_LAGS, length // 5, int(train.observed.sum()) // ROWS_PER_LAG), 1)
        share = max(min(COVARIATE_FEATURES // max(covariates, 1), 2 * lags), 2)
        lengths = [cycle for cycle in (season, usable_week(train)) if 1 < cycle <= length // 2]
        cycles = tuple((cycle, min(max(length // (3 * cycle), 1), MOST_CYCLES)) for cycle in lengths)
        periods: list[float] = [*lengths]
        if train.clock.freq and (stride := stride_of(train.clock.freq)).unit == "day":
            periods += [YEAR_DAYS / stride.size] * (length * stride.size >= 2 * YEAR_DAYS)
        steps = min(horizon + 1, share // 2)
        return cls(lags, min(share - steps, lags), steps, cycles, tuple(periods), max(season, lags // 2, 2))

    def tuned(self, train: Panel, horizon: int) -> DirectSpec:
        """With the naive forecast that errs least in a typical series."""
        sample = train.select(slice(None, None, -(-train.values.numel() // TUNING_VALUES)))
        nothing = CovariateFeatures(
            *(torch.empty(*shape, 0) for shape in (sample.values.shape,) * 2 + ((sample.series,),))
        )
        rows, found = DirectRows.sampled(sample.observed, range(horizon), TUNING_ROWS, stream("naive")), []
        for lag in (0, 1, *(cycle for cycle, _ in self.cycles)):
            table = DirectTable(self._replace(naive_lag=lag), sample.with_gaps(), nothing, sample.ends)
            errors = rows.series.bincount(table.outcomes(rows).abs()) / rows.series.bincount()
            found.append((float(errors.log().where(errors > 0, torch.nan).nanmean()), lag))
        lag = min(found)[1]
        errors = masked.seasonal_error(sample.values, sample.observed, max(lag, 1))
        return self._replace(naive_lag=lag, typical=float(errors[errors > 0].median().nan_to_num(1.0)))

    def units(self, history: Panel) -> Tensor:
        """[series]: 1, but for series far calmer or wilder than the typical one. Those would rule the fit or
        be lost in it. Their levers are scaled alike, which keeps the effects.
        """
        share = masked.seasonal_error(history.values, history.observed, max(self.naive_lag, 1)) / self.typical
        return (share / share.clamp(1 / COMPARABLE, COMPARABLE)).where(share > 0, 1.0).float()

    @property
    def reach(self) -> int:
        """How far a row reads back from its origin."""
        spans = (cycle * count + 1 for cycle, count in self.cycles)
        return max(self.lags, self.covariate_steps, 4 * self.window, *spans)


class DirectRows(NamedTuple):
    """Each [rows]."""

    series: Tensor
    origins: Tensor  # the column of the first step ahead
    steps: Tensor  # from 0

    @classmethod
    def sampled(cls, observed: Tensor, steps: range, count: int, generator: torch.Generator) -> DirectRows:
        """Up to `count` whose outcome is observed [series, time], and that have a history."""
        earlier = pad(observed.cumsum(1), (steps.start + 1, 0))[:, : observed.shape[1]]
        cells = (observed & (earlier > 0)).flatten().nonzero()[:, 0]
        total = len(cells) * len(steps)
        drawn = (
            torch.randint(total, (count,), generator=generator).unique()
            if total > count
            else torch.arange(total)
        )
        cells, step = cells[drawn // len(steps)], steps.start + drawn % len(steps)
        series, origins = cells // observed.shape[1], cells % observed.shape[1] - step
        return cls(series, origins, step).where(origins > observed.byte().argmax(1)[series])

    @classmethod
    def ahead(cls, series: int, origin: int, steps: range) -> DirectRows:
        """Series by series."""
        rows, step = torch.cartesian_prod(torch.arange(series), torch.tensor(steps)).T
        return cls(rows, torch.full_like(rows, origin), step)

    def where(self, keep: Tensor) -> DirectRows:
        return DirectRows(*(part[keep] for part in self))


class DirectTable:
    """From a target [series, time] and covariates, with NaN in gaps. `ends` are as a panel's."""

    def __init__(
        self,
        spec: DirectSpec,
        target: Tensor,
        covariates: CovariateFeatures,
        ends: Tensor,
        units: Tensor | None = None,
    ) -> None:
        self.units = torch.ones(len(target)) if units is None else units
        self.spec, self.static, self.starts = spec, covariates.static.float(), ends - target.shape[1]
        self.known, width = covariates.known.shape[2], covariates.known.shape[1]
        lines = [target, *covariates.known.unbind(2), *covariates.past.unbind(2)]
        padded = torch.stack(
            [pad(line.double(), (spec.reach, width - line.shape[1]), value=torch.nan) for line in lines]
        )
        seen, values = ~padded.isnan(), padded.nan_to_num(0.0)  # each [lines, series, time]
        self.values = (
            masked.carried_forward(values.flatten(0, 1), seen.flatten(0, 1)).view(len(lines), -1).float()
        )
        self.recent, self.longer = (_mean_before(values, seen, n * spec.window).flatten(1) for n in (1, 4))
        changes = (padded[:1] - padded[:1].roll(max(spec.naive_lag, 1), 2)).abs()
        self.moves = _mean_before(changes.nan_to_num(0.0), ~changes.isnan(), 4 * spec.window).flatten()
        self.width = padded.shape[2]

    def outcomes(self, rows: DirectRows) -> Tensor:
        """[rows], as a regression learns them."""
        return (self.values[0, self._places(rows) + rows.steps] - self._naive(rows)) / self.units[rows.series]

    def forecasts(self, rows: DirectRows, outcomes: Tensor) -> Tensor:
        """The inverse of `outcomes`."""
        return self._naive(rows) + outcomes * self.units[rows.series]

    def variation(self, rows: DirectRows) -> Tensor:
        """[rows]: the mean size of the target's latest changes, over the naive forecast's lag."""
        return self.moves[self._places(rows)]

    def features(self, rows: DirectRows) -> Tensor:
        """[rows, features] float32"""
        spec, origin, step = self.spec, self._places(rows)[:, None], rows.steps[:, None]

        def read(line: int, places: Tensor) -> Tensor:
            return (self.values[line].take(places) - self.recent[line].take(origin)).nan_to_num_(0.0)

        lagged = read(0, origin - torch.arange(1, spec.lags + 1))
        changes = [lagged[:, :1], lagged[:, 1:] - lagged[:, :1] * (spec.naive_lag == 1)]
        # The row's own point of each cycle, in the latest cycles before the origin.
        seasonal = [origin + step % cycle - cycle * torch.arange(1, n + 1) for cycle, n in spec.cycles]
        naive = self._naive(rows)[:, None] - self.recent[0].take(origin)
        for places, (cycle, _) in zip(seasonal, spec.cycles, strict=True):
            earlier = read(0, places) - naive
            growth = self.recent[0].take(origin) - self.recent[0].take(origin - cycle)
            changes += [naive, earlier[:, :2], earlier.mean(1, keepdim=True), growth]
            changes.append(lagged[:, :1] - read(0, origin - 1 - cycle))
        levels = [
            self.recent[:, origin[:, 0]].T,
            self.moves.take(origin),
            self.static[rows.series],
            step.float(),
        ]
        changes.append(self.longer[:, origin[:, 0]].T - levels[0])
        for line in range(1, len(self.values)):
            wanted = [origin - torch.arange(1, spec.covariate_lags + 1)]
            if line <= self.known:
                wanted += [origin + step - torch.arange(spec.covariate_steps), *(p[:, :1] for p in seasonal)]
                levels.append(self.values[line].take(origin + step).nan_to_num_(0.0))
                changes.append(levels[-1] - self.longer[line].take(origin))
            changes.append(read(line, torch.cat(wanted, 1)))
        ticks = (self.starts[rows.series] + rows.origins + rows.steps)[:, None].double()
        for period in spec.periods:
            angles = 2 * math.pi / period * (ticks % period) * torch.arange(1, HARMONICS + 1)
            levels += [angles.sin().float(), angles.cos().float()]
        return torch.cat([torch.cat(changes, 1) / self.units[rows.series, None], *levels], 1)

    def _naive(self, rows: DirectRows) -> Tensor:
        origin, lag = self._places(rows), self.spec.naive_lag
        repeated = self.values[0, origin + rows.steps % max(lag, 1) - lag]
        return repeated.where(~repeated.isnan() & bool(lag), self.recent[0, origin])

    def _places(self, rows: DirectRows) -> Tensor:
        return rows.series * self.width + self.spec.reach + rows.origins


def _mean_before(values: Tensor, seen: Tensor, window: int) -> Tensor:
    """[..., time], over the `window` steps before each. Without any value there, the latest such mean."""
    sums, counts = (pad(part.cumsum(-1), (window + 1, 0)) for part in (values, seen))
    sums, counts = (part[..., window:-1] - part[..., : -window - 1] for part in (sums, counts))
    return masked.carried_forward(sums / counts.clamp(min=1), counts > 0).nan_to_num(0.0).float()


def ridge(features: Tensor, outcomes: Tensor) -> Tensor:
    """Weights [features + 1], the intercept last. The penalty is by generalised cross-validation:

    RSS ÷ (rows − trace of the hat matrix)² (Golub, Heath and Wahba 1979).
    """
    std, loc = torch.std_mean(features.double(), 0, correction=0)
    std, rows = std.where(std > 1e-6, torch.inf), len(features)
    scores, centred = (features - loc) / std, outcomes.double() - outcomes.mean()
    variances, directions = torch.linalg.eigh(scores.T @ scores)
    projected, inverse = directions.T @ (scores.T @ centred), 1 / (variances + rows * PENALTIES[:, None])
    left = centred @ centred - (projected.square() * inverse * (2 - variances * inverse)).sum(1)
    best = (left / (rows - 1 - (variances * inverse).sum(1)).clamp(min=1e-3).square()).argmin()
    weights = directions @ (projected * inverse[best]) / std
    return torch.cat([weights, (outcomes.mean() - loc @ weights)[None]])


def linear(features: Tensor, weights: Tensor) -> Tensor:
    return features.double() @ weights[:-1] + weights[-1]
