"""The named datasets, split as in GluonTS's dataset repository."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from cfbench.data import catalog
from cfbench.data.clock import Clock
from cfbench.data.limits import require_windows
from cfbench.data.panel import Panel
from cfbench.data.task import Dataset
from cfbench.data.windows import hold_out
from cfbench.errors import require_count


@dataclass(frozen=True)
class NamedSource(ABC):
    """Test windows follow the published training part; where they need more room, they begin earlier."""

    name: str
    horizon: int
    windows: int
    season: int
    freq: str

    def __post_init__(self) -> None:
        require_windows(self.horizon, self.windows)
        require_count("season", self.season)

    @abstractmethod
    def read(self) -> tuple[Panel, int]:
        """All the data, and the number of steps after the published training part."""

    def load(self, seed: int) -> Dataset:
        panel, after_training = self.read()
        spare = after_training - self.horizon * self.windows
        panel = replace(panel, clock=replace(panel.clock, season=self.season))
        notes = [f"The test windows begin {-spare:,} steps before the published split."] if spare < 0 else []
        kept = panel.until(panel.length - max(spare, 0))
        return hold_out(self.name, kept, self.horizon, self.windows, notes=notes)


@dataclass(frozen=True)
class M4Source(NamedSource):
    """One series a row, padded at the end. There are no dates, so all start at GluonTS's made-up one."""

    train_file: str
    test_file: str

    def read(self) -> tuple[Panel, int]:
        paths = [catalog.local_path(name) for name in (self.train_file, self.test_file)]
        train, test = (pd.read_csv(path, index_col=0, float_precision="round_trip") for path in paths)
        cells = torch.from_numpy(np.hstack([train, test.loc[train.index]]))  # [series, time]
        padding_first = (~cells.isnan()).byte().argsort(dim=1, stable=True)
        clock = Clock.of_dates("1750-01-01", self.freq, shared=False)
        panel = Panel.of(list(train.index), cells.gather(1, padding_first), clock, (~cells.isnan()).sum(1))
        return panel, test.shape[1]


@dataclass(frozen=True)
class LstnetSource(NamedSource):
    """One series a column, with neither a header nor dates."""

    file: str
    start: str

    def read(self) -> tuple[Panel, int]:
        from pyarrow import csv

        options = csv.ReadOptions(autogenerate_column_names=True, block_size=1 << 24)
        table = csv.read_csv(catalog.local_path(self.file), options)
        ids = sorted(map(str, range(table.num_columns)))
        values = np.stack([table.column(int(name)).to_numpy() for name in ids], dtype=np.float64)
        panel = Panel.of(ids, torch.from_numpy(values), Clock.of_dates(self.start, self.freq))
        # GluonTS trains on the steps up to and including the one at eight tenths.
        return panel, panel.length - (int(panel.length * 0.8) + 1)
