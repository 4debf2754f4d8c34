"""CSV and its relatives, plain or gzipped."""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from cfbench.data.limits import MAX_SERIES
from cfbench.data.readers.grids import HEAD_ROWS, find_header, table_of, too_many_cells
from cfbench.data.readers.layout import Layout
from cfbench.data.readers.streams import open_bytes
from cfbench.data.readers.table import Table
from cfbench.errors import InputError

_SEPARATORS = "\t;|,"  # in order of preference: commas also occur inside numbers and names
_HEAD_CHARACTERS = 1 << 20
_LONGEST_LINE = 1 << 26


def read_delimited(path: Path, layout: Layout) -> Table:
    lines = _first_lines(path, layout.encoding)
    separator = _separator(lines)
    if max((line.count(separator) for line in lines), default=0) > MAX_SERIES:
        raise InputError(f"{path} has more columns than the limit of {MAX_SERIES:,}.")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records = [(row, reader.line_num) for row in reader]
    head = [row for row, _ in records]
    header = find_header(head)
    widths = Counter(len(row) for row in head[header.start :] if row)
    width = max(widths.most_common(1)[0][0] if widths else 0, len(header.names or ()))
    if not widths:
        return table_of(str(path), header, [pa.chunked_array([], pa.string())] * width, [], layout)

    skipped = records[header.start - 1][1] if header.start else 0
    ragged: dict[int, list[str]] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged[row.number] = next(csv.reader([row.text], delimiter=separator, skipinitialspace=True), [])
        return "skip"

    names = [str(at) for at in range(width)]
    # Row numbers are known only without threads. Every block costs an array a column.
    block = min(max(1 << 22, width << 14, 4 * max(map(len, lines))), 1 << 30)
    reading = arrow_csv.ReadOptions(
        use_threads=False, block_size=block, skip_rows=skipped, column_names=names, encoding=layout.encoding
    )
    parsing = arrow_csv.ParseOptions(
        delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
    )
    as_text = arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
    )
    with open_bytes(path) as stream:
        cells = arrow_csv.read_csv(stream, reading, parsing, as_text)
    rows = range(skipped + 1, skipped + 1 + len(cells) + len(ragged))
    columns = _with_ragged(str(path), cells, ragged, rows).columns
    for column in columns:
        _require_closed_quotes(str(path), column, rows, separator, width)
    table = table_of(str(path), header, columns, rows, layout)
    table.separator = separator
    short = [number for number, row in ragged.items() if 1 < len(row) < width]
    if short:
        table.notes.append(f"Padded {len(short):,} short row(s) with empty cells, first row {short[0]}.")
    return table


def _first_lines(path: Path, encoding: str) -> list[str]:
    def head(text: IO[str]) -> Iterator[str]:
        characters = 0
        for count, line in enumerate(islice(iter(partial(text.readline, _LONGEST_LINE), ""), HEAD_ROWS)):
            yield line.removeprefix("\ufeff")
            characters += len(line)
            if count >= 5 and characters > _HEAD_CHARACTERS:
                return

    with io.TextIOWrapper(open_bytes(path), encoding) as text:
        return list(head(text))


def _separator(lines: list[str]) -> str:
    """The one that cuts the most lines into the same number of cells."""

    def agreement(separator: str) -> int:
        starts = [line for line in lines if separator in line]
        widths = Counter(len(row) for row in csv.reader(starts, delimiter=separator) if len(row) > 1)
        return max(widths.values(), default=0)

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) else ","


def _with_ragged(name: str, cells: pa.Table, ragged: dict[int, list[str]], rows: range) -> pa.Table:
    """Rows with too few cells, or with spare empty ones, put back in their places."""
    if not ragged:
        return cells
    width = cells.num_columns
    for number, row in ragged.items():
        if any(cell.strip() for cell in row[width:]):
            raise too_many_cells(name, number, width)
    padded = [[cell or None for cell in row[:width]] + [None] * (width - len(row)) for row in ragged.values()]
    extra = pa.table(
        [pa.array(column, pa.string()) for column in zip(*padded, strict=True)], cells.column_names
    )
    was_ragged = np.zeros(len(rows), bool)
    was_ragged[np.array(list(ragged)) - rows.start] = True
    order = np.where(was_ragged, len(cells) + was_ragged.cumsum(), (~was_ragged).cumsum()) - 1
    return pa.concat_tables([cells, extra]).take(order)


def _require_closed_quotes(
    name: str, cells: pa.ChunkedArray, rows: range, separator: str, width: int
) -> None:
    """A quote that is left open makes the rows below it part of one cell, and they would be lost."""
    texts = (np.frombuffer(part.buffers()[2] or b"", np.uint8) for part in cells.chunks)
    if any(text.min(initial=255) <= ord("\r") for text in texts):
        mark = f"\\x{ord(separator):02x}"
        whole_row = rf"[\r\n]([^{mark}\r\n]*{mark}){{{min(width - 1, 20)}}}"
        swallowed = pc.and_(
            pc.match_substring_regex(cells, whole_row),
            pc.match_substring_regex(cells, rf"[\r\n].*{mark} ?-?\d"),
        )
        if (position := pc.index(swallowed, True).as_py()) >= 0:
            raise InputError(
                f"{name}, row {rows[position]}: a quote is opened and not closed. Close or remove it."
            )
