"""Dates that name a period, such as a day or a month, as the steps of a finer clock that they cover."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from cfbench.data.clock import Clock, wall_time
from cfbench.data.readers.cells import MONTH

# The first that matches a cell tells its length. Any other date is a day.
_LENGTHS = {
    r"\d:\d|\dt\d|[ap]m$|^\d{4}-\d\d-\d\d \d|^\d{5}(\.\d+)$|^\d{9,}": None,  # a moment
    r"\d[- ]?[hs][12]$|^[hs][12]": pd.DateOffset(months=6),
    r"q[1-4]": pd.DateOffset(months=3),
    r"^\d{4}-\d\d-\d\d/": None,  # a week, read as its last day
    r"\dw\d|[- ]w\d": pd.DateOffset(weeks=1),
    r"^\d{4}$": pd.DateOffset(years=1),
    r"^\d{4}\D+\d\d?\D?$|^\d{6}$|^\d\d?\D\d{4}$": pd.DateOffset(months=1),
    rf"^\D*{MONTH}\D*\d+$|^\d{{4}}\W*{MONTH}\W*$": pd.DateOffset(months=1),
}


def covered_ticks(cells: pa.Array, starts: pd.DatetimeIndex, clock: Clock) -> np.ndarray:
    """The first and the last tick [2, cells]; NaN where a cell is a moment, or covers no step."""
    if pa.types.is_timestamp(cells.type):
        return np.full((2, len(cells)), np.nan)
    lengths = [_length(str(cell).lower()) for cell in cells.to_pylist()]
    stops = starts
    for length in set(lengths) - {None}:
        stops = stops.where([own != length for own in lengths], starts + length)
    first, stop = _first_tick_from(starts, clock), _first_tick_from(stops, clock)
    return np.where(stop > first, [first, stop - 1], np.nan)


def _length(cell: str) -> pd.DateOffset | None:
    return next((length for form, length in _LENGTHS.items() if re.search(form, cell)), pd.DateOffset(days=1))


def _first_tick_from(dates: pd.DatetimeIndex, clock: Clock) -> np.ndarray:
    near = clock.ticks(dates)[0] - 1
    return near + sum(wall_time(clock.labels(near + later)) < wall_time(dates) for later in range(3))
