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
from cfbench.models import logarithms
from cfbench.models.seasons import cycles_of, usable_lags, usable_season, usable_year
from cfbench.models.validation import HEDGES, LEAST_GAIN, first_near_best, last_windows
from cfbench.models.var.groups import MAX_ROWS, Grouped, Scaling, members_of
from cfbench.models.var.levers import Levers
from cfbench.models.var.regression import Form, Regression
from cfbench.theory.linear_system import System

ORDERS = (1, 2, 3, 5, 8)
PENALTIES = (1e-6, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
# With covariates the penalty pulls series together, so a heavy one and a long memory can serve.
POOLED_ORDERS = (1, 2, 4, 8, 16)
POOLED_PENALTIES = (1e-6, 1e-2, 0.3, 3.0, 100.0)
POOLED_SERIES = 50  # from which one fit to them all makes lags so cheap that more win a tie
LINGERS = (0, 1, 3)
SAMPLE_VALUES = 200_000  # series × rows that the candidates are compared on
ROLLED_VALUES = 500_000
WORST_SCORE = 20.0  # so that one wild series cannot decide for the panel


class Choice(NamedTuple):
    form: Form
    penalty: float
    group_size: int
    log: bool
    hedge: float = 0.0  # the share of each step that just repeats the last season


class Options(NamedTuple):
    """What the user has fixed; None is left to validation."""

    order: int | None = None
    difference: int | None = None
    penalty: float | None = None
    group_size: int = 1
    cross: bool | None = None
    log: bool | None = None
    hedge: float | None = None


def choose(train: Panel, horizon: int, options: Options) -> Choice:
    """One form for the whole panel, in turn: the seasonal part, order and groups, covariates, the hedge."""
    season, length = usable_season(train), train.typical_length()
    roles = {covariate.role for covariate in train.covariates.values()} - {"static"}
    differences = sorted({0, 1, season}) if options.difference is None else [options.difference]
    orders = [p for p in (POOLED_ORDERS if roles else ORDERS) if p == 1 or 6 * p <= length]
    orders = orders if options.order is None else [options.order]
    logs = _scales(train, bool(roles)) if options.log is None else [options.log]
    aligned = members_of(train, options.group_size).shape[1]
    sizes = sorted({1, aligned}) if options.cross is None else [aligned if options.cross else 1]
    penalties = [options.penalty] if options.penalty else POOLED_PENALTIES if roles else PENALTIES
    validation = Validation(train, horizon, aligned, penalties)

    first_order = orders[min(1, len(orders) - 1)]
    forms = product(_seasonal_lags(train, season), differences, logs)
    best = validation.best([Choice(Form(d, first_order, lags), 0.0, sizes[0], log) for lags, d, log in forms])
    if year := usable_year(train):
        yearly = best.form._replace(seasonal=best.form.seasonal + _around([year]))
        best = validation.best([best, best._replace(form=yearly)])
    orders = orders[::-1] if roles and train.series >= POOLED_SERIES else orders
    # A group with more lags than its rows can fit would win as a heavier penalty in disguise.
    shapes = [(n, p) for n, p in product(sizes, orders) if not roles or n == sizes[0] or 6 * n * p <= length]
    best = validation.best([best._replace(form=best.form._replace(order=p), group_size=n) for n, p in shapes])
    if roles:
        lingers = [linger for linger in LINGERS if linger or "past" not in roles]
        best = validation.best([best._replace(form=best.form._replace(linger=linger)) for linger in lingers])
    if season == 1 or options.hedge is not None:
        return best._replace(hedge=options.hedge or 0.0)
    return validation.best([best._replace(hedge=hedge) for hedge in HEDGES])


def _scales(train: Panel, has_levers: bool) -> list[bool]:
    """Whether to take logs. Without levers the data's shape decides, as for the other models."""
    if not has_levers:
        return [logarithms.suit(train)]
    return [False, True] if logarithms.worth_trying(train) else [False]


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


class Prepared(NamedTuple):
    """What the candidates of one group size and scale share."""

    members: Tensor
    scaling: Scaling
    data: Grouped  # without the covariates' same-step effects
    explained: Tensor  # those effects [groups, members, time]


class Validation:
    def __init__(self, train: Panel, horizon: int, size: int, penalties: Sequence[float]) -> None:
        members = members_of(train, size)
        stride = -(-train.series * min(train.length, MAX_ROWS) // SAMPLE_VALUES)
        sample = members[::stride].flatten()
        self.panel, self.penalties = train.select(sample[sample >= 0]), penalties
        self.prepared: dict[tuple[int, bool], Prepared] = {}
        self.columns = last_windows(train.length, train.typical_length(), horizon)
        self.origins, self.steps = self.columns[:, 0], self.columns.shape[1]
        self.scale = masked.seasonal_error(self.panel.values, self.panel.observed, train.clock.season)
        # The fewer the validation values, the larger a gain that may be luck.
        self.margin = max(LEAST_GAIN, 0.3 / (self.panel.series * self.columns.numel()) ** 0.5)

    def best(self, candidates: list[Choice]) -> Choice:
        """The first candidate that comes within the margin of the lowest error, with its best penalty."""
        new = sorted({(choice.group_size, choice.log) for choice in candidates} - set(self.prepared))
        self.prepared.update(zip(new, pool.run(lambda key: self._prepare(*key), new), strict=True))
        errors, penalty = torch.stack(pool.run(self._errors, candidates)).min(1)
        index = first_near_best(errors, self.margin)
        return candidates[index]._replace(penalty=self.penalties[int(penalty[index])])

    def _prepare(self, group_size: int, log: bool) -> Prepared:
        members, scaling = members_of(self.panel, group_size), Scaling.learn(self.panel, log)
        levers, season = Levers.learn(self.panel, log), usable_season(self.panel)
        data = Grouped.of(Query(self.panel, 0), members, scaling, levers, season)
        effects = data.until(int(self.origins[0])).effects(scaling, members, season)
        return Prepared(members, scaling, *data.without(effects, season))

    def _errors(self, choice: Choice) -> Tensor:
        """MASE for each penalty."""
        members, scaling, data, explained = self.prepared[choice.group_size, choice.log]
        regression = Regression(data.until(int(self.origins[0])), choice.form)
        moments = regression.moments()
        columns = self.columns.flatten()
        actual, scale = self.panel.values[:, columns][members], self.scale[members]
        counted = data.observed[..., columns] & (scale > 0)[..., None]
        covariates = data.covariates_from(
            self.origins, self.steps, choice.form.difference, choice.form.linger
        )
        season = usable_season(self.panel)
        systems = [
            regression.system(regression.solve(moments, one)).hedged(choice.hedge, season)
            for one in self.penalties
        ]
        starts, paths = data.starts(self.origins, systems[0].past(self.steps)), []
        # Few series over many steps leave each step with little work, so penalties then share the loop.
        for some in pool.chunks(len(systems), ROLLED_VALUES // starts.numel()):
            drive = torch.cat([system.drive(covariates) for system in systems[some]])
            paths.append(System.joined(systems[some]).roll(starts.repeat(len(systems[some]), 1, 1, 1), drive))
        forecasts = (
            torch.cat(paths).permute(0, 2, 3, 1).reshape(len(systems), *actual.shape)
            + explained[..., columns]
        )
        error = (scaling.undo(forecasts, members) - actual).abs()
        score = masked.mean(error.nan_to_num(torch.inf).where(counted, 0.0), counted) / scale
        return masked.mean(score.nan_to_num(0.0).clamp(max=WORST_SCORE).flatten(1), counted.any(-1).flatten())
