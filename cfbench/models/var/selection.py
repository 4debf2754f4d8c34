"""Choosing a VAR's form by its forecasts on validation windows: the last part of the training data."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench import pool
from cfbench.data import masked
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.models.validation import HEDGES, LEAST_GAIN, first_near_best, last_windows
from cfbench.models.var.groups import MAX_ROWS, Grouped, Grouping
from cfbench.models.var.regression import LagSpec, RidgeRegression
from cfbench.preprocessing.levers import Levers
from cfbench.preprocessing.seasons import cycles_of, usable_lags, usable_season, usable_year
from cfbench.preprocessing.target import TargetTransform
from cfbench.theory.linear_system import System

ORDERS = (1, 2, 3, 5, 8)
PENALTIES = (1e-6, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
# With covariates the penalty pulls series together, so a heavy one and a long memory can serve.
POOLED_ORDERS = (1, 2, 4, 8, 16)
POOLED_PENALTIES = (1e-6, 1e-2, 0.3, 3.0, 100.0)
POOLED_SERIES = 50  # from which one fit to them all makes lags so cheap that more win a tie
LINGERS = (1, 3)
SAMPLE_VALUES = 200_000  # series × rows that the candidates are compared on
ROLLED_VALUES = 500_000
LIGHT_PENALTY = 1e-4  # under which shocks last as long as they do in the data
LEVELS, NORMAL_SCORES = (0.1, 0.5, 0.9), (-1.2816, 0.0, 1.2816)
WORST_SCORE = 20.0  # so that one wild series cannot decide for the panel


class Choice(NamedTuple):
    form: LagSpec
    penalty: float
    grouping: int  # its place among those offered
    hedge: float = 0.0  # the share of each step that just repeats the last season


class Options(NamedTuple):
    """What the user has fixed; None is left to validation."""

    order: int | None = None
    difference: int | None = None
    penalty: float | None = None
    hedge: float | None = None


def choose(
    train: Panel,
    transform: TargetTransform,
    levers: Levers,
    groupings: Sequence[Grouping],
    horizon: int,
    options: Options,
) -> Choice:
    """One form for the whole panel, in turn: the seasonal part, order and groups, covariates, the hedge.

    `train` is as `transform` gives it. Of `groupings`, an earlier one wins a tie.
    """
    season, length, has_levers = usable_season(train), train.typical_length(), bool(levers.usual.shape[1])
    differences = sorted({0, 1, season}) if options.difference is None else [options.difference]
    orders = [p for p in (POOLED_ORDERS if has_levers else ORDERS) if p == 1 or 6 * p <= length]
    orders = orders if options.order is None else [options.order]
    penalties = [options.penalty] if options.penalty else POOLED_PENALTIES if has_levers else PENALTIES
    validation = Validation(train, transform, levers, groupings, horizon, penalties)

    first_order, simplest = (
        orders[min(1, len(orders) - 1)],
        min(range(len(groupings)), key=lambda at: groupings[at].drives.sum()),
    )
    forms = product(_seasonal_lags(train, season), differences)
    best = validation.best(
        [Choice(LagSpec(d, first_order, lags, levers.reach), 0.0, simplest) for lags, d in forms]
    )
    if year := usable_year(train):
        yearly = best.form._replace(seasonal=best.form.seasonal + _around([year]))
        best = validation.best([best, best._replace(form=yearly)])
    orders = orders[::-1] if has_levers and train.series >= POOLED_SERIES else orders

    def suits(at: int, order: int) -> bool:
        """A group with more lags than its rows can fit would win as a heavier penalty in disguise."""
        size = 1 + int(groupings[at].drives.sum(-1).max())
        holds_links = order >= min(groupings[at].link_order, max(orders))
        return holds_links and (not has_levers or at == simplest or 6 * size * order <= length)

    shapes = [shape for shape in product(range(len(groupings)), orders) if suits(*shape)]
    best = validation.best([best._replace(form=best.form._replace(order=p), grouping=at) for at, p in shapes])
    if levers.lingers.any() or levers.persistence.shape[1]:
        lingers = [linger for linger in LINGERS if linger >= levers.reach]
        best = validation.best([best._replace(form=best.form._replace(linger=linger)) for linger in lingers])
    if season == 1 or options.hedge is not None:
        return best._replace(hedge=options.hedge or 0.0)
    return validation.best([best._replace(hedge=hedge) for hedge in HEDGES])


def _seasonal_lags(train: Panel, season: int) -> list[tuple[int, ...]]:
    """From none, through one and two seasons, to the weeks and all of GluonTS's cycles for the frequency."""
    if season == 1:
        return [()]
    cycles = sorted({*cycles_of(train), *(lag for lag in usable_lags(train) if lag % season == 0)})
    weekly = [lag for lag in cycles if lag in (season, 2 * season) or lag % (7 * season) == 0]
    chosen = [cycles[:1], cycles[:2], weekly[:3], cycles[:7], cycles]
    return list(dict.fromkeys([(), *map(_around, chosen)]))


def _around(cycles: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted({lag + near for lag in cycles for near in (-1, 0, 1)} - {0}))


class Validation:
    """Scores a sample of the series. Those that drive them come along unscored."""

    def __init__(
        self,
        train: Panel,
        transform: TargetTransform,
        levers: Levers,
        groupings: Sequence[Grouping],
        horizon: int,
        penalties: Sequence[float],
    ) -> None:
        self.penalties, self.season = penalties, usable_season(train)
        self.columns = last_windows(train.length, train.typical_length(), horizon)
        self.origins, self.steps = self.columns[:, 0], self.columns.shape[1]
        stride = -(-train.series * min(train.length, MAX_ROWS) // SAMPLE_VALUES)
        widest = max(groupings, key=lambda grouping: grouping.members.shape[1]).members[::stride]
        self.scored = torch.isin(torch.arange(train.series), widest)
        self.groupings = [
            one.select((self.scored[one.members] & (one.members >= 0)).any(1)) for one in groupings
        ]
        effects = levers.effects(train.until(max(int(self.origins[0]), 1)), transform)
        self.data = [
            Grouped.of(Query(train, 0), one.members, levers, effects, self.season) for one in self.groupings
        ]
        self.intermittent = transform.intermittent
        self.log_scale = (transform.scale * transform.log).nan_to_num(0.0)
        values = self._unlogged(train.values, torch.arange(train.series))
        self.actual, self.scale = (
            values[:, self.columns.flatten()],
            masked.seasonal_error(values, train.observed, train.clock.season),
        )
        # The fewer the validation values, the larger a gain that may be luck.
        self.margin = max(LEAST_GAIN, 0.3 / (int(self.scored.sum()) * self.columns.numel()) ** 0.5)

    def best(self, candidates: list[Choice]) -> Choice:
        """The first candidate that comes within the margin of the lowest error, with its best penalty."""
        errors, penalty = torch.stack(pool.run(self._errors, candidates)).min(1)
        index = first_near_best(errors, self.margin)
        return candidates[index]._replace(penalty=self.penalties[int(penalty[index])])

    def _unlogged(self, values: Tensor, rows: Tensor) -> Tensor:
        """[..., time] of the series `rows`, in the data's units up to a factor and a constant."""
        scale = self.log_scale[rows, None]
        return (values * scale).exp().where(scale > 0, values) if scale.any() else values

    def _errors(self, choice: Choice) -> Tensor:
        """The scaled quantile loss for each penalty: a form may have the best median and useless intervals.

        That loss rewards a forecast of 0 for an intermittent series, which is scored by its RMSE instead.
        """
        grouping, data = self.groupings[choice.grouping], self.data[choice.grouping]
        members, shrunk = grouping.members, grouping.shrunk()
        regression = RidgeRegression(data.until(int(self.origins[0])), choice.form, grouping)
        moments = regression.moments()
        columns = self.columns.flatten()
        actual, scale = self.actual[members], self.scale[members]
        counted = data.observed[..., columns] & (self.scored[members] & (scale > 0))[..., None]
        covariates = data.covariates_from(
            self.origins, self.steps, choice.form.difference, choice.form.linger
        )
        systems = [
            regression.system(regression.solve(moments, one * shrunk)).hedged(
                choice.hedge * shrunk, self.season
            )
            for one in self.penalties
        ]
        starts, paths = data.starts(self.origins, systems[0].past(self.steps)), []
        # Few series over many steps leave each step with little work, so penalties then share the loop.
        for some in pool.chunks(len(systems), ROLLED_VALUES // starts.numel()):
            drive = torch.cat([system.drive(covariates) for system in systems[some]])
            paths.append(System.joined(systems[some]).roll(starts.repeat(len(systems[some]), 1, 1, 1), drive))
        forecasts = (
            torch.cat(paths).permute(0, 2, 3, 1).reshape(len(systems), *actual.shape)
            + data.explained[..., columns]
        )
        variance = regression.fit(LIGHT_PENALTY, self.steps).variance(self.steps)
        deviation = variance.mT.sqrt().repeat(1, 1, len(self.origins))
        errors = [actual - self._unlogged(forecasts + z * deviation, members) for z in NORMAL_SCORES]
        losses = [(level * e).maximum((level - 1) * e) for level, e in zip(LEVELS, errors, strict=True)]
        quantile_loss, squares = (
            masked.mean(loss.nan_to_num(torch.inf).where(counted, 0.0), counted)
            for loss in (sum(losses[1:], losses[0]), errors[1].square())
        )
        score = squares.sqrt().where(self.intermittent[members], quantile_loss) / scale
        steps = counted.sum(-1).flatten().double()  # a series with few would be mostly luck
        return score.nan_to_num(0.0).clamp(max=WORST_SCORE).flatten(1) @ steps / steps.sum().clamp(min=1)
