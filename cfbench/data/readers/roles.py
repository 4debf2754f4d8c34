"""Which column of a table is which: ids, time, values and covariates."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from cfbench.data.panel import Role
from cfbench.data.readers import cells
from cfbench.data.readers.cells import Kind, kind_of, plain_name
from cfbench.data.readers.table import Table
from cfbench.errors import some_of

_SAMPLED_ROWS = 100_000
_FIGURES = ("integer", "number")
_DATE_PARTS = [
    ("year", "month", "day", "hour", "minute"),
    ("year", "month", "day", "hour"),
    ("year", "month", "day"),
    ("year", "week"),
    ("year", "month"),
    ("year", "quarter"),
]


@dataclass(frozen=True)
class Roles:
    """A table with ids is long and has one column of values. Without, each such column is a series."""

    ids: list[str]
    time: list[str]  # empty if the rows are the steps
    values: list[str]
    covariates: dict[str, Role]
    ignored: list[str]


def find_roles(table: Table) -> Roles:
    layout = table.layout
    covariates: dict[str, Role] = {}
    roles: tuple[Role, ...] = ("known", "past", "static")
    for role in roles:
        for name in getattr(layout, role):
            column = table.require(name, f"dataset.{role}")
            if covariates.setdefault(column, role) != role:
                raise table.refusal(f"{column!r} cannot be both {covariates[column]} and {role}.")
    for name in layout.categorical:
        if table.require(name, "dataset.categorical") not in covariates:
            raise table.refusal(f"{name!r} is categorical, so name it as known, past or static too.")
    ids = [table.require(name, "dataset.id") for name in layout.id]
    values = [table.require(layout.value, "dataset.value")] if layout.value else []
    if values and values[0] in covariates:
        raise table.refusal(f"{values[0]!r} is the column to forecast, so it cannot be a covariate too.")

    changing = [column for column, role in covariates.items() if role != "static"]
    kinds = kinds_besides(table, [*ids, *values, *changing])
    time = find_time(table, {column: kind for column, kind in kinds.items() if column not in covariates})
    kinds = {column: kind for column, kind in kinds.items() if column not in time and column}
    if not ids:
        ids = _find_ids(table, time, kinds, has_value=bool(values))
    free = {column: kind for column, kind in kinds.items() if column not in {*ids, *covariates}}
    if not time:
        _require_no_clock(table, free)
    figures = [column for column, kind in free.items() if kind in _FIGURES]
    if ids:
        values = values or [_find_value(table, figures)]
    elif not values:
        values = [table.require(name, "dataset.columns") for name in layout.columns]
        values = values or _find_series(table, time, figures)
    used = {*ids, *time, *values, *covariates, ""}
    unasked = [] if layout.columns and not ids else [column for column in table.columns if column not in used]
    return Roles(ids, time, values, covariates, unasked)


def kinds_besides(table: Table, taken: Sequence[str]) -> dict[str, Kind]:
    return {column: table.kind(column) for column in table.columns if column not in taken}


def find_time(table: Table, kinds: dict[str, Kind]) -> list[str]:
    if table.layout.time:
        return [table.require(name, "dataset.time") for name in table.layout.time]
    dated = [column for column, kind in kinds.items() if kind == "date"]
    if len(dated) > 1:
        named = _named(dated, cells.DATE_NAMES)[:1]
        if not named:
            raise table.refusal(f"{some_of(dated)} all hold dates. Choose one with dataset.time=.")
        dated = named
    if dated:
        hours = [column for column, kind in kinds.items() if kind == "time"] or _named(kinds, ["hour"])
        # Only dates without a time of day are completed by another column.
        codes, days = table.labels(dated[0]) if len(hours) == 1 else (None, [":"])
        bare = codes is not None and not any(":" in day.removesuffix(" 00:00:00") for day in days)
        return dated + hours if bare and len(days) < len(table) else dated
    filled = [column for column, kind in kinds.items() if kind != "blank"]
    counting = [column for column in filled if kinds[column] in _FIGURES]
    named = _named(filled, cells.DATE_NAMES) or _named(counting, cells.STEP_NAMES)
    for parts in _DATE_PARTS:
        if not named and len(columns := _named(filled, parts)) == len(parts):
            return columns
    named = named[:1] or _named(counting, cells.CALENDAR_NAMES)
    if len(named) > 1:
        raise table.refusal(f"any of {some_of(named)} could be the time. Choose with dataset.time=.")
    first = [column for column in counting if column][:1]
    if not named and first and len(counting) > 1 and _rising(table, first[0]) == 1:
        return first
    others = {column: kind for column, kind in kinds.items() if column}
    index_only = (
        kinds.get("") in _FIGURES and not _named(others, cells.ID_NAMES) and "text" not in others.values()
    )
    return named or ([""] if index_only else [])


def with_series_down(table: Table) -> Table:
    """A table with a series in each row and a time in each header, as a long one. Others are unchanged."""
    layout = table.layout
    times = {column: column for column in table.columns if kind_of(column) == "date"}
    if len(times) < 3:
        # Years, or numbered steps such as M4's V2, V3 and M5's d_1, d_2.
        matches = [re.fullmatch(r"([A-Za-z_ ]*)(\d+)", column) for column in table.columns[1:]]
        prefix = matches[-1][1] if matches and matches[-1] else None
        times = {match[0]: match[2] for match in matches if match and match[1] == prefix}
        steps = [int(step) for step in times.values()]
        if len(steps) < 8 or steps != list(range(steps[0], steps[0] + len(steps))):
            return table
    kinds = kinds_besides(table, list(times))
    labelled = layout.id or "text" in kinds.values() or kind_of(next(iter(times))) == "date"
    if layout.time or layout.value or not kinds or not labelled or "date" in kinds.values():
        return table
    if _named(kinds, [*cells.DATE_NAMES, *cells.STEP_NAMES, *cells.CALENDAR_NAMES]):
        return table
    table.notes.append("Each row is a series, with the times in the header.")
    ids = layout.id or _named(kinds, cells.ID_NAMES)[:1] or _telling_rows_apart(table, list(kinds))
    table.series_at = lambda position: "/".join(
        table.texts(table.require(i, "dataset.id"))[position % len(table)] for i in ids
    )
    steps_coded = np.repeat(np.arange(len(times), dtype=np.int32), len(table))
    rows = np.tile(np.arange(len(table)), len(times))
    long = {column: table.cells[column].dictionary_encode().combine_chunks().take(rows) for column in kinds}
    long["(header)"] = pa.DictionaryArray.from_arrays(steps_coded, list(times.values()))
    long["(cells)"] = pa.array(table.numbers(*times))
    return replace(
        table,
        cells={column: pa.chunked_array([array]) for column, array in long.items()},
        rows=np.asarray(table.rows)[rows],
        layout=replace(layout, id=ids, time="(header)", value="(cells)"),
    )


def _telling_rows_apart(table: Table, columns: list[str]) -> list[str]:
    """The fewest leading columns in which no two rows are alike."""
    codes = pd.DataFrame({column: table.labels(column).codes for column in columns})
    counts = range(1, len(columns))
    return next((columns[:count] for count in counts if not codes.duplicated(columns[:count]).any()), columns)


def _find_ids(table: Table, time: list[str], kinds: dict[str, Kind], has_value: bool) -> list[str]:
    """The fewest columns of labels that tell apart the rows of one time."""
    named = _named(kinds, cells.ID_NAMES)[:1]
    figures = [column for column, kind in kinds.items() if kind in _FIGURES and column not in named]
    value = [] if has_value else _named(figures, cells.VALUE_NAMES + cells.AMOUNT_NAMES) or figures[-1:]
    labels = [column for column, kind in kinds.items() if kind in ("text", "integer", "blank")]
    labels = [column for column in labels if column not in named + value]
    if (
        named
        and named[0] != "unique_id"
        and len(table.cells[named[0]][:1000].unique()) == min(len(table), 1000)
    ):
        # Perhaps only a row's number, which times that never repeat would confirm.
        if time and len(table.distinct(time[0]).values) == len(table):
            return []
        labels, named = labels + named, []
    if not time or not labels:
        return named
    moment = (
        pd.MultiIndex.from_arrays([table.distinct(c).codes for c in time]).factorize()[0]
        if len(time) > 1
        else table.distinct(time[0]).codes
    )
    rows = np.flatnonzero(moment % (len(table) // _SAMPLED_ROWS + 1) == 0)
    if len(np.unique(moment[rows])) > 0.9 * len(rows):
        return named
    sample = pd.DataFrame({c: table.distinct(c).codes[rows] for c in table.columns if c in named + labels})
    sample[""] = moment[rows]

    def told_apart(columns: list[str]) -> int:
        return len(sample.drop_duplicates([*columns, ""]))

    ids, most = list(sample.columns[:-1]), told_apart(named + labels)
    for column in sorted(reversed(labels), key=lambda column: -sample[column].nunique()):
        fewer = [other for other in ids if other != column]
        if told_apart(fewer) > 0.9 * most:
            ids = fewer
    if (
        ids != named
        and len(sample.drop_duplicates(ids or None)) > 20 * sample[""].value_counts().max()
        and ids
    ):
        raise table.refusal(f"it is unclear which of {some_of(labels)} name a series. Set dataset.id=.")
    return ids


def _find_value(table: Table, figures: list[str]) -> str:
    named = _named(table.columns, cells.VALUE_NAMES)[:1] or _named(figures, cells.AMOUNT_NAMES)
    layout = table.layout
    taken = {table.find(name) for name in (*layout.id, *layout.known, *layout.past, *layout.static)}
    options = [column for column in named if column not in taken] or figures
    if not options:
        raise table.refusal(f"none of {some_of(table.columns, 12)} is left to forecast. Set dataset.value=.")
    if len(options) > 1:
        raise table.refusal(f"any of {some_of(options)} could be the one to forecast. Set dataset.value=.")
    return options[0]


def _find_series(table: Table, time: list[str], figures: list[str]) -> list[str]:
    """The columns of a wide table. Beside `ds`, `y` is the only series, as in Prophet; elsewhere a name."""
    only = _named(figures, cells.VALUE_NAMES if _named(time, ["ds"]) else ["target"])[:1]
    calendar = _named(figures, [*cells.CALENDAR_NAMES, "id", "index", "weekday", "dayofweek"]) if time else []
    series = only or [column for column in figures if column not in calendar]
    if not series:
        raise table.refusal(f"none of {some_of(table.columns, 12)} holds numbers to forecast.")
    return series


def _require_no_clock(table: Table, kinds: dict[str, Kind]) -> None:
    """Rows are taken as steps only if no column may be a time or a label that went unrecognised."""
    doubtful = [column for column, kind in kinds.items() if kind in ("text", "time")]
    doubtful += [
        column for column, kind in kinds.items() if kind == "integer" and 0.8 < _rising(table, column) < 1
    ]
    if doubtful and not (table.layout.columns or table.layout.value):
        raise table.refusal(
            f"found no time column. Set dataset.time= (to {doubtful[0]!r}?) and dataset.id=, or name the "
            "series with dataset.columns= if each row is one step."
        )


def _rising(table: Table, column: str) -> float:
    """The share of rows in which a column counts up by one."""
    head = pd.to_numeric(table.cells[column][:1000].to_pandas(), errors="coerce")
    return float(np.mean(np.diff(head.to_numpy(np.float64)) == 1)) if len(head) > 2 else 0.0


def _named(columns: Sequence[str] | dict[str, Kind], names: Sequence[str]) -> list[str]:
    """The columns that have these names, in the order of the names."""
    found = {plain_name(column): column for column in columns}
    return [found[name] for name in names if name in found]
