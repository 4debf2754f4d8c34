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
from cfbench.models.covariates import Coding
from cfbench.models.seasons import usable_lags, usable_season
from cfbench.models.var.groups import Grouped, Scaling, members_of
from cfbench.models.var.regression import MAX_ROWS, Form, Regression

ORDERS = (1, 2, 3, 5, 8)
PENALTIES = (1e-6, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
VALIDATION_SHARE = 0.2
MAX_WINDOWS = 64
SAMPLE_VALUES = 200_000  # series × rows that the candidates are compared on
WORST_SCORE = 20.0  # so that one wild series cannot decide for the panel
LEAST_GAIN = 0.005  # for which a costlier form is worth its extra coefficients


class Choice(NamedTuple):
    form: Form
    penalty: float
    group_size: int
    log: bool


class Options(NamedTuple):
    """What the user has fixed; None is left to validation."""

    order: int | None
    difference: int | None
    penalty: float | None
    group_size: int
    cross: bool | None
    log: bool | None


def choose(train: Panel, horizon: int, coding: Coding, options: Options) -> Choice:
    """One form for the whole panel, a step at a time: the seasonal part, the order, then the groups."""
    season = usable_season(train)
    differences = sorted({0, 1, season}) if options.difference is None else [options.difference]
    orders = [p for p in ORDERS if p == 1 or 6 * p <= train.typical_length()]
    orders = orders if options.order is None else [options.order]
    # Logs are tried only beside covariates, whose effects tend to multiply; otherwise the model stays linear.
    try_logs = bool(coding.columns) and bool((train.values > 0)[train.observed].all())
    logs = [False, True][: 1 + try_logs] if options.log is None else [options.log]
    aligned = members_of(train, options.group_size).shape[1]
    sizes = sorted({1, aligned}) if options.cross is None else [aligned if options.cross else 1]
    validation = Validation(
        train, horizon, coding, aligned, PENALTIES if options.penalty is None else [options.penalty]
    )

    first_order = orders[min(1, len(orders) - 1)]
    forms = product(_seasonal_lags(train, season), differences, logs)
    best = validation.best([Choice(Form(d, first_order, lags), 0.0, sizes[0], log) for lags, d, log in forms])
    return validation.best(
        [
            best._replace(form=best.form._replace(order=p), group_size=size)
            for size, p in product(sizes, orders)
        ]
    )


def _seasonal_lags(train: Panel, season: int) -> list[tuple[int, ...]]:
    """From none, through one and two seasons, to every cycle that GluonTS knows for the frequency."""
    if season == 1:
        return [()]
    usable = usable_lags(train)
    cycles = [lag for lag in usable if lag % season == 0]
    weekly = [lag for lag in cycles if lag in (season, 2 * season) or lag % (7 * season) == 0]
    chosen = [cycles[:1], cycles[:2], weekly[:3], cycles[:7], cycles]
    sets = [tuple(sorted({lag + near for lag in some for near in (-1, 0, 1)} - {0})) for some in chosen]
    return list(dict.fromkeys([(), *sets]))


class Validation:
    def __init__(
        self, train: Panel, horizon: int, coding: Coding, size: int, penalties: Sequence[float]
    ) -> None:
        members = members_of(train, size)
        stride = -(-train.series * min(train.length, MAX_ROWS) // SAMPLE_VALUES)
        sample = members[::stride].flatten()
        self.panel, self.coding, self.penalties = train.select(sample[sample >= 0]), coding, penalties
        held = max(int(VALIDATION_SHARE * train.typical_length()), 1)
        self.steps = min(horizon, held)
        self.origins = train.length - self.steps * torch.arange(min(held // self.steps, MAX_WINDOWS), 0, -1)
        self.scale = masked.seasonal_error(self.panel.values, self.panel.observed, train.clock.season)
        # The fewer the validation values, the larger a gain that may be luck.
        self.margin = max(LEAST_GAIN, 0.3 / (self.panel.series * len(self.origins) * self.steps) ** 0.5)

    def best(self, candidates: list[Choice]) -> Choice:
        """The first candidate that comes within the margin of the lowest error, with its best penalty."""
        errors, penalty = torch.stack(pool.run(self._errors, candidates)).min(1)
        index = int((errors <= errors.min() * (1 + self.margin)).nonzero()[0])
        return candidates[index]._replace(penalty=self.penalties[int(penalty[index])])

    def _errors(self, choice: Choice) -> Tensor:
        """MASE for each penalty."""
        members, scaling = members_of(self.panel, choice.group_size), Scaling.learn(self.panel, choice.log)
        data = Grouped.of(Query(self.panel, 0), members, scaling, self.coding, usable_season(self.panel))
        regression = Regression(data.until(int(self.origins[0])), choice.form)
        moments = regression.moments()
        columns = (self.origins[:, None] + torch.arange(self.steps)).flatten()
        actual, scale = self.panel.values[:, columns][members], self.scale[members]
        counted = data.observed[..., columns] & (scale > 0)[..., None]
        covariates = data.covariates_from(self.origins, self.steps, choice.form.difference)
        errors = []
        for penalty in self.penalties:
            system = regression.system(regression.solve(moments, penalty))
            paths = system.roll(data.starts(self.origins, system.reach), system.drive(covariates))
            error = (scaling.undo(paths.permute(0, 2, 3, 1).flatten(2), members) - actual).abs()
            score = masked.mean(error.nan_to_num(torch.inf).where(counted, 0.0), counted) / scale
            errors.append(
                masked.mean(score.nan_to_num(0.0).clamp(max=WORST_SCORE).flatten(), counted.any(-1).flatten())
            )
        return torch.stack(errors)
