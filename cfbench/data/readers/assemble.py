"""From a table's cells, in any order, to a panel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from cfbench.data.clock import Clock
from cfbench.data.groups import id_part
from cfbench.data.limits import require_panel_fits
from cfbench.data.panel import Covariate, Panel, Role
from cfbench.data.readers.cells import kind_of
from cfbench.data.readers.clocking import read_clock
from cfbench.data.readers.ids import require_unjoined, series_of
from cfbench.data.readers.roles import Roles
from cfbench.data.readers.table import Table
from cfbench.data.readers.times import LISTING
from cfbench.data.readers.transposed import VALUE
from cfbench.errors import InputError, some_of

NO_LABEL = "(none)"  # the category of a blank


@dataclass(frozen=True)
class Grid:
    """Where a table's cells go in a matrix [series, time]."""

    positions: np.ndarray | slice  # the cells that have a place
    places: np.ndarray  # their flat indices
    shape: tuple[int, int]

    def fill(self, values: np.ndarray, clash: Callable[[int, int], InputError]) -> np.ndarray:
        """A matrix with NaN where no cell gives a value. `clash` is about two that give different ones."""
        values, places = values[self.positions], self.places
        given = ~np.isnan(values)
        if not given.all():
            values, places = values[given], places[given]
        matrix = np.full(self.shape[0] * self.shape[1], np.nan)
        matrix[places] = values
        differs = matrix[places] != values
        if differs.any():
            rivals = np.flatnonzero(places == places[differs.argmax()])
            theirs = values[rivals]
            other = int(np.argmax(theirs != theirs[0]))
            pair = np.flatnonzero(given)[rivals[[0, other]]]
            raise clash(*(pair if isinstance(self.positions, slice) else self.positions[pair]).tolist())
        return matrix.reshape(self.shape)


def assemble(table: Table, roles: Roles, timing: tuple[Clock, np.ndarray] | None = None) -> Panel:
    """`timing` is a clock and each row's tick on it. By default they are found from the rows."""
    series, ids = series_of(table, roles.ids)
    if roles.ids:
        table.series_at = lambda position: ids[series[position]]
    clock, ticks = timing or read_clock(table, roles.time, series)
    require_unjoined(table, roles.ids, roles.ignored, series, ticks)
    if not roles.ids:
        ids = ["y"] if roles.values == [VALUE] else roles.values
        require_panel_fits(len(ids), len(table))
        series, ticks = np.repeat(np.arange(len(ids), dtype=np.int32), len(table)), np.tile(ticks, len(ids))
        table.series_at = lambda position: ids[position // len(table)]
    values = table.numbers(*roles.values)

    observed = ~np.isnan(values)
    seen = slice(None) if observed.all() else np.flatnonzero(observed)
    starts, ends = np.full(len(ids), ticks.max() + 1), np.full(len(ids), ticks.min() - 1)
    np.minimum.at(starts, series[seen], ticks[seen])
    np.maximum.at(ends, series[seen], ticks[seen])
    kept = _kept(table, roles, ids, starts <= ends)
    ends = ends + 1
    if table.layout.missing == "zero" and clock.shared:
        ends[:] = ends.max()
    length = int((ends - starts)[kept].max())
    require_panel_fits(len(kept), length)

    row = np.full(len(ids), -1)
    row[kept] = np.arange(len(kept))
    places = ticks + ((row + 1) * length - ends)[series]
    inside: np.ndarray | slice = slice(None)
    if len(kept) < len(ids) or not observed.all():
        inside = np.flatnonzero((row[series] >= 0) & (ticks >= starts[series]) & (ticks < ends[series]))
    grid = Grid(inside, places[inside], (len(kept), length))
    matrix = grid.fill(values, partial(repeated, table, clock, ticks))
    _settle_gaps(table, matrix, (ends - starts)[kept], int(observed[inside].sum()))

    covariates = {}
    for column, role in roles.covariates.items():
        cells, categories = _covariate_cells(table, column, column in roles.ids, role)
        cells = cells if roles.ids else np.tile(cells, len(ids))
        if role == "static":
            positions = np.flatnonzero(row[series] >= 0)
            once = Grid(positions, row[series[positions]], (len(kept), 1))
            filled = once.fill(cells, partial(_varies, table, column))
        else:
            filled = grid.fill(cells, partial(repeated, table, clock, ticks))
        covariates[column] = _covariate(table, column, role, filled, categories)

    target = roles.values[0] if len(roles.values) == 1 and roles.values != [VALUE] else "y"
    gaps = np.isnan(matrix)
    matrix[gaps] = 0
    filled_in, present, stops = map(torch.from_numpy, (matrix, ~gaps, ends[kept]))
    id_parts = _id_parts(table, roles, series, kept)
    return Panel(
        tuple(ids[at] for at in kept), filled_in, present, stops, clock, covariates, target, id_parts
    )


def _id_parts(table: Table, roles: Roles, series: np.ndarray, kept: list[int]) -> dict[str, Covariate]:
    if not roles.ids:
        return {}
    rows = np.empty(series.max() + 1, np.int64)
    rows[series] = np.arange(len(series))
    labelled = {column: table.labels(column) for column in roles.ids}
    return {
        column: id_part(np.array([*names, ""], dtype=object)[codes[rows[kept]]])
        for column, (codes, names) in labelled.items()
    }


def repeated(table: Table, clock: Clock, ticks: np.ndarray, first: int, second: int) -> InputError:
    hourly = str(clock.step).endswith(("h", "min", "s")) and not table.layout.timezone
    return table.error(
        second,
        f"{clock.label(int(ticks[second]))} is also in {table.place(first)}, with other values. Keep one of "
        "the rows, or set dataset.id= if they belong to different series"
        + (", or dataset.timezone= if the clocks went back." if hourly else "."),
    )


def _varies(table: Table, column: str, first: int, second: int) -> InputError:
    texts = table.texts(column)
    return table.error(
        second,
        f"the static column {column!r} is {texts[second % len(table)]!r} here and "
        f"{texts[first % len(table)]!r} in {table.place(first)}. Name it as known or past if it changes.",
    )


def _kept(table: Table, roles: Roles, ids: list[str], has_values: np.ndarray) -> list[int]:
    """The series to keep, in the order of their ids."""
    chosen = set(table.layout.columns if roles.ids and table.layout.columns else ids)
    unknown = sorted(chosen.difference(ids))
    if unknown:
        raise table.refusal(
            f"there is no series {some_of(unknown)} (dataset.columns). It has {some_of(ids)}."
        )
    order = [at for at in sorted(range(len(ids)), key=ids.__getitem__) if ids[at] in chosen]
    empty = [ids[at] for at in order if not has_values[at]]
    if len(empty) == len(order):
        raise table.refusal(f"there are no values in {some_of(roles.values)}.")
    if empty:
        table.notes.append(f"Left out {len(empty):,} series with no values: {some_of(empty)}.")
    alike = pc.utf8_normalize(pa.array(ids), "NFKC")
    alike = pc.utf8_lower(pc.utf8_rtrim(alike, ".")).to_pandas().duplicated(keep=False)
    if alike.any():
        twins = sorted((ids[at] for at in np.flatnonzero(alike)), key=str.lower)
        table.notes.append(
            f"Some ids are nearly the same, and were read as different series: {some_of(twins)}."
        )
    return [at for at in order if has_values[at]]


def _settle_gaps(table: Table, matrix: np.ndarray, spans: np.ndarray, given: int) -> None:
    """Count repeated rows and gaps, and write zeros in the gaps if the user says that is what they mean."""
    missing = np.isnan(matrix)
    present = missing.size - int(np.count_nonzero(missing))
    gaps = int(spans.sum()) - present
    if given > present:
        table.notes.append(f"Counted once {given - present:,} value(s) that are repeated exactly.")
    if gaps and table.layout.missing == "zero":
        matrix[missing & (np.arange(matrix.shape[1], 0, -1) <= spans[:, None])] = 0
        table.notes.append(f"Filled {gaps:,} missing step(s) with 0.")
    elif gaps:
        table.notes.append(
            f"Masked {gaps:,} missing step(s), {gaps / spans.sum():.1%} of all. If they mean 0, set "
            "dataset.missing=zero." + f" {LISTING}" * (table.layout.freq is None and gaps > present)
        )


def _covariate_cells(
    table: Table, column: str, is_id: bool, role: Role
) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """Numbers, or codes of sorted categories. Text, ids and columns typed as categories are categorical.

    People mark an event and leave the other rows blank. So a blank label means none, as does one among ones.
    """
    layout, cells = table.layout, table.cells[column]
    listed = column in {table.find(name) for name in layout.categorical}
    typed = pa.types.is_dictionary(cells.type) and pa.types.is_integer(cells.type.value_type)
    if not (is_id or listed or typed) and table.kind(column) in ("integer", "number"):
        values = table.numbers(column)
        if (
            role != "static"
            and np.isnan(values).any()
            and (np.nanmin(values, initial=1) == 1 == np.nanmax(values, initial=0))
        ):
            table.notes.append(f"Read the blanks of {column!r} as 0, as its other values are all 1.")
            values = np.nan_to_num(values)
        return values, None
    codes, labels = table.labels(column)
    categories = sorted(
        labels, key=lambda name: (float(name) if kind_of(name) == "integer" else np.inf, name)
    )
    if role != "static" and labels and codes.min() < 0 and NO_LABEL not in labels:
        table.notes.append(f"Read the blanks of {column!r} as the category {NO_LABEL!r}.")
        categories.append(NO_LABEL)
    return coded_as(categories, labels)[codes], tuple(categories)


def coded_as(categories: Sequence[str], labels: Sequence[str]) -> np.ndarray:
    """The code of each label, and NaN for one that is no category. One more, a blank's, serves index -1."""
    codes = {category.removesuffix(".0"): code for code, category in enumerate(categories)}
    return np.array(
        [codes.get(label.removesuffix(".0") or NO_LABEL, np.nan) for label in (*labels, "")], np.float64
    )


def _covariate(
    table: Table, column: str, role: Role, values: np.ndarray, categories: tuple[str, ...] | None
) -> Covariate:
    if np.isnan(values).all():
        raise table.refusal(f"the covariate {column!r} has no values. Leave it out of dataset.{role}=.")
    if role == "instrument" and len(categories or ()) > 2:
        raise table.refusal(f"the instrument {column!r} has over two labels. Give each draw as a number.")
    return Covariate(role, torch.from_numpy(values), categories)
