"""The one way in for data."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import torch

from cfbench.data.clock import Clock
from cfbench.data.panel import Panel
from cfbench.data.readers.layout import Layout


def read_panel(source: Any, layout: Layout | None = None) -> tuple[Panel, list[str]]:
    if isinstance(source, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(source)
        frame = frame if "ds" in frame else frame.reset_index()
    else:
        frame = pd.read_csv(source, dtype={"unique_id": str}, keep_default_na=False, na_values=[""])
    if "unique_id" in frame:
        wide = frame.pivot(index="ds", columns="unique_id", values="y")
    else:
        wide = frame.set_index(frame.columns[0])
    clock = Clock()
    if not pd.api.types.is_integer_dtype(wide.index):
        wide.index = pd.to_datetime(wide.index)
        clock = Clock.of_dates(wide.index[0], pd.infer_freq(wide.index))
    values = torch.from_numpy(wide.to_numpy(np.float64).T.copy())
    return Panel.of([str(name) for name in wide.columns], values, clock), []
