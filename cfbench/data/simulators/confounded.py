"""Series pushed by a hidden, persistent cause, which a forecaster mistakes for their own momentum."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cfbench.data.clock import Clock
from cfbench.data.edits import Edit, Query
from cfbench.data.panel import Panel
from cfbench.data.simulators.base import Simulator
from cfbench.data.simulators.linear import LinearOracle
from cfbench.data.simulators.shared_settings import burn_in, require_within
from cfbench.data.task import Dataset, Oracle, Truth
from cfbench.inference.linear_system import System
from cfbench.randomness import stream


class Confounded(Simulator):
    """y[t] = effect · y[t-1] + z[t] + noise, where z[t] = persistence · z[t-1] + strength · noise is hidden.

    An edit of y leaves z as it was, so the truth infers z from the unedited history.
    """

    def __init__(
        self,
        name: str = "confounded",
        series: int = 100,
        length: int = 500,
        horizon: int = 8,
        windows: int = 1,
        effect: float = 0.2,
        persistence: float = 0.9,
        strength: float = 1.0,
    ) -> None:
        super().__init__(name, series, length, horizon, windows)
        require_within("dataset.effect", effect, -0.99, 0.99)
        require_within("dataset.persistence", persistence, 0, 0.999)
        require_within("dataset.strength", strength, 0, 100)
        self.effect, self.persistence, self.strength = effect, persistence, strength

    def load(self, seed: int) -> Dataset:
        # In the settled Kalman filter's form, a series' second member is the expected next z given the
        # history. The series have the same distribution as in the equations above, with edits or without.
        slack = self.strength**2 + self.persistence**2 - 1
        uncertainty = (slack + math.sqrt(slack**2 + 4 * self.strength**2)) / 2
        surprise, gain = math.sqrt(1 + uncertainty), self.persistence * uncertainty / (1 + uncertainty)
        step = torch.tensor([[self.effect, 1], [0, self.persistence]], dtype=torch.float64)
        system = System(
            lags=torch.tensor([1]),
            weights=step[:, None].expand(self.series, -1, -1, -1),
            intercept=step.new_zeros(self.series, 2),
            levers=step.new_empty(self.series, 2, 0),
            shocks=step.new_tensor([[surprise, 0], [gain * surprise, 0]]).expand(self.series, -1, -1),
        )
        generator = stream(seed, "confounded")
        whole, values = LinearOracle.simulate(system, self.length, burn_in(step[None]), generator)
        return self.dataset(values[::2], Clock(), ConfoundedOracle(whole, values))


@dataclass(frozen=True)
class ConfoundedOracle(Oracle):
    whole: LinearOracle
    values: Tensor  # [2 × series, time]: each series, followed by its hidden member

    def truth(self, query: Query, edits: Sequence[Edit]) -> Truth:
        values = self.values[:, : query.history.length]
        ids = [f"{name} {member}" for name in query.history.ids for member in range(2)]
        moved = [Edit(2 * edit.series, edit.step, edit.value) for edit in edits]
        truth = self.whole.truth(Query(Panel.of(ids, values, Clock()), query.horizon), moved)
        return Truth(*(part[::2] for part in truth))
