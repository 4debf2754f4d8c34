"""Which column of a table is which: ids, time, values and covariates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfbench.data.panel import Role
from cfbench.data.readers import cells
from cfbench.data.readers.cells import FIGURES, Kind, called, plain_name
from cfbench.data.readers.ids import find_ids
from cfbench.data.readers.table import Table
from cfbench.errors import some_of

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
    roles: tuple[Role, ...] = ("known", "past", "static", "instrument")
    for role in roles:
        for name in getattr(layout, role):
            column = table.require(name, f"dataset.{role}")
            if covariates.setdefault(column, role) != role:
                raise table.refusal(f"{column!r} cannot be both {covariates[column]} and {role}. Choose one.")
    for name in layout.categorical:
        if table.require(name, "dataset.categorical") not in covariates:
            raise table.refusal(f"{name!r} is categorical, so name it as known, past or static too.")
    ids = [table.require(name, "dataset.id") for name in layout.id]
    values = [table.require(layout.value, "dataset.value")] if layout.value else []
    if values and values[0] in covariates:
        raise table.refusal(f"{values[0]!r} is the column to forecast, so it cannot be a covariate too.")

    changing = [column for column, role in covariates.items() if role != "static"]
    kinds = table.kinds_besides([*ids, *values, *changing])
    time = find_time(table, {column: kind for column, kind in kinds.items() if column not in covariates})
    kinds = {column: kind for column, kind in kinds.items() if column not in time and column}
    if not ids:
        ids = find_ids(table, time, kinds, has_value=bool(values))
    free = {column: kind for column, kind in kinds.items() if column not in {*ids, *covariates}}
    if set(time) & {*ids, *values}:
        raise table.refusal(
            f"{some_of(time)} cannot be the time and also an id or the value. Set dataset.time=."
        )
    if not time and (ids or not layout.columns):
        _require_no_clock(table, free, long=bool(ids))
    figures = [column for column, kind in free.items() if kind in FIGURES and plain_name(column) != "id"]
    if ids:
        values = values or [_find_value(table, list(free), figures)]
    elif not values:
        values = [table.require(name, "dataset.columns") for name in layout.columns]
        values = values or _find_series(table, time, figures)
    used = {*ids, *time, *values, *covariates, ""}
    unasked = [] if layout.columns and not ids else [column for column in table.columns if column not in used]
    return Roles(ids, time, values, covariates, unasked)


def find_time(table: Table, kinds: dict[str, Kind]) -> list[str]:
    if table.layout.time:
        return [table.require(name, "dataset.time") for name in table.layout.time]
    dated = [column for column, kind in kinds.items() if kind == "date"]
    if len(dated) > 1:
        named = called(dated, cells.DATE_NAMES)[:1]
        if not named:
            raise table.refusal(f"{some_of(dated)} all hold dates. Choose one with dataset.time=.")
        dated = named
    if dated:
        hours = [column for column, kind in kinds.items() if kind == "time"] or called(kinds, ["hour"])
        return dated + hours if len(hours) == 1 and _holds_repeated_days(table, dated[0]) else dated
    filled = [column for column, kind in kinds.items() if kind != "blank"]
    counting = [column for column in filled if kinds[column] in FIGURES]
    named = called(filled, cells.DATE_NAMES) or called(counting, cells.STEP_NAMES)
    for names in _DATE_PARTS:
        if not named and len(columns := called(filled, names)) == len(names):
            return columns
    years = [column for column in filled if table.holds_years(column)]
    parts = [column for column in filled if column not in years and table.divides_a_year(column)]
    if years and len(parts) == 1 and set(named) <= set(parts):
        return [(called(years, ["year"]) or years)[0], *parts]
    named = named[:1] or called(counting, cells.CALENDAR_NAMES)
    if len(named) > 1:
        raise table.refusal(f"any of {some_of(named)} could be the time. Choose with dataset.time=.")
    first = [column for column in counting if column][:1]
    if not named and first and len(counting) > 1 and _rising(table, first[0]) == 1:
        return first
    labels = [column for column, kind in kinds.items() if kind == "text" and table.labels_rows(column)]
    index_only = kinds.get("") in FIGURES and not labels and not called(kinds, cells.ID_NAMES)
    return named or ([""] if index_only else [])


def _find_value(table: Table, free: list[str], figures: list[str]) -> str:
    options = called(free, cells.VALUE_NAMES)[:1] or called(figures, cells.AMOUNT_NAMES) or figures
    if not options:
        raise table.refusal(f"none of {some_of(table.columns, 12)} is left to forecast. Set dataset.value=.")
    if len(options) > 1:
        raise table.refusal(f"any of {some_of(options)} could be the one to forecast. Set dataset.value=.")
    return options[0]


def _find_series(table: Table, time: list[str], figures: list[str]) -> list[str]:
    """The columns of a wide table. Beside `ds`, `y` is the only series, as in Prophet; elsewhere a name."""
    only = called(figures, cells.VALUE_NAMES if called(time, ["ds"]) else ["target"])[:1]
    calendar = called(figures, [*cells.CALENDAR_NAMES, "index", "weekday", "dayofweek"]) if time else []
    series = only or [column for column in figures if column not in calendar]
    if not series:
        raise table.refusal(
            f"none of {some_of(table.columns, 12)} holds numbers to forecast. Set dataset.value=."
        )
    return series


def _require_no_clock(table: Table, kinds: dict[str, Kind], long: bool) -> None:
    """Rows are taken as steps only if no column may be a time or a label that went unrecognised."""

    def doubtful(column: str) -> bool:
        if kinds[column] != "integer":
            return kinds[column] in ("text", "time") and table.labels_rows(column)
        is_value = called([column], cells.VALUE_NAMES + cells.AMOUNT_NAMES)
        rising = _rising(table, column)
        return not is_value if long else 0.8 < rising < 1 or (rising < 1 and table.holds_years(column))

    if suspect := next(filter(doubtful, kinds), None):
        otherwise = "" if long else ", or name the series with dataset.columns= if each row is one step"
        raise table.refusal(
            f"found no time column, and {suspect!r} may be a time or an id. "
            f"Set dataset.time= and dataset.id={otherwise}."
        )


def _holds_repeated_days(table: Table, column: str) -> bool:
    """Only dates without a time of day are completed by another column."""
    days = table.labels(column).values
    return len(days) < len(table) and not any(":" in day.removesuffix(" 00:00:00") for day in days)


def _rising(table: Table, column: str) -> float:
    """The share of rows in which a column counts up by one."""
    head = pd.to_numeric(table.cells[column][:1000].to_pandas(), errors="coerce")
    return float(np.mean(np.diff(head.to_numpy(np.float64)) == 1)) if len(head) > 2 else 0.0
