"""Spreadsheet-style tables, with a series in each row and the times in the header."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from cfbench.data.readers import cells
from cfbench.data.readers.cells import called, kind_of
from cfbench.data.readers.table import Table

TIME, VALUE = "(header)", "(cells)"  # the columns that the long table gains
# Years, or numbered steps such as M4's V2, V3 and M5's d_1, d_2.
_NUMBERED = re.compile(
    r"(?:(?:v|d|t|w|day|week|month|step)[_ ]?|(?=(?:18|19|20|21)\d\d$))(\d+)", re.IGNORECASE
)


def made_long(table: Table) -> Table:
    """Such a table with a row for each cell. Any other table is returned as it is."""
    layout, times = table.layout, _header_times(table.columns)
    if not times or layout.time or layout.value:
        return table
    kinds = table.kinds_besides(times)
    dated = kind_of(next(iter(times))) == "date"
    has_clock = "date" in kinds.values() or called(kinds, cells.TIME_NAMES)
    if not kinds or has_clock or not (dated or layout.id or "text" in kinds.values()):
        return table
    ids = [table.require(name, "dataset.id") for name in layout.id]
    ids = ids or called(kinds, cells.ID_NAMES)[:1] or _telling_rows_apart(table, list(kinds))
    table.series_at = lambda position: "/".join(table.texts(name)[position % len(table)] for name in ids)
    table.notes.append("Each row is a series, with the times in the header.")

    rows = np.tile(np.arange(len(table)), len(times))
    steps = np.repeat(np.arange(len(times), dtype=np.int32), len(table))
    long = {column: table.taken(column, rows) for column in kinds}
    long[TIME] = pa.chunked_array([pa.DictionaryArray.from_arrays(steps, list(times.values()))])
    long[VALUE] = pa.chunked_array([table.numbers(*times)])
    layout = replace(layout, id=ids, time=TIME, value=VALUE)
    return replace(table, cells=long, rows=np.asarray(table.rows)[rows], layout=layout)


def _header_times(columns: list[str]) -> dict[str, str]:
    """The time that each header stands for; nothing unless there is a run of them."""
    dates = {column: column for column in columns if kind_of(column) == "date"}
    if len(dates) >= 3:
        return dates
    numbered = {column: match[1] for column in columns[1:] if (match := _NUMBERED.fullmatch(column))}
    steps = np.array(list(numbered.values()), np.float64)
    return numbered if len(steps) >= 3 and (np.diff(steps) == 1).all() else {}


def _telling_rows_apart(table: Table, columns: list[str]) -> list[str]:
    """The fewest leading columns in which no two rows are alike."""
    codes = pd.DataFrame({column: table.labels(column).codes for column in columns})
    leading = (columns[:count] for count in range(1, len(columns)))
    return next((chosen for chosen in leading if not codes.duplicated(chosen).any()), columns)
