"""Independent series from one nonlinear autoregression, whose truth comes from simulating on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cfbench import pool
from cfbench.data.clock import Clock
from cfbench.data.edits import Edit, Query
from cfbench.data.simulators.base import Simulator
from cfbench.data.simulators.laws import LAWS, NonlinearMap
from cfbench.data.simulators.shared_settings import require_within, spread_scales
from cfbench.data.task import Dataset, Oracle, Truth
from cfbench.errors import require_choice
from cfbench.inference.rollout import past_steps, rollout
from cfbench.randomness import stream

BURN_IN = 300
PATHS = 2048
SERIES_PER_CHUNK, STEPS_PER_CHUNK = 32, 2048  # the second is series × horizon


class NonlinearAR(Simulator):
    """y[t] = law(earlier values) + Gaussian noise. `spread` is the deviation of the series' log scales."""

    def __init__(
        self,
        law: str = "tanh",
        name: str | None = None,
        series: int = 100,
        length: int = 500,
        horizon: int = 8,
        windows: int = 1,
        spread: float = 0.0,
    ) -> None:
        require_choice("dataset.law", law, tuple(LAWS))
        super().__init__(name or f"nonlinear_{law}", series, length, horizon, windows)
        require_within("dataset.spread", spread, 0, 10)
        self.law, self.spread = law, spread

    def load(self, seed: int) -> Dataset:
        law, generator = LAWS[self.law], stream(seed, "nonlinear", self.law)
        scale = spread_scales(self.series, self.spread, generator)
        noise = torch.randn(BURN_IN + self.length, self.series, generator=generator, dtype=torch.float64)
        values = _paths(law, noise.new_zeros(max(law.lags), self.series), noise)
        oracle = NonlinearOracle(law, scale, noise[BURN_IN:], seed)
        return self.dataset(values[BURN_IN:].T * scale, Clock(), oracle)


@dataclass(frozen=True)
class NonlinearOracle(Oracle):
    """Exact one step ahead; further on, an average over mirrored pairs of paths, the same for all edits."""

    law: NonlinearMap
    scale: Tensor  # [series, 1]
    noise: Tensor  # [time, series]
    seed: int

    def truth(self, query: Query, edits: Sequence[Edit]) -> Truth:
        query = query.edited(edits)
        cutoff, horizon = query.history.length, query.horizon
        start = (query.history.last(max(self.law.lags)).values / self.scale).T
        forced = (query.timeline()[:, cutoff:] / self.scale).T  # [horizon, series], NaN where free
        free, own = forced.isnan(), self.noise[cutoff : cutoff + horizon]

        def moments(rows: slice) -> Tensor:
            """[2, horizon, rows]"""
            generator = stream(self.seed, "truth", cutoff, rows.start)
            half = torch.randn(horizon, rows.stop - rows.start, PATHS // 2, generator=generator).double()
            noise = torch.cat([half, -half], 2)
            paths = _paths(self.law, start[:, rows, None], noise, forced[:, rows, None])
            # A step's own noise is known exactly, so only the rest is averaged.
            return torch.stack(torch.var_mean(paths - noise * free[:, rows, None], 2, correction=0))

        chunks = pool.chunks(len(self.scale), min(SERIES_PER_CHUNK, STEPS_PER_CHUNK // horizon))
        variance, mean = torch.cat(pool.run(moments, chunks), 2)
        outcome = _paths(self.law, start, own, forced)
        return Truth(mean.T * self.scale, (variance + free).T * self.scale.square(), outcome.T * self.scale)


def _paths(law: NonlinearMap, history: Tensor, noise: Tensor, forced: Tensor | None = None) -> Tensor:
    """Time comes first in all arguments."""
    lags = torch.tensor(law.lags)
    return rollout(
        lambda _, lagged: law.mean(*lagged), lags, history[past_steps(lags, len(noise))], noise, forced
    )
