"""Groups of series that drive each other, all from one vector autoregression."""

from __future__ import annotations

import torch
from torch import Tensor

from cfbench.data.clock import Clock
from cfbench.data.simulators.base import Simulator
from cfbench.data.simulators.linear import LinearOracle
from cfbench.data.simulators.shared_settings import burn_in, require_within
from cfbench.data.task import Dataset
from cfbench.errors import InputError, require_count
from cfbench.inference.linear_system import System
from cfbench.randomness import stream

OWN_LAGS = (0.7, -0.2)
COUPLING = 0.35  # from the series before, around a ring; small enough for any ring to be stable


class LinearVAR(Simulator):
    """Each run of `members` series is a ring, whose shocks have the pairwise `correlation`."""

    def __init__(
        self,
        name: str = "var",
        series: int = 96,
        length: int = 500,
        horizon: int = 8,
        windows: int = 1,
        members: int = 3,
        correlation: float = 0.8,
    ) -> None:
        super().__init__(name, series, length, horizon, windows)
        require_count("dataset.members", members, least=2, most=64)
        require_within("dataset.correlation", correlation, 0, 0.999)
        if series % members:
            raise InputError(f"dataset.series ({series}) must be a multiple of dataset.members ({members}).")
        self.members, self.correlation = members, correlation

    def coefficients(self) -> Tensor:
        """[2, members, members], lag 1 first, as `theory.risks` takes them."""
        own = torch.eye(self.members, dtype=torch.float64)
        return torch.stack([OWN_LAGS[0] * own + COUPLING * own.roll(1, 0), OWN_LAGS[1] * own])

    def noise(self) -> Tensor:
        """The shocks' covariance [members, members]."""
        return self.correlation + (1 - self.correlation) * torch.eye(self.members, dtype=torch.float64)

    def load(self, seed: int) -> Dataset:
        groups, coefficients = self.series // self.members, self.coefficients()
        system = System(
            lags=torch.tensor([1, 2]),
            weights=coefficients.transpose(0, 1).expand(groups, -1, -1, -1),
            intercept=coefficients.new_zeros(groups, self.members),
            levers=coefficients.new_empty(groups, self.members, 0),
            shocks=torch.linalg.cholesky(self.noise()).expand(groups, -1, -1),
        )
        oracle, values = LinearOracle.simulate(
            system, self.length, burn_in(coefficients), stream(seed, "var")
        )
        return self.dataset(values, Clock(), oracle)
