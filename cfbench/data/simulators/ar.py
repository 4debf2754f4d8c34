"""Independent series from one autoregression, with a dial for how collinear its lags are."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from cfbench import theory
from cfbench.data.clock import Clock
from cfbench.data.simulators.base import Simulator
from cfbench.data.simulators.linear import LinearOracle
from cfbench.data.simulators.shared_settings import burn_in, require_within, spread_scales
from cfbench.data.task import Dataset
from cfbench.errors import require_count
from cfbench.inference.linear_system import System
from cfbench.randomness import stream

PARTIAL_RATIO = -0.75  # of each partial autocorrelation to the one before: a smooth, oscillating series
MOST_KAPPA = 100_000


class LinearAR(Simulator):
    """`kappa` is the condition number of the covariance of `order` consecutive values; 1 is white noise.

    `spread` is the standard deviation of the logarithms of the series' scales.
    """

    def __init__(
        self,
        name: str = "ar",
        series: int = 100,
        length: int = 500,
        horizon: int = 8,
        windows: int = 1,
        order: int = 3,
        kappa: float = 100.0,
        spread: float = 0.0,
    ) -> None:
        super().__init__(name, series, length, horizon, windows)
        require_count("dataset.order", order, least=2, most=24)
        require_within("dataset.kappa", kappa, 1, MOST_KAPPA)
        require_within("dataset.spread", spread, 0, 10)
        self.order, self.kappa, self.spread = order, kappa, spread

    def coefficients(self) -> Tensor:
        """[order, 1, 1], lag 1 first, as `theory.risks` takes them."""
        low, high = 0.0, 1.0
        while not math.isclose(low, high, abs_tol=1e-12):
            middle = (low + high) / 2
            kappa = theory.condition_number(theory.stationary(self._with_strength(middle)).covariance)
            low, high = (middle, high) if kappa < self.kappa else (low, middle)
        return self._with_strength(low)

    def load(self, seed: int) -> Dataset:
        generator, coefficients = stream(seed, "ar"), self.coefficients()
        scale = spread_scales(self.series, self.spread, generator)
        system = System(
            lags=torch.arange(1, self.order + 1),
            weights=coefficients.view(1, 1, -1, 1).expand(self.series, -1, -1, -1),
            intercept=torch.zeros_like(scale),
            levers=scale.new_empty(self.series, 1, 0),
            shocks=scale[..., None],
        )
        oracle, values = LinearOracle.simulate(system, self.length, burn_in(coefficients), generator)
        return self.dataset(values, Clock(), oracle)

    def _with_strength(self, strength: float) -> Tensor:
        """From partial autocorrelations, which give a stable process for any strength below 1."""
        weights = torch.empty(0, dtype=torch.float64)
        for lag in range(self.order):
            partial = strength * PARTIAL_RATIO**lag
            weights = torch.cat([weights - partial * weights.flip(0), weights.new_full((1,), partial)])
        return weights[:, None, None]
