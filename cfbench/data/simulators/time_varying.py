"""One system with a drifting causal graph, as a dataset that knows its truth."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cfbench.data.clock import Clock
from cfbench.data.edits import Edit, Query
from cfbench.data.simulators.base import Simulator
from cfbench.data.simulators.drifting_graph import DriftingSystem, RandomSystems
from cfbench.data.task import Dataset, Oracle, Truth
from cfbench.inference import mixture
from cfbench.inference.drift import Drift
from cfbench.randomness import stream

PATHS = 2048


class TimeVarying(Simulator):
    """Each series is one variable. `RandomSystems` explains the settings after `windows`."""

    def __init__(
        self,
        name: str = "time_varying",
        series: int = 8,
        length: int = 1000,
        horizon: int = 8,
        windows: int = 20,
        edge_probability: float = 0.3,
        drifting: bool = True,
        changing_variances: bool = True,
        order: int = 1,
        lags: int = 1,
        outlier_rate: float = 0.0,
        missing: float = 0.0,
    ) -> None:
        super().__init__(name, series, length, horizon, windows)
        self.systems = RandomSystems(
            series, length, edge_probability, drifting, changing_variances, order, lags, outlier_rate, missing
        )

    def load(self, seed: int) -> Dataset:
        system = self.systems.draw(seed)
        oracle = TimeVaryingOracle(system, self.systems.outlier_rate, seed)
        return self.dataset(system.with_gaps().T, Clock(), oracle)


@dataclass(frozen=True)
class TimeVaryingOracle(Oracle):
    """It knows the coefficients and variances up to the cutoff, and averages over how they may drift on.

    An edit moves values only: the coefficients are no function of them.
    """

    system: DriftingSystem
    outlier_rate: float
    seed: int

    def truth(self, query: Query, edits: Sequence[Edit]) -> Truth:
        system, cutoff, horizon = self.system, query.history.length, query.horizon
        rows = torch.tensor([int(name[1:]) for name in query.history.ids])
        line = torch.cat([system.values[:cutoff], torch.full((horizon, len(system.level)), torch.nan)])
        edited = query.edited(edits).timeline().T
        line[:, rows] = line[:, rows].where(edited.isnan(), edited)
        generator = stream(self.seed, "truth", cutoff)

        def normals(*shape: int) -> Tensor:
            return torch.randn(*shape, PATHS // 4, generator=generator).double()

        def drifted(process: Drift, loc: Tensor, past: Tensor) -> Tensor:
            """Mirrored pairs of paths."""
            noise = normals(horizon, *loc.shape)
            start = (past[:cutoff] - loc)[-process.order :, ..., None].expand(-1, *loc.shape, PATHS // 2)
            paths = Drift(*(part[..., None] for part in process)).extend(
                start, torch.cat([noise, -noise], -1)
            )
            return loc[..., None] + paths

        def run(coefficients: Callable[[int], Tensor], shocks: Tensor) -> Tensor:
            history = torch.nn.functional.pad(line[:cutoff], (0, 0, int(system.structure.lag.max()), 0))
            recent = history[len(history) - int(system.structure.lag.max()) :, :, None]
            return system.structure.roll(recent, line[cutoff:, :, None], coefficients, shocks)[:, rows]

        variances = drifted(system.volatility, system.level, system.log_variances).exp()
        weights = mixture.weights(torch.tensor(self.outlier_rate, dtype=torch.float64))
        shocks = (variances * (weights @ weights.new_tensor(mixture.SCALES))).sqrt()
        shocks *= normals(horizon, len(system.level), 2).flatten(2)
        coefficients = drifted(system.drift, system.mean, system.coefficients)
        paths = run(lambda step: coefficients[step].repeat(1, 1, 2), torch.cat([shocks, -shocks], -1))
        ahead = slice(cutoff, cutoff + horizon)
        outcome = run(
            lambda step: system.coefficients[cutoff + step, ..., None], system.shocks[ahead, :, None]
        )[..., 0]
        return Truth(paths.mean(2).T, paths.var(2, correction=0).T, outcome.T)
