"""Finding the table in a grid of text: titles, units, totals and footnotes are not data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cfbench.data.readers.cells import USUAL_NAMES, kind_of, plain_name
from cfbench.data.readers.layout import Layout
from cfbench.data.readers.table import Table, named_columns
from cfbench.errors import InputError

HEAD_ROWS = 200  # the header is looked for among these
_TELLING_COLUMNS = 30  # enough to tell a header from data, however wide the table
_TOTAL = re.compile(r"(grand |sub)?totals?\b.*|sum(me)?:?|gesamt.*|average|mean|all", re.IGNORECASE)


class Header(NamedTuple):
    names: list[str] | None  # None if the data starts without one
    start: int  # the index of the first row of data


def find_header(head: Sequence[Sequence[str]]) -> Header:
    """The header is above the first row that is shaped like the rest, and names the columns in use."""
    shapes = {at: _shape(row) for at, row in enumerate(head) if any(cell.strip() for cell in row)}
    if not shapes:
        return Header([], 0)
    later = list(shapes.values())[len(shapes) // 2 :]
    later = [shape for shape in later if len(shape.replace(" ", "")) > 1] or later
    body = "".join(_usual(column) for column in zip_longest(*later, fillvalue=" "))

    def covers(at: int) -> bool:
        return all(cell != " " or usual == " " for cell, usual in _pairs(shapes[at][1:], body[1:]))

    def is_data(at: int) -> bool:
        pairs = _pairs(shapes[at], body)
        alike = all(cell == usual or cell in " -" or usual in " -" for cell, usual in pairs)
        unnamed_index = at == min(shapes) and shapes[at][0] == " " != body[0]
        return alike and covers(at) and _has_figures(shapes[at]) and not (unnamed_index or _counts(head[at]))

    def merit(at: int) -> tuple[int, bool, bool, int]:
        names = [plain_name(cell) for cell in head[at][:_TELLING_COLUMNS] if cell.strip()]
        distinct = len(set(names)) == len(names)
        return len(USUAL_NAMES.intersection(names)), distinct, not _has_figures(shapes[at]), -at

    first_data = next((at for at in shapes if is_data(at)), len(head))
    above = [at for at in shapes if at < first_data]
    candidates = [at for at in above if covers(at)]
    if not candidates:
        # Rows that have more cells than their header are refused later.
        candidates = [at for at in above if len(shapes[at].replace(" ", "")) > 1 or at == first_data - 1]
        candidates = [at for at in candidates if not head[at][0].startswith(("#", "sep=", "```"))]
    if not candidates:
        return Header(None, first_data)
    header = max(candidates, key=merit)
    start = header + 1
    while start < first_data < len(head) and not _has_figures(shapes.get(start, "")):
        start += 1  # past a row of units
    return Header(_names(head, header, start), start)


def _names(head: Sequence[Sequence[str]], header: int, start: int) -> list[str]:
    """A header's names; for several header rows, joined with slashes as a DataFrame's levels are.

    One row is enough unless its names repeat, or a last row names only the index, as pandas writes it.
    """
    names = [cell.strip() for cell in head[header] if cell.strip()]
    rows = [row for row in head[header:start] if any(row)]
    index = rows.pop() if len(rows) > 1 and not rows[-1][-1] else []
    if len(set(names)) == len(names) and not (index and len(rows) > 1):
        return list(head[header])
    if len(rows) == 1 and header:
        rows.insert(0, head[header - 1])
    levels = pd.DataFrame(rows).replace("", None)
    levels[:-1] = levels[:-1].ffill(axis=1)  # a merged cell is saved in its first column
    joined = ["/".join(cells.dropna()) for _, cells in levels.items()]
    return [own or name for own, name in zip_longest(index, joined, fillvalue="")]


def table_of(
    name: str,
    header: Header,
    columns: list[pa.ChunkedArray],
    rows: Sequence[int] | np.ndarray,
    layout: Layout,
) -> Table:
    """From the columns of text below a header, without the rows that are not data."""
    notes = []
    names = header.names
    if names is None:
        names = [str(at) for at in range(len(columns))]
        notes.append("Found no header, so the columns are numbered from 0.")
    for extra in columns[len(names) :]:
        filled = np.flatnonzero(~_blank(extra))
        if len(filled):
            raise too_many_cells(name, rows[int(filled[0])], len(names))
    table = Table(name, named_columns(name, names, columns), rows, layout, notes)
    if not table.cells:
        return table
    dropped = _empty_rows(table)
    footer = _footer(table, dropped)
    if footer:
        notes.append(f"Ignored the totals or notes from row {rows[footer[-1]]} on.")
        dropped[footer] = True
    if dropped.any():
        keep = pa.array(~dropped)
        table.cells = {column: cells.filter(keep) for column, cells in table.cells.items()}
        table.rows = np.asarray(rows)[~dropped]
    return table


def too_many_cells(name: str, row: int, width: int) -> InputError:
    return InputError(
        f"{name}, row {row}: there are more cells than the header's {width}. Name every column, and put "
        "quotes around values that hold the separator."
    )


def _empty_rows(table: Table) -> np.ndarray:
    """Also the header again, as where files were joined."""
    suspects = np.empty(0, np.int64)
    for at, (column, cells) in enumerate(table.cells.items()):
        cells = cells.take(suspects) if at else cells
        hollow = _blank(cells) | pc.equal(cells, column).fill_null(False).to_numpy() & (
            kind_of(column) == "text"
        )
        suspects = suspects[hollow] if at else np.flatnonzero(hollow)
        if not len(suspects):
            break
    empty = np.zeros(len(table), bool)
    empty[suspects] = True
    return empty


def _footer(table: Table, empty: np.ndarray) -> list[int]:
    """The last rows, from the bottom up, that hold a total or a lone remark in place of a time."""
    columns = list(table.cells.values())[:_TELLING_COLUMNS]
    filled = np.flatnonzero(~empty)

    def cells_at(position: int) -> list[str]:
        return [(cells[position].as_py() or "").strip() for cells in columns]

    footer = []
    for position in filled[:0:-1][:HEAD_ROWS].tolist():
        row, first = cells_at(position), _shape(cells_at(int(filled[0])))
        shape = _shape(row)
        pairs = _pairs(shape, first)
        remark = shape.strip() == "t" and (len(columns) > 1 or row[0].startswith("```"))
        total = any(map(_TOTAL.fullmatch, row)) and any(
            (usual == "d" and cell != "d") or (usual == "n" and cell == "t") for cell, usual in pairs
        )
        # With step numbers, the empty cell is the one between the word and the sum.
        total |= bool(_TOTAL.fullmatch(row[0]) and re.fullmatch("t +n+", shape) and (" ", " ") not in pairs)
        if not (remark or total):
            break
        footer.append(position)
    return footer


def _blank(cells: pa.ChunkedArray) -> np.ndarray:
    return pc.ascii_is_space(cells).fill_null(True).to_numpy()


def _shape(row: Sequence[str]) -> str:
    """A letter a cell: n for a number, d for a date or time, t for text, - for missing, a space for empty."""
    letters = {"blank": "-", "integer": "n", "number": "n", "date": "d", "time": "d", "text": "t"}
    return "".join(letters[kind_of(cell)] if cell.strip() else " " for cell in row[:_TELLING_COLUMNS])


def _usual(letters: Sequence[str]) -> str:
    """A column's letter. Labels often look like numbers, so one that holds both can hold anything."""
    counts = Counter(letters)
    return "-" if counts["t"] and counts["n"] else counts.most_common(1)[0][0]


def _pairs(shape: str, other: str) -> list[tuple[str, str]]:
    return list(zip_longest(shape, other, fillvalue=" "))


def _has_figures(shape: str) -> bool:
    return "n" in shape or "d" in shape


def _counts(row: Sequence[str]) -> bool:
    """Whether a row ends in numbered columns: 0, 1, 2 or 2019, 2020, 2021."""
    shape = _shape(row)
    numbered = [int(cell) for cell in row[:_TELLING_COLUMNS] if cell.isdecimal()]
    from_zero = numbered[:1] == [0] and "t" not in shape
    if len(numbered) < shape.count("n") + shape.count("d") or not (from_zero or len(numbered) >= 3):
        return False
    return numbered == list(range(numbered[0], numbered[0] + len(numbered)))
