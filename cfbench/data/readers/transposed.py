"""Spreadsheet-style tables, with the times in the header, or a part of them such as the months."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from cfbench.data.readers import cells
from cfbench.data.readers.cells import FIGURES, called, kind_of
from cfbench.data.readers.table import Table

TIME, VALUE = "(header)", "(cells)"  # the columns that the long table gains
HEADER = "header"  # in dataset.time, it stands for the names of the columns of numbers
# Years, or numbered steps such as M4's V2, V3 and M5's d_1, d_2.
_NUMBERED = re.compile(r"(?i)(?:(?:v|d|t|w|day|week|month|step)[_ ]?|(?=(?:18|19|20|21)\d\d$))(\d+)")


def made_long(table: Table) -> Table:
    """Such a table with a row for each cell. Any other table is returned as it is."""
    layout = table.layout
    asked = HEADER in layout.time and not table.find(HEADER)
    if not asked and (layout.time or layout.value):
        return table
    time, times = _as_asked(table) if asked else _as_found(table)
    if not times:
        return table
    others = [column for column in table.columns if column not in times]
    ids = [table.require(name, "dataset.id") for name in layout.id]
    if not ids and not time:
        ids = _telling_rows_apart(table, others)
    if ids:
        table.series_at = lambda position: "/".join(table.texts(name)[position % len(table)] for name in ids)
    table.notes.append(f"Each row is a {'stretch of a ' * bool(time)}series, with the times in the header.")

    rows = np.tile(np.arange(len(table)), len(times))
    steps = np.repeat(np.arange(len(times), dtype=np.int32), len(table))
    long = {column: table.taken(column, rows) for column in others}
    long[TIME] = pa.chunked_array([pa.DictionaryArray.from_arrays(steps, list(times.values()))])
    long[VALUE] = pa.chunked_array([table.numbers(*times)])
    layout = replace(layout, id=ids, time=[*time, TIME], value=VALUE)
    return replace(table, cells=long, rows=np.asarray(table.rows)[rows], layout=layout)


def _as_asked(table: Table) -> tuple[list[str], dict[str, str]]:
    """The columns that hold the rest of the time, and the time that each header stands for."""
    layout = table.layout
    time = [table.require(name, "dataset.time") for name in layout.time if name != HEADER]
    kinds = table.kinds_besides([*time, *filter(None, map(table.find, (*layout.id, *layout.static)))])
    columns = [column for column, kind in kinds.items() if kind in (*FIGURES, "blank")]
    if time or all(kind_of(column) == "date" for column in columns):
        return time, {column: column for column in columns}
    return time, {column: str(step) for step, column in enumerate(columns, 1)}


def _as_found(table: Table) -> tuple[list[str], dict[str, str]]:
    """As `_as_asked`; nothing unless there is a run of times in the header."""
    dates = {column: column for column in table.columns if kind_of(column) == "date"}
    numbered = {column: match[1] for column in table.columns[1:] if (match := _NUMBERED.fullmatch(column))}
    in_a_run = len(numbered) >= 3 and (np.diff(np.array(list(numbered.values()), float)) == 1).all()
    seasons = {column: column for column in table.columns if cells.name_seasons([column])}
    hours = {
        c: c for c in table.columns if kind_of(c) == "time" or re.fullmatch(r"(?i)(h|he|hour)?[_ ]?\d\d?", c)
    }
    times = (
        dates if len(dates) >= 3 else numbered if in_a_run else seasons if len(seasons) in (4, 12) else hours
    )
    kinds = table.kinds_besides(times) if times else {}
    days = [column for column, kind in kinds.items() if kind == "date"]
    if times is hours:
        if len(days) != 1 or len(hours) not in cells.STEPS_IN_A_DAY or table.layout.columns:
            return [], {}
        if any(re.fullmatch(r"(?i)h?[1-9]", column) for column in hours) and "0" not in hours:
            raise table.refusal(
                f"the {len(hours)} numbered columns may be series, or the times of a day. Set "
                f"dataset.time={days[0] or 'to the dates'} or dataset.time=[{days[0]},{HEADER}]."
            )
        return ([], {}) if "0" in hours else (days, hours)
    if times is seasons and (years := [column for column in kinds if table.holds_years(column)]):
        return years[:1], seasons
    has_clock = days or called(kinds, cells.TIME_NAMES)
    if not kinds or has_clock or not (times is dates or table.layout.id or "text" in kinds.values()):
        return [], {}
    return [], {name: str(step) for step, name in enumerate(seasons, 1)} if times is seasons else times


def _telling_rows_apart(table: Table, columns: list[str]) -> list[str]:
    """A column with the usual name of an id, or else the fewest leading ones, in which no rows are alike."""
    codes = pd.DataFrame({column: table.labels(column).codes for column in columns})
    options = [[column] for column in called(columns, cells.ID_NAMES)]
    options += [columns[:count] for count in range(1, len(columns))]
    return next((chosen for chosen in options if not codes.duplicated(chosen).any()), columns)
