"""The one backtest: candidate VARs are fitted before the validation windows, and scored on them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench import pool
from cfbench.data import masked
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.inference.linear_system import System
from cfbench.inference.placement import HOST, moved
from cfbench.models.linear.groups import MAX_ROWS, GroupedSeries, Grouping
from cfbench.models.linear.var.regression import LagSpec, RidgeRegression
from cfbench.preprocessing.backtest import LEAST_GAIN, first_near_best, last_windows
from cfbench.preprocessing.levers import Levers
from cfbench.preprocessing.seasons import usable_season
from cfbench.preprocessing.target import TargetTransform

SAMPLE_VALUES = 200_000  # series × rows that the candidates are compared on
ROLLED_VALUES = 500_000
LIGHT_PENALTY = 1e-4  # under which shocks last as long as they do in the data
LEVELS, NORMAL_SCORES = (0.1, 0.5, 0.9), (-1.2816, 0.0, 1.2816)
WORST_SCORE = 20.0  # so that one wild series cannot decide for the panel


class Candidate(NamedTuple):
    spec: LagSpec
    penalty: float
    grouping: int  # its place among those offered
    naive_weight: float = 0.0  # the share of each step that just repeats the last season


class Backtest:
    """Scores a sample of the series. Those that drive them come along unscored."""

    def __init__(
        self,
        train: Panel,
        transform: TargetTransform,
        levers: Levers,
        groupings: Sequence[Grouping],
        horizon: int,
        penalties: Sequence[float],
        device: torch.device = HOST,
    ) -> None:
        self.penalties, self.season, self.device = penalties, usable_season(train), device
        self.columns = last_windows(train.length, train.typical_length(), horizon)
        self.origins, self.steps = self.columns[:, 0], self.columns.shape[1]
        stride = -(-train.series * min(train.length, MAX_ROWS) // SAMPLE_VALUES)
        widest = max(groupings, key=lambda grouping: grouping.members.shape[1]).members[::stride]
        scored = torch.isin(torch.arange(train.series), widest)
        self.groupings = [one.select((scored[one.members] & (one.members >= 0)).any(1)) for one in groupings]
        effects = levers.effects(train.until(max(int(self.origins[0]), 1)), transform, device=device)
        self.data = [
            GroupedSeries.of(Query(train, 0), one.members, levers, effects, self.season, device)
            for one in self.groupings
        ]
        log_scale = (transform.scale * transform.log).nan_to_num(0.0)
        values = _unlogged(train.values, log_scale)
        scale = masked.seasonal_error(values, train.observed, train.clock.season)
        self.actual, self.scale, self.log_scale, self.scored, self.intermittent = moved(
            (values[:, self.columns.flatten()], scale, log_scale, scored, transform.intermittent), device
        )
        # The fewer the validation values, the larger a gain that may be luck.
        self.margin = max(LEAST_GAIN, 0.3 / (int(scored.sum()) * self.columns.numel()) ** 0.5)

    def best(self, candidates: list[Candidate]) -> Candidate:
        """The first candidate that comes within the margin of the lowest error, with its best penalty."""
        errors, penalty = torch.stack(pool.run(self._errors, candidates)).cpu().min(1)
        index = first_near_best(errors, self.margin)
        return candidates[index]._replace(penalty=self.penalties[int(penalty[index])])

    def _errors(self, choice: Candidate) -> Tensor:
        """The scaled quantile loss for each penalty: the best median may have useless intervals.

        That loss rewards a forecast of 0 for an intermittent series, which is scored by its RMSE instead.
        """
        grouping, data = self.groupings[choice.grouping], self.data[choice.grouping]
        members, shrunk = moved((grouping.members, grouping.shrunk()), self.device)
        regression = RidgeRegression(data.until(int(self.origins[0])), choice.spec, grouping)
        moments = regression.moments()
        columns = self.columns.flatten()
        actual, scale = self.actual[members], self.scale[members]
        counted = data.observed[..., columns] & (self.scored[members] & (scale > 0))[..., None]
        covariates = data.covariates_from(
            self.origins, self.steps, choice.spec.difference, choice.spec.covariate_lags
        )
        systems = [
            regression.system(regression.solve(moments, one * shrunk)).with_naive_weight(
                choice.naive_weight * shrunk, self.season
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
        std = variance.mT.sqrt().repeat(1, 1, len(self.origins))
        errors = [actual - _unlogged(forecasts + z * std, self.log_scale[members]) for z in NORMAL_SCORES]
        losses = [(level * e).maximum((level - 1) * e) for level, e in zip(LEVELS, errors, strict=True)]
        quantile_loss, squares = (
            masked.mean(loss.nan_to_num(torch.inf).where(counted, 0.0), counted)
            for loss in (sum(losses[1:], losses[0]), errors[1].square())
        )
        score = squares.sqrt().where(self.intermittent[members], quantile_loss) / scale
        steps = counted.sum(-1).flatten().double()  # a series with few would be mostly luck
        return score.nan_to_num(0.0).clamp(max=WORST_SCORE).flatten(1) @ steps / steps.sum().clamp(min=1)


def _unlogged(values: Tensor, log_scale: Tensor) -> Tensor:
    """[..., time] in the data's units, up to a factor and a constant. `log_scale` is [...]."""
    scale = log_scale[..., None]
    return (values * scale).exp().where(scale > 0, values) if scale.any() else values
