"""The exact truth of a linear system, under any edit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench.data.edits import Edit, Query
from cfbench.data.task import Oracle, Truth
from cfbench.inference.linear_system import System


@dataclass(frozen=True)
class LinearOracle(Oracle):
    """The system's groups are consecutive rows of the panel."""

    system: System
    noise: Tensor  # [groups, time, members]: what the shocks added at each column of the panel

    @classmethod
    def simulate(
        cls, system: System, length: int, burn_in: int, generator: torch.Generator
    ) -> tuple[LinearOracle, Tensor]:
        """The oracle and the values [series, length], after `burn_in` steps from the system's mean."""
        groups, members = system.intercept.shape
        draws = torch.randn(groups, burn_in + length, members, generator=generator, dtype=torch.float64)
        noise = draws @ system.shocks.mT
        mean = torch.linalg.solve(torch.eye(members) - system.weights.sum(2), system.intercept)
        values = system.roll(None, noise[..., None])[:, burn_in:, :, 0] + mean[:, None]
        return cls(system, noise[:, burn_in:]), values.mT.flatten(0, 1)

    def truth(self, query: Query, edits: Sequence[Edit]) -> Truth:
        query, system = query.edited(edits), self.system
        cutoff, horizon = query.history.length, query.horizon

        def grouped(values: Tensor) -> Tensor:
            return values.unflatten(0, system.intercept.shape).mT

        # Two paths: one without noise, which is the mean, and one with the dataset's own.
        drive = system.intercept[:, None, :, None] + pad(
            self.noise[:, cutoff : cutoff + horizon, :, None], (1, 0)
        )
        past = query.history.last(system.reach).values[:, system.past(query.horizon)]
        start = grouped(past)[..., None].expand(-1, -1, -1, 2)
        forced = None if query.forced is None else grouped(query.forced)
        paths, variance = system.roll(start, drive, forced), system.variance(horizon, forced)
        return Truth(*(part.mT.flatten(0, 1) for part in (paths[..., 0], variance, paths[..., 1])))
