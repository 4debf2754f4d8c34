"""What all simulators share: their size settings, and turning generated values into a dataset."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping

from torch import Tensor

from cfbench.data.clock import Clock
from cfbench.data.limits import require_panel_fits, require_windows
from cfbench.data.panel import Covariate, Panel
from cfbench.data.task import Dataset, Oracle
from cfbench.data.windows import hold_out
from cfbench.errors import require_count
from cfbench.specs import Described


class Simulator(Described, ABC):
    """`length` counts the test windows too."""

    def __init__(self, name: str, series: int, length: int, horizon: int, windows: int) -> None:
        require_count("dataset.series", series)
        require_count("dataset.length", length)
        require_panel_fits(series, length)
        require_windows(horizon, windows)
        self.name, self.series, self.length, self.horizon, self.windows = (
            name,
            series,
            length,
            horizon,
            windows,
        )

    @abstractmethod
    def load(self, seed: int) -> Dataset: ...

    def dataset(
        self, values: Tensor, clock: Clock, oracle: Oracle, covariates: Mapping[str, Covariate] | None = None
    ) -> Dataset:
        """From values [series, time]. The ids sort in row order, which the oracle relies on."""
        ids = [f"s{row:0{len(str(len(values) - 1))}}" for row in range(len(values))]
        panel = Panel.of(ids, values, clock, covariates=covariates)
        return hold_out(self.name, panel, self.horizon, self.windows, oracle)
