"""Covariates as a VAR reads them: each measured from its usual value in the series."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from cfbench import pool
from cfbench.data import masked
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.models import logarithms
from cfbench.models.covariates import Coding
from cfbench.models.interface import State

VALUES_PER_CHUNK = 2_000_000
WIDEST_LINGERING = 8  # a known column of more categories acts on its own step only
COMPARABLE = 3.0  # series in which a covariate varies within this factor of the usual share its unit


class Levers(NamedTuple):
    """Known features, then past ones, each measured from its series' mean in training."""

    coding: Coding
    usual: Tensor  # [series, features]
    unit: Tensor  # [series, features]
    persistence: Tensor  # [series, past features]: lag-1 autocorrelation, by which they fade over the horizon

    @classmethod
    def learn(cls, train: Panel, log: bool) -> Levers:
        coding = Coding.learn(logarithms.of(train) if log else train, one_slope=False)
        known, width = coding.width("known"), coding.width("known") + coding.width("past")

        def moments(rows: slice) -> Tensor:
            part = train.select(rows)
            features = torch.cat(coding.apply(Query(part, 0), torch.float64)[:2], -1).mT
            centre, deviation = masked.moments(features, part.observed[:, None])
            centred = (features - centre[..., None]) * part.observed[:, None]
            memory = (centred[..., 1:] * centred[..., :-1]).sum(-1) / centred.square().sum(-1)
            return torch.stack([centre, deviation, memory.where(deviation > 0, 1.0)])

        chunks = pool.chunks(train.series, VALUES_PER_CHUNK // max(width * train.length, 1))
        usual, deviation, memory = torch.cat(list(map(moments, chunks)), 1)
        typical = deviation.where(deviation > 0, torch.nan).nanmedian(0).values.nan_to_num(1.0)
        unit = deviation / (deviation / typical).clamp(1 / COMPARABLE, COMPARABLE)
        return cls(coding, usual, unit.where(deviation > 0, typical), memory[:, known:])

    def apply(self, query: Query, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Features [series, time + horizon, ...] for their own step and for later ones; static features."""
        coded, known = self.coding.apply(query, torch.float64), self.coding.width("known")
        usual, unit = self.usual[rows, None], self.unit[rows, None]
        now = (coded.known - usual[..., :known]) / unit[..., :known]
        past = (coded.past - usual[..., known:]) / unit[..., known:]
        fading = self.persistence[rows, None] ** torch.arange(1, query.horizon + 1)[:, None]
        columns = [column for column in self.coding.columns if column.role == "known"]
        lingers = torch.tensor([c.width <= WIDEST_LINGERING for c in columns for _ in range(c.width)]).bool()
        return (
            now,
            torch.cat([now[..., lingers], torch.cat([past, past[:, -1:] * fading], 1)], -1),
            coded.static,
        )

    def state(self) -> State:
        return {**self._asdict(), "coding": self.coding.state()}

    @classmethod
    def restore(cls, state: State) -> Levers:
        return cls(**{**state, "coding": Coding.restore(state["coding"])})
