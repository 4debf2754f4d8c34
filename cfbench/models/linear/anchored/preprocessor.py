"""From a panel to the series that the backbone is fitted to, and to all that each reads."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from cfbench import pool
from cfbench.data import masked
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.inference.placement import HOST, moved
from cfbench.models.interface import State
from cfbench.models.linear.anchored.auxiliary import AuxiliaryVAR
from cfbench.models.linear.anchored.regressors import SeriesBatch
from cfbench.models.linear.groups import MAX_ROWS, GroupedSeries
from cfbench.models.links import Drivers
from cfbench.preprocessing.levers import Levers
from cfbench.preprocessing.target import TargetTransform

ROWS_PER_CHUNK = 100_000


class Preprocessor(NamedTuple):
    transform: TargetTransform
    levers: Levers
    season: int
    device: torch.device  # where the series go, and with them all that is computed from them
    drivers: Drivers
    auxiliary: AuxiliaryVAR | None = None  # without it, past covariates fade over the horizon

    @property
    def reach(self) -> int:
        """Of the lags of covariates and drivers."""
        return max(self.levers.reach, self.drivers.reach)

    def steps_read(self, own_lags: int) -> int:
        """Of a history without gaps."""
        delay = self.levers.shape.delay if self.levers.shape else 0
        return delay + max(own_lags, self.reach, *(self.auxiliary.lags if self.auxiliary else ()))

    def series(self, query: Query, rows: Tensor, effects: Tensor) -> SeriesBatch:
        """Some rows of a transformed query, without their covariates' same-step `effects`."""
        history, start, widening = query.history, query.history.length, None
        data = GroupedSeries.of(query, rows[:, None], self.levers, effects, self.season, self.device)
        causes, signs = self.drivers.rows[rows], self.drivers.signs[rows]
        driving = query.select(causes.flatten())
        lines = driving.timeline()
        lines[:, :start] = masked.carried_forward(
            lines[:, :start], driving.history.observed, self.season
        ).nan_to_num(0.0)
        lines = (lines.view(*causes.shape, lines.shape[1]) * signs[..., None]).mT.to(self.device)
        covariates = torch.cat([data.lagged_covariates, lines[:, None].nan_to_num(0.0)], 3)
        data = data._replace(lagged_covariates=covariates)
        if self.auxiliary and query.horizon:
            own = query.select(rows).timeline()[:, start:].to(self.device) - data.explained[:, 0, start:]
            free = own.new_full((*own.shape, self.levers.persistence.shape[1]), torch.nan)
            forced = torch.cat([own[..., None], free, lines[:, start:]], 2)
            data, widening = self.auxiliary.select(rows).completed(data, forced)
        return SeriesBatch(data, (history.ends[rows] - start).to(self.device), self.reach, widening)

    def effects(self, train: Panel, weights: Tensor | None = None) -> Tensor:
        return self.levers.effects(train, self.transform, weights, device=self.device)

    def with_auxiliary(self, train: Panel, effects: Tensor, weights: Tensor | None = None) -> Preprocessor:
        """Where there is anything for it to forecast. Series borrow from each other within a chunk."""
        inputs = self.levers.persistence.shape[1] + self.drivers.rows.shape[1]
        if not inputs:
            return self

        def fit(among: slice) -> AuxiliaryVAR:
            data = self.series(Query(train, 0), torch.arange(train.series)[among], effects).data
            return moved(AuxiliaryVAR.fit(data, inputs, self.reach, self.season, weights), HOST)

        parts = pool.run(fit, chunks_of(train))
        coefficients, shocks = (
            torch.cat([one.coefficients for one in parts]),
            torch.cat([one.shocks for one in parts]),
        )
        return self._replace(auxiliary=parts[0]._replace(coefficients=coefficients, shocks=shocks))

    def state(self) -> State:
        return {
            "transform": self.transform.state(),
            "levers": self.levers.state(),
            "season": self.season,
            "drivers": tuple(self.drivers),
            "auxiliary": self.auxiliary and tuple(self.auxiliary),
        }

    @classmethod
    def restore(cls, state: State, device: torch.device) -> Preprocessor:
        transform, levers = TargetTransform.restore(state["transform"]), Levers.restore(state["levers"])
        auxiliary = state["auxiliary"] and AuxiliaryVAR(*state["auxiliary"])
        return cls(transform, levers, state["season"], device, Drivers(*state["drivers"]), auxiliary)


def chunks_of(train: Panel) -> list[slice]:
    return pool.chunks(train.series, ROWS_PER_CHUNK // min(train.length, MAX_ROWS))
