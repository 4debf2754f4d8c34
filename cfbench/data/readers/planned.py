"""The planned future values of known covariates, from a table laid out like the data."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cfbench.data.panel import Covariate, Panel
from cfbench.data.readers.assemble import Grid, coded_as, repeated
from cfbench.data.readers.cells import ID_NAMES, called
from cfbench.data.readers.ids import series_of
from cfbench.data.readers.layout import Layout
from cfbench.data.readers.read import read_table
from cfbench.data.readers.roles import find_time
from cfbench.data.readers.table import Table
from cfbench.data.readers.times import ticks_on
from cfbench.errors import InputError, some_of

_MOST_ID_COLUMNS = 4


def read_planned(
    source: Any, panel: Panel, horizon: int, layout: Layout | None = None
) -> tuple[dict[str, Tensor], list[str]]:
    """Each known covariate [series, horizon] over the steps after the panel's last, and notes.

    A table without ids gives one plan to every series. Rows for other times or series are ignored.
    """
    known = {name: covariate for name, covariate in panel.covariates.items() if covariate.role == "known"}
    if not known:
        raise InputError("There are no known covariates to plan values for. Train with dataset.known=[...].")
    table = read_table(source, layout and replace(layout, sheet=None))
    if not len(table):
        raise table.refusal("there are no rows of planned values.")
    columns = {name: table.require(name, "a known covariate") for name in known}
    kinds = table.kinds_besides(columns.values())
    time = find_time(table, kinds)
    if not time:
        raise table.refusal("found no time column. Lay the planned values out like the data.")
    ends = panel.ends.numpy()
    ticks = ticks_on(table, time, panel.clock, np.unique(np.unique(ends)[:, None] + np.arange(horizon)))

    id_columns = _id_columns(table, [column for column in kinds if column not in time], panel)
    if id_columns:
        codes, ids = series_of(table, id_columns)
        table.series_at = lambda position: ids[codes[position]]
        rows = pd.Index(panel.ids).get_indexer(ids)[codes]
        strangers = sorted(set(ids).difference(panel.ids))
        if strangers:
            table.notes.append(
                f"Ignored the plans for {len(strangers):,} other series: {some_of(strangers)}."
            )
        plans, plan_of = ends, np.arange(panel.series)
    else:
        # Series that end together share a row.
        plans, plan_of = np.unique(ends, return_inverse=True)
        rows, ticks = np.repeat(np.arange(len(plans)), len(table)), np.tile(ticks, len(plans))
        table.notes += ["The planned values have no ids, so they apply to every series."] * (panel.series > 1)
    steps = ticks - plans[rows]
    inside = np.flatnonzero((rows >= 0) & (steps >= 0) & (steps < horizon))
    grid = Grid(inside, rows[inside] * horizon + steps[inside].astype(np.int64), (len(plans), horizon))

    planned = {}
    for name, covariate in known.items():
        cells = _cells(table, columns[name], covariate, inside % len(table))
        cells = np.tile(cells, len(ticks) // len(table))
        values = grid.fill(cells, partial(repeated, table, panel.clock, ticks))[plan_of]
        absent = np.argwhere(np.isnan(values))
        if len(absent):
            row, step = absent[0]
            first, gap, last = (panel.clock.label(ends[row] + at) for at in (0, step, horizon - 1))
            raise table.refusal(
                f"series {panel.ids[row]!r} has no planned {name!r} for {gap} ({len(absent):,} missing in "
                f"all). Give every step of its horizon, from {first} to {last}."
            )
        planned[name] = torch.from_numpy(values)
    return planned, table.notes


def _id_columns(table: Table, columns: list[str], panel: Panel) -> list[str]:
    """The columns whose labels, joined, name the most of the panel's series."""
    if any(map(table.find, table.layout.id)):
        return [table.require(name, "dataset.id") for name in table.layout.id]
    ids = set(panel.ids)
    parts = {part for name in ids for part in name.split("/")}
    labels = {column: table.labels(column) for column in columns if table.kind(column) != "number"}
    likely = {
        column: table.texts(column)[:1000]
        for column, (_, names) in labels.items()
        if not parts.isdisjoint(names) or not ids.isdisjoint(names)
    }

    def named(order: tuple[str, ...]) -> int:
        return len(ids.intersection(map("/".join, zip(*(likely[column] for column in order), strict=True))))

    sizes = range(1, min(panel.ids[0].count("/") + 1, _MOST_ID_COLUMNS) + 1)
    best = max((order for size in sizes for order in permutations(likely, size)), key=named, default=None)
    if best and named(best):
        return list(best)
    changing = [name for name, covariate in panel.covariates.items() if covariate.role != "static"]
    accounted = {"", *map(table.find, [panel.target, *changing])} | ids
    stray = [column for column in labels if column not in accounted and labels[column].values]
    if stray and (panel.series > 1 or called(stray, ID_NAMES)):
        raise table.refusal(
            f"{some_of(stray)} name none of the data's series, such as {panel.ids[0]!r}. Give the "
            "ids as in the data, or remove them to plan the same for every series."
        )
    return []


def _cells(table: Table, column: str, covariate: Covariate, used: np.ndarray) -> np.ndarray:
    if (categories := covariate.categories) is None:
        numbers = table.numbers(column)
        return np.nan_to_num(numbers) if covariate.is_flag() and not (numbers == 0).any() else numbers
    codes, labels = table.labels(column)
    cells = coded_as(categories, labels)[codes]
    unseen = used[np.isnan(cells[used]) & (codes[used] >= 0)]
    if len(unseen):
        raise table.error(
            int(unseen[0]),
            f"{labels[codes[unseen[0]]]!r} is not a category of {column!r} in the data, so no model knows "
            f"its effect. Use one of {some_of(categories, 12)}.",
        )
    return cells
