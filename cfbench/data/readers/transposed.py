"""Spreadsheet-style tables, with the times in the header, or a part of them such as the months."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from cfbench.data.readers import cells
from cfbench.data.readers.cells import FIGURES, Kind, called, kind_of
from cfbench.data.readers.table import Table

TIME, VALUE = "(header)", "(cells)"  # the columns that the long table gains
HEADER = "header"  # in dataset.time, it stands for the names of the columns of numbers
# Years, or numbered steps such as M4's V2, V3 and M5's d_1, d_2.
_NUMBERED = re.compile(r"(?i)(?:(?:v|d|t|w|day|week|month|step)[_ ]?|(?=(?:18|19|20|21)\d\d$))(\d+)")
_OF_A_DAY = re.compile(r"(?i)(h|he|hour)?[_ ]?\d{1,3}|\d\d?:\d\d(:00)?")


class Reading(NamedTuple):
    time: list[str]  # the long table's columns that together hold it
    times: dict[str, str]  # what each header stands for


def made_long(table: Table) -> Table:
    """Such a table with a row for each cell. Any other table is returned as it is."""
    layout = table.layout
    asked = HEADER in layout.time and not table.find(HEADER)
    if not table.columns or (not asked and (layout.time or layout.value)):
        return table
    reading = (
        _as_asked(table) if asked else _whole_times(table) or _parts_of_years(table) or _parts_of_days(table)
    )
    if reading is None:
        return table
    time, times = reading
    in_parts = len(time) > 1
    others = [column for column in table.columns if column not in times]
    ids = [table.require(name, "dataset.id") for name in layout.id]
    if not ids and not in_parts:
        ids = _telling_rows_apart(table, others)
    if ids:
        table.series_at = lambda position: "/".join(table.texts(name)[position % len(table)] for name in ids)
    table.notes.append(
        "The header holds a part of the time."
        if in_parts
        else "Each row is a series, with the times in the header."
    )

    rows = np.tile(np.arange(len(table)), len(times))
    steps = np.repeat(np.arange(len(times), dtype=np.int32), len(table))
    long = {column: table.taken(column, rows) for column in others}
    long[TIME] = pa.chunked_array([pa.DictionaryArray.from_arrays(steps, list(times.values()))])
    long[VALUE] = pa.chunked_array([table.numbers(*times)])
    layout = replace(layout, id=ids, time=time, value=VALUE)
    return replace(table, cells=long, rows=np.asarray(table.rows)[rows], layout=layout)


def _as_asked(table: Table) -> Reading:
    layout = table.layout
    time = [TIME if name == HEADER else table.require(name, "dataset.time") for name in layout.time]
    kinds = table.kinds_besides([*time, *filter(None, map(table.find, (*layout.id, *layout.static)))])
    columns = [column for column, kind in kinds.items() if kind in (*FIGURES, "blank")]
    as_written = len(time) > 1 or all(kind_of(column) == "date" for column in columns)
    return Reading(time, {name: name if as_written else str(step) for step, name in enumerate(columns, 1)})


def _whole_times(table: Table) -> Reading | None:
    """Dates, years or numbered steps. A column of months or hours beside them completes the time."""
    times = {column: column for column in table.columns if kind_of(column) == "date"}
    dated = len(times) >= 3
    if not dated:
        first = table.columns[0]  # M4 calls its ids V1
        is_id = first in map(table.find, table.layout.id) or table.kind(first) == "text"
        times = {
            column: match[1] for column in table.columns[is_id:] if (match := _NUMBERED.fullmatch(column))
        }
        if len(times) < 3 or (np.diff(sorted(map(float, times.values()))) != 1).any():
            return None
    kinds = table.kinds_besides(times)
    for column, kind in kinds.items():
        if (
            (kind == "time" or cells.part_of_time(column) == "hour")
            if dated
            else table.divides_a_year(column)
        ):
            return Reading([TIME, column], times) if dated or next(iter(times)).isdecimal() else None
    has_ids = kinds and (dated or table.layout.id or "text" in kinds.values())
    return Reading([TIME], times) if has_ids and not _has_clock(kinds) else None


def _parts_of_years(table: Table) -> Reading | None:
    """Months or quarters: of the year in each row, or else numbered steps."""
    names = [column for column in table.columns if cells.name_seasons([column])]
    kinds = table.kinds_besides(names) if len(names) >= 3 else {}
    if years := [column for column in kinds if table.holds_years(column)]:
        return Reading([years[0], TIME], {name: name for name in names})
    is_timeless = "text" in kinds.values() and not _has_clock(kinds)
    return Reading([TIME], {name: str(step) for step, name in enumerate(names, 1)}) if is_timeless else None


def _parts_of_days(table: Table) -> Reading | None:
    """Times of the day in each row. Columns numbered from 0 are series, as a DataFrame's are."""
    names = [column for column in table.columns if _OF_A_DAY.fullmatch(column)]
    if len(names) not in cells.STEPS_IN_A_DAY or "0" in names or table.layout.columns:
        return None
    days = [column for column, kind in table.kinds_besides(names).items() if kind == "date"]
    if len(days) == 1 and {"1", "h1", "H1"} & set(names):
        raise table.refusal(
            f"the {len(names)} numbered columns may be series, or the times of a day. Set "
            f"dataset.time={days[0]} or dataset.time=[{days[0]},{HEADER}]."
        )
    return Reading([days[0], TIME], {name: name for name in names}) if len(days) == 1 else None


def _has_clock(kinds: dict[str, Kind]) -> bool:
    return "date" in kinds.values() or bool(called(kinds, cells.TIME_NAMES))


def _telling_rows_apart(table: Table, columns: list[str]) -> list[str]:
    """A column with the usual name of an id, or else the fewest leading ones, in which no rows are alike."""
    codes = pd.DataFrame({column: table.labels(column).codes for column in columns})
    options = [[column] for column in called(columns, cells.ID_NAMES)]
    options += [columns[:count] for count in range(1, len(columns))]
    return next((chosen for chosen in options if not codes.duplicated(chosen).any()), columns)
