"""Newer data for a run: rows laid out like its own, put on its clock and joined to what it has."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cfbench.data.limits import require_panel_fits
from cfbench.data.panel import Covariate, Panel
from cfbench.data.readers.assemble import assemble
from cfbench.data.readers.cells import ID_NAMES, called
from cfbench.data.readers.ids import series_of
from cfbench.data.readers.layout import Layout
from cfbench.data.readers.read import read_table
from cfbench.data.readers.roles import find_roles
from cfbench.data.readers.table import Table
from cfbench.data.readers.times import ticks_on
from cfbench.data.readers.transposed import made_long
from cfbench.errors import some_of

ROUNDING = 1e-6  # of a value; a file saved again may differ by that


def with_newer(panel: Panel, source: Any, layout: Layout | None = None) -> tuple[Panel, list[str]]:
    """The panel with the source's rows, and notes. Where both have a value, the source's counts."""
    newer, notes = _read(panel, source, layout or Layout())
    ids = pd.Index(sorted({*panel.ids, *newer.ids}))
    places = [torch.from_numpy(ids.get_indexer(one.ids)) for one in (panel, newer)]
    rows, both = torch.cat(places), (panel, newer)
    spans = (
        torch.cat([one.ends - one.length + one.first_observed() for one in both]),
        torch.cat([panel.ends, newer.ends]),
    )
    starts, ends = (
        rows.new_zeros(len(ids)).scatter_reduce(0, rows, ticks, extreme, include_self=False)
        for ticks, extreme in zip(spans, ("amin", "amax"), strict=True)
    )
    length = int((ends - starts).max())
    require_panel_fits(len(ids), length)
    old, new = (one.ending_at(ends[own], length) for one, own in zip(both, places, strict=True))
    revised: dict[str, int] = {}

    def joined(name: str, earlier: Tensor, later: Tensor) -> Tensor:
        values = earlier.new_full((len(ids), earlier.shape[1]), torch.nan).index_copy_(0, places[0], earlier)
        had = values[places[1]]
        revised[name] = int(((later - had).abs() > ROUNDING * had.abs()).sum())
        return values.index_copy_(0, places[1], later.where(~later.isnan(), had))

    def column(name: str, earlier: Covariate, later: Covariate | None) -> Covariate:
        if later is None:
            return replace(
                earlier,
                values=joined(name, earlier.values, torch.nan * earlier.values[:1].expand(new.series, -1)),
            )
        categories, values = _recoded(earlier, later)
        return Covariate(earlier.role, joined(name, earlier.values, values), categories)

    covariates = {name: column(name, c, new.covariates.get(name)) for name, c in old.covariates.items()}
    id_parts = {name: column(name, c, new.id_parts.get(name)) for name, c in old.id_parts.items()}
    values = joined(panel.target, old.with_gaps(), new.with_gaps())
    whole = Panel.of(list(ids), values, panel.clock, ends, covariates, panel.target, id_parts)
    return whole, [*_described(panel, newer, whole, revised), *notes]


def _read(panel: Panel, source: Any, layout: Layout) -> tuple[Panel, list[str]]:
    table = read_table(source, layout)
    if not len(table):
        raise table.refusal("there are no rows of data.")
    table = made_long(table)
    needed = [name for name, c in panel.covariates.items() if c.role != "instrument"]
    if len(panel.id_parts) > 1 and not called(table.columns, ID_NAMES):
        needed += panel.id_parts
    if missing := [name for name in needed if not table.find(name)]:
        raise table.refusal(
            f"the run was trained with {some_of(missing)}, but this has only {some_of(table.columns, 12)}."
        )
    table = replace(table, layout=_layout_like(panel, table))
    roles, clock = find_roles(table), panel.clock
    if not roles.time:
        raise table.refusal("found no time column, so its rows cannot be placed after the run's.")
    ticks = ticks_on(
        table,
        roles.time,
        clock,
        np.arange(int(panel.ends.min()) - panel.length, int(panel.ends.max()) + len(table)),
    )
    if np.isnan(ticks).any():
        raise table.error(int(np.isnan(ticks).argmax()), "the time is empty. Fill it in or remove the row.")
    ticks = ticks.astype(np.int64)
    order = np.lexsort((ticks, series := series_of(table, roles.ids).codes))
    steps = np.diff(ticks[order])[np.diff(series[order]) == 0]
    if len(np.unique(ticks)) > 2 and steps.any() and (least := steps[steps > 0].min()) > 1:
        raise table.refusal(
            f"its rows lie {least:,} or more steps apart, so it has another frequency than the run's data "
            f"({clock.described()})."
        )
    newer = assemble(table, roles, (clock, ticks))
    if roles.ids and "y" not in (newer.target, panel.target) and newer.target != table.find(panel.target):
        raise table.refusal(f"the run forecasts {panel.target!r}, but this has {newer.target!r}.")
    named = {table.find(name): name for name in (*panel.covariates, *panel.id_parts)}
    covariates, id_parts = (
        {named.get(n, n): c for n, c in own.items()} for own in (newer.covariates, newer.id_parts)
    )
    if texts := [n for n, c in covariates.items() if c.categories and not panel.covariates[n].categories]:
        raise table.refusal(f"{some_of(texts)} held numbers in the run, and holds text here.")
    unused = [f"The newer data's {some_of(roles.ignored)} is not used."] * bool(roles.ignored)
    return replace(newer, covariates=covariates, id_parts=id_parts), [*unused, *table.notes]


def _layout_like(panel: Panel, table: Table) -> Layout:
    """One new date could not show which columns are ids, so the run's are named."""
    columns = {name: c for name, c in panel.covariates.items() if table.find(name)}
    parts = list(panel.id_parts) * all(map(table.find, panel.id_parts))
    ids = parts or called(table.columns, ID_NAMES)[:1]
    has_value = table.find(panel.target) and (ids or panel.series == 1)
    roles: dict[str, Any] = {
        role: [n for n, c in columns.items() if c.role == role]
        for role in ("known", "past", "static", "instrument")
    }
    categorical = [name for name, covariate in columns.items() if covariate.categories]
    return replace(
        table.layout, id=ids, value=panel.target if has_value else None, categorical=categorical, **roles
    )


def _recoded(earlier: Covariate, later: Covariate) -> tuple[tuple[str, ...] | None, Tensor]:
    """New categories go after the earlier ones, whose codes a model may hold."""
    if earlier.categories is None or later.categories is None:
        return earlier.categories, later.values
    categories = tuple(dict.fromkeys([*earlier.categories, *later.categories]))
    codes = torch.tensor(
        [*pd.Index(categories).get_indexer(later.categories), torch.nan], dtype=torch.float64
    )
    return categories, codes[later.values.nan_to_num(-1).long()]


def _described(panel: Panel, newer: Panel, whole: Panel, revised: dict[str, int]) -> list[str]:
    added = int(whole.observed.sum() - panel.observed.sum())
    last = panel.clock.label(int(whole.ends.max()) - 1)
    notes = [f"The newer data adds {added:,} value(s), and the history ends at {last}."]
    if changed := [f"{count:,} of {name}" for name, count in revised.items() if count]:
        notes.append(f"It revises earlier values ({', '.join(changed)}), on which the model was trained.")
    rows = torch.from_numpy(pd.Index(panel.ids).get_indexer(newer.ids))
    skipped = (newer.ends - newer.length + newer.first_observed() - panel.ends[rows])[rows >= 0]
    if len(skipped) and (gap := int(skipped.min())) > 0:
        notes.append(f"It starts {gap:,} step(s) late, which count as missing.")
    return notes
