"""Hourly series from one seasonal autoregression, each with its own level and scale."""

from __future__ import annotations

import numpy as np
import pandas as pd
import torch

from cfbench.data.clock import Clock
from cfbench.data.simulators.base import Simulator
from cfbench.data.simulators.linear import LinearOracle
from cfbench.data.task import Dataset
from cfbench.errors import require_count
from cfbench.inference.linear_system import System
from cfbench.randomness import stream

SHORT_TERM = (1.0, -1.2, 0.35)  # 1 - 1.2 B + 0.35 B²: neighbours are alike, which is what misleads a fit
SEASONAL_MEMORY = 0.85
LEVEL = 60.0  # in noise deviations: about twelve of the series' own
BURN_IN_SEASONS = 40


class SeasonalAR(Simulator):
    def __init__(
        self,
        name: str = "seasonal_ar",
        series: int = 100,
        length: int = 1000,
        horizon: int = 24,
        windows: int = 1,
        season: int = 24,
    ) -> None:
        super().__init__(name, series, length, horizon, windows)
        require_count("dataset.season", season, most=1000)
        self.season = season

    def load(self, seed: int) -> Dataset:
        generator = stream(seed, "seasonal_ar")
        seasonal = np.r_[1.0, np.zeros(self.season - 1), -SEASONAL_MEMORY]
        coefficients = -torch.from_numpy(np.convolve(SHORT_TERM, seasonal)[1:])
        lags = coefficients.nonzero()[:, 0] + 1
        scale = (0.3 * torch.randn(self.series, 1, generator=generator, dtype=torch.float64)).exp()
        system = System(
            lags=lags,
            weights=coefficients[lags - 1].view(1, 1, -1, 1).expand(self.series, -1, -1, -1),
            intercept=LEVEL * scale * (1 - coefficients.sum()),
            levers=scale.new_empty(self.series, 1, 0),
            shocks=scale[..., None],
        )
        oracle, values = LinearOracle.simulate(system, self.length, BURN_IN_SEASONS * self.season, generator)
        clock = Clock(pd.Timestamp("2024-01-01"), "h", self.season, given_season=self.season)
        return self.dataset(values, clock, oracle)
