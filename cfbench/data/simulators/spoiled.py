"""Random linear systems with the flaws of real data, to see which of them mislead discovery."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.signal import lfilter
from torch import Tensor

from cfbench.errors import require_choice
from cfbench.inference.drift import Drift
from cfbench.inference.structural import Structure
from cfbench.randomness import numpy_stream

FLAWS = (
    "season",
    "trend",
    "near unit roots",
    "heavy tails",
    "stuck sensors and gaps",
    "rounding",
    "smoothing",
    "measurement noise",
    "slow sampling",
    "long delays",
    "hidden driver",
)
_BURN_IN = 200


class KnownGraph(NamedTuple):
    values: Tensor  # [time, variables] float64, with NaN in gaps
    edges: Tensor  # [cause, effect] bool, at any lag; none leads from a variable to itself


@dataclass(frozen=True)
class SpoiledSystems:
    """Each variable follows its own last value, and each edge acts in the same period or 1 to 2 steps later.

    Coefficients drift as in `RandomSystems`, or are constants of size 0.15 to 0.7.
    """

    flaws: Collection[str] = ()
    variables: int = 5
    steps: int = 1000
    edge_probability: float = 0.3  # of each pair
    drifting: bool = False
    feedback: float = 0.0  # the share of constant edges that get a lagged one back

    def __post_init__(self) -> None:
        for flaw in self.flaws:
            require_choice("A flaw", flaw, FLAWS)

    def draw(self, *key: int | str) -> KnownGraph:
        random = numpy_stream("spoiled", *key)
        stride = int(random.integers(2, 5)) if "slow sampling" in self.flaws else 1
        values, edges = self._mechanism(_BURN_IN + self.steps * stride, random)
        if "smoothing" in self.flaws:
            width = int(random.integers(3, 11))
            kernel = np.ones(width) if random.random() < 0.5 else (1 - 1 / width) ** np.arange(8 * width)
            values = lfilter(kernel, 1, values, axis=0)
        values = values[_BURN_IN::stride]
        return KnownGraph(torch.tensor(self._recorded(values / values.std(0), random)), torch.tensor(edges))

    def _mechanism(self, steps: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        count = self.variables
        rank, own = random.permutation(count), np.eye(count, dtype=bool)
        edges = (rank[:, None] < rank) & (random.random((count, count)) < self.edge_probability)
        delays = np.arange(4, 21) if "long delays" in self.flaws else [0, 0, 1, 1, 2]
        lag = np.where(edges, random.choice(delays, edges.shape), 1)
        memory = random.uniform(*(0.95, 1.0) if "near unit roots" in self.flaws else (0.0, 0.8), count)
        sizes = random.uniform(0.15, 0.7, edges.shape) * random.choice([-1, 1], edges.shape)
        if "near unit roots" in self.flaws:  # so that no cause drowns its effect's own shocks
            sizes *= np.sqrt(1 - memory)[:, None]
        moving = edges & self.drifting
        mean = np.where(own, memory, sizes * (edges & ~moving))

        back = (edges & ~moving & (random.random(edges.shape) < self.feedback)).T
        # A loop gain under 1 at every frequency keeps the system stable.
        while np.abs(np.linalg.eigvals(np.abs(mean + sizes * back))).max() >= 1:
            sizes = 0.8 * sizes
        back &= np.abs(sizes) > 0.1
        mean = mean + sizes * back

        persistence = random.uniform(0.8, 0.998, edges.shape)
        variance = random.uniform(0.01, 0.1, edges.shape) / (1 - persistence**2) * moving
        drift = Drift(torch.tensor(variance), torch.tensor(persistence)[None])
        paths = torch.tensor(mean) + drift.simulate(
            torch.tensor(random.standard_normal((steps, count, count)))
        )
        shocks = torch.tensor(self._shocks(steps, random))
        causes = torch.arange(count)[:, None].where(torch.tensor(edges | back | own), -1)
        rest, free = shocks.new_zeros(lag.max(), count, 1), torch.full((steps, count, 1), torch.nan)
        values = Structure(causes, torch.tensor(lag)).roll(
            rest, free, lambda step: paths[step, ..., None], shocks[..., None]
        )
        return values[..., 0].numpy(), edges | back

    def _shocks(self, steps: int, random: np.random.Generator) -> np.ndarray:
        shape = (steps, self.variables)
        shocks = (
            random.standard_t(2.5, shape) if "heavy tails" in self.flaws else random.standard_normal(shape)
        )
        if "hidden driver" in self.flaws:
            memory = random.uniform(0.3, 0.98)
            driver = lfilter([(1 - memory**2) ** 0.5], [1, -memory], random.standard_normal(steps))
            reached = random.permutation(self.variables) < random.integers(2, self.variables + 1)
            late = (random.random(self.variables) < 0.25) & reached
            shocks += np.where(late, np.roll(driver, 1)[:, None], driver[:, None]) * (
                reached * random.uniform(0.4, 1.2, self.variables)
            )
        return shocks * random.uniform(0.6, 1.4, self.variables)

    def _recorded(self, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """From values of unit variance."""
        steps, count = values.shape
        times = np.arange(steps)[:, None]
        if "measurement noise" in self.flaws:
            values = values + random.uniform(0.2, 0.8, count) * random.standard_normal(values.shape)
        if "season" in self.flaws:
            period = random.choice([period for period in (7, 12, 24, 52.18, 96, 168) if 4 * period < steps])
            harmonics, phases = np.arange(1, 4)[:, None, None], random.normal(0, 0.7, (3, 1, count))
            waves = np.sin(2 * np.pi * harmonics * times / period + phases) / harmonics**2
            values = values + random.uniform(0.7, 4, count) * waves.sum(0)
        if "trend" in self.flaws:
            shapes = [
                times / steps,
                (times / steps) ** 2,
                np.tanh(random.uniform(4, 20) * (times / steps - 0.5)),
            ]
            trend = shapes[random.integers(len(shapes))]
            values = values + random.uniform(0.7, 4, count) * trend / trend.std()
        if "rounding" in self.flaws:
            step = random.uniform(1, 4, count) * np.diff(values, axis=0).std(0)
            values = np.round(values / step + random.random(count))
        if "stuck sensors and gaps" in self.flaws:
            starts = random.integers(steps, size=(4, 1, count))
            inside = (times > starts) & (times <= starts + random.integers(steps // 20, size=starts.shape))
            held = np.maximum.accumulate(np.where(inside[:3].any(0), 0, times))
            values = np.take_along_axis(values, held, 0)
            values[inside[3] | (random.random(values.shape) < 0.02)] = np.nan
        return values
