"""Small parts of the named downloads, which anyone can cut for themselves."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch

from cfbench.data.loading import named
from cfbench.data.panel import Panel
from cfbench.data.readers import Layout, read_panel
from cfbench.data.task import Dataset
from cfbench.data.windows import hold_out
from cfbench.errors import require_choice, require_count


class Cut(NamedTuple):
    file: str | None = None  # under CFBENCH_DATA: the same values as a wide table, which spares the download
    series: int | None = None  # the first so many
    steps: int | None = None  # the last so many
    least: float = 0.0  # copies in circulation hold this for 0


CUTS = {
    "m4_hourly": Cut(),
    "electricity": Cut("lstnet/electricity_last_35_days.csv.gz", steps=840),
    "traffic": Cut("lstnet/traffic_20_series.csv.gz", series=20, least=1e-4),
}


def cut_of(name: str) -> Panel:
    cut, folder = CUTS[name], os.environ.get("CFBENCH_DATA")
    if folder and cut.file and (path := Path(folder, cut.file).expanduser()).is_file():
        panel = read_panel(path, Layout())[0]
    else:
        panel = named(name, None, None).read()[0]
    if cut.series:  # the ids are the columns' numbers
        panel = panel.select((torch.tensor(list(map(int, panel.ids))) < cut.series).nonzero()[:, 0])
    panel = panel.last(cut.steps or panel.length)
    return replace(panel, values=panel.values.clamp(min=cut.least))


@dataclass(frozen=True)
class Subset:
    """The last `length` steps of one of `CUTS`, in every so many of its sorted series from the `first`."""

    name: str
    length: int
    horizon: int
    windows: int
    every: int = 1
    first: int = 0

    def __post_init__(self) -> None:
        require_choice("A subset's name", self.name, CUTS)
        require_count("length", self.length)
        require_count("every", self.every)
        require_count("first", self.first, least=0, most=self.every - 1)

    def load(self, seed: int) -> Dataset:
        panel = cut_of(self.name).select(slice(self.first, None, self.every)).last(self.length)
        return hold_out(self.name, panel.copied(), self.horizon, self.windows)
