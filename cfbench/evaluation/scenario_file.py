"""A scenario: rows of `unique_id,column,start,end,op,value`, resolved to the cells of a panel."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import torch
from torch import Tensor

from cfbench.data.groups import series_labels
from cfbench.data.limits import MAX_FORECAST_CELLS
from cfbench.data.panel import Panel
from cfbench.data.readers import Layout, Table, read_table
from cfbench.data.readers.assemble import coded_as
from cfbench.data.readers.cells import plain_name
from cfbench.data.readers.times import ticks_on
from cfbench.errors import require_count, some_of
from cfbench.evaluation.interventions.affine import AffineChange
from cfbench.evaluation.interventions.scenario import Scenario
from cfbench.evaluation.scenario_series import ChosenSeries, chosen_series, suggestion

HEADER = ("unique_id", "column", "start", "end", "op", "value")
SIGNS = {"set": "=", "add": "+", "multiply": "×"}
ROWS_DESCRIBED = 5


def read_scenario(
    source: Any, panel: Panel, horizon: int, layout: Layout | None = None, current: Tensor | None = None
) -> Scenario:
    """From a file, a DataFrame or a list of rows as dicts. Rows act in order, each on what the last left.

    Every series, and a group, mean those of them that are `current` [series].
    """
    rows = pd.DataFrame(source, dtype=object) if isinstance(source, list | tuple) else source
    table = _with_full_header(read_table(rows, layout and replace(layout, decimal=None)), panel)
    ids, columns = _addresses(table, panel)
    ops, values = _operations(table, panel, columns)
    every = np.ones(panel.series, bool) if current is None else current.numpy()
    chosen = chosen_series(table, panel, ids, every)
    included = every | np.isin(np.arange(panel.series), chosen.series)
    row, cell_series, step = _cells(table, panel, horizon, chosen, columns)
    scale = np.select([ops == "set", ops == "multiply"], [0.0, values], 1.0)
    offset = np.where(ops == "multiply", 0.0, values)
    changes = []
    for column in pd.unique(columns):
        own = (columns == column)[row]
        changes.append(
            _composed(column or None, cell_series[own], step[own], scale[row[own]], offset[row[own]])
        )
    ticks = panel.ends.numpy()[cell_series] + step
    notes = [
        _described(panel, chosen.names[at], columns[at], ops[at], values[at], ticks[row == at])
        for at in range(min(len(table), ROWS_DESCRIBED))
    ]
    notes += [f"and {len(table) - ROWS_DESCRIBED:,} more rows"] * (len(table) > ROWS_DESCRIBED)
    return Scenario(
        tuple(changes), torch.from_numpy(included), (f"Scenario: {'; '.join(notes)}.", *table.notes)
    )


def _with_full_header(table: Table, panel: Panel) -> Table:
    """Columns that would be empty may be left out, unless another one could be a misspelling of them."""
    found = {name: table.find(name) for name in HEADER}
    absent = [name for name, column in found.items() if column is None]
    found |= {
        name: column for name in series_labels(panel) if name not in HEADER and (column := table.find(name))
    }
    if absent and ({"op", "value"} & set(absent) or set(table.columns) - set(found.values())):
        raise table.refusal(
            f"a scenario's header is {','.join(HEADER)}, but this has {some_of(table.columns, 12)}."
        )
    if not len(table):
        raise table.refusal("the scenario has no rows.")
    empty = pc.if_else(False, table.cells[table.columns[0]], None)
    cells = {name: empty if column is None else table.cells[column] for name, column in found.items()}
    return replace(table, cells=cells)


def _addresses(table: Table, panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    """Each row's id, and its covariate or "" for the target. A series may also be named as a column."""
    ids, columns = table.texts("unique_id"), table.texts("column")
    inputs = {"": "", "y": "", panel.target: "", **{name: name for name in panel.covariates}}
    alike = {plain_name(name): column for name, column in inputs.items()}
    known_ids = set(panel.ids)
    for name, rows in pd.Series(columns).groupby(columns, sort=False).indices.items():
        if name not in inputs and name in known_ids:
            if (others := rows[(ids[rows] != "") & (ids[rows] != name)]).size:
                raise table.error(
                    others[0], f"{ids[others[0]]!r} and {name!r} are two series. Name one a row."
                )
            ids[rows], columns[rows] = name, ""
            continue
        column = inputs.get(name, alike.get(plain_name(name)))
        if column is None:
            known = [panel.target, *panel.covariates]
            raise table.error(
                rows[0],
                f"there is no column {name!r}.{suggestion(name, [*known, *panel.ids])} "
                f"The run has the columns {some_of(known, 12)} and the series {some_of(panel.ids)}.",
            )
        if column and panel.covariates[column].role == "static":
            raise table.error(
                rows[0], f"{column!r} is static: it says what a series is, and cannot be changed."
            )
        columns[rows] = column
    return ids, columns


def _operations(table: Table, panel: Panel, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's op and value; a category becomes its code."""
    ops, texts = pd.Series(table.texts("op")).str.lower().to_numpy(), pd.Series(table.texts("value"))

    def refuse(rows: Any, problem: str) -> None:
        if rows.any():
            at = int(np.argmax(rows))
            raise table.error(at, problem.replace("<op>", repr(ops[at])).replace("<value>", repr(texts[at])))

    refuse(~np.isin(ops, list(SIGNS)), "op must be set, add or multiply, not <op>.")
    relative = texts.str.contains("%") & ((ops == "add") | (ops == "multiply") & texts.str.match("[-+−]"))
    refuse(
        relative, "<op> with <value> reads two ways. For 10% less, multiply by 0.9; to add, give a number."
    )
    labelled = {name: c.categories for name, c in panel.covariates.items() if c.categories is not None}
    numeric = ~np.isin(columns, list(labelled))
    values = replace(table, cells={"value": pc.if_else(numeric, table.cells["value"], None)}).numbers("value")
    for name, categories in labelled.items():
        own = columns == name
        refuse(own & (ops != "set"), f"{name!r} is categorical, so it can only be set.")
        values = np.where(own, coded_as(categories, list(texts))[:-1], values)
        refuse(own & np.isnan(values), f"{name!r} has no category <value>, only {some_of(categories, 12)}.")
    refuse(np.isnan(values), "the value is empty.")
    return ops, values


def _cells(
    table: Table, panel: Panel, horizon: int, chosen: ChosenSeries, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, series and step of every cell that a row covers, in the order of the rows."""
    ends, clock = panel.ends.numpy(), panel.clock
    near = np.unique(np.unique(ends)[:, None] + np.arange(-horizon, horizon))
    (start, start_until), (end_from, end) = (
        ticks_on(table, [name], clock, near, periods=True) for name in ("start", "end")
    )
    if (backwards := np.flatnonzero(end < start)).size:
        raise table.error(int(backwards[0]), "its end is before its start.")
    past_only = np.isin(columns, [name for name, c in panel.covariates.items() if c.role == "past"])

    (row, within), which = _runs(chosen.counts), chosen.series  # [pairs of a row and a series]
    earliest = (ends - panel.length + panel.first_observed().numpy())[which]
    latest = ends[which] + np.where(past_only[row], 0, horizon) - 1
    first = np.maximum(np.where(np.isnan(start[row]), ends[which], start[row]), earliest)
    counts = (np.fmin(end[row], latest) - first + 1).clip(min=0).astype(np.int64)

    pairs = np.flatnonzero(within == 0)
    opens, closes = np.minimum.reduceat(earliest, pairs), np.maximum.reduceat(latest, pairs)
    too_late = np.fmax(start, end_from) > closes  # a period may reach past either end
    if (
        wrong := np.flatnonzero((start_until < opens) | too_late | (np.add.reduceat(counts, pairs) == 0))
    ).size:
        at = int(wrong[0])
        opening, closing = clock.label(opens[at]), clock.label(closes[at])
        given = " to ".join("(empty)" if np.isnan(t) else clock.label(int(t)) for t in (start[at], end[at]))
        reach = f"the data starts at {opening}, and the forecast ends at {closing}"
        if past_only[at]:
            reach = f"{columns[at]!r} is seen only in the past, from {opening} to {closing}"
        elif too_late[at]:
            reach += f"; horizon={horizon + int(np.fmax(start[at], end[at]) - closes[at])} would reach it"
        elif np.isnan(start[at]):
            reach = "an empty start is the first step ahead"
        raise table.error(at, f"{given} is out of range: {reach}.")
    pair, later = _runs(counts)
    return row[pair], which[pair], (first - ends[which]).astype(np.int64)[pair] + later


def _runs(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each index repeated by its count, and 0, 1, 2... within each run."""
    require_count("The number of cells in the scenario", int(counts.sum()), most=MAX_FORECAST_CELLS)
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) - (counts.cumsum() - counts)[index]


def _composed(
    column: str | None, series: np.ndarray, step: np.ndarray, scales: np.ndarray, offsets: np.ndarray
) -> AffineChange:
    """Cells that several rows cover get those rows' maps one after another. Unchanged cells are dropped."""
    keys = series * (np.ptp(step) + 1) + step
    _, first, cell = np.unique(keys, return_index=True, return_inverse=True)
    scale, offset = np.ones(len(first)), np.zeros(len(first))
    turns = pd.Series(cell).groupby(cell).cumcount()
    for turn in turns.groupby(turns).indices.values():
        scale[cell[turn]] *= scales[turn]
        offset[cell[turn]] = offset[cell[turn]] * scales[turn] + offsets[turn]
    kept = (scale != 1) | (offset != 0)
    return AffineChange(
        column, *(torch.from_numpy(x[kept]) for x in (series[first], step[first], scale, offset))
    )


def _described(panel: Panel, who: str, column: str, op: str, value: float, ticks: np.ndarray) -> str:
    categories = panel.covariates[column].categories if column else None
    shown = categories[int(value)] if categories else f"{value:g}"
    first, last = panel.clock.label(ticks.min()), panel.clock.label(ticks.max())
    when = f"at {first}" if first == last else f"from {first} to {last}"
    return f"{f'{column} of {who}' if column else who} {SIGNS[op]} {shown} {when}"
