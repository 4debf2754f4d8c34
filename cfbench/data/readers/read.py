"""The one way in for data: any file, DataFrame or GluonTS dataset."""

from __future__ import annotations

import csv
import os
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from cfbench.data.panel import Panel
from cfbench.data.readers.assemble import assemble
from cfbench.data.readers.delimited import read_delimited
from cfbench.data.readers.entries import read_entries, read_json_lines, read_tsf
from cfbench.data.readers.frames import read_frame
from cfbench.data.readers.layout import Layout
from cfbench.data.readers.parquet import read_arrow, read_feather, read_parquet, read_partitions
from cfbench.data.readers.roles import Roles, find_roles
from cfbench.data.readers.streams import format_of, require_text_fits
from cfbench.data.readers.table import Table
from cfbench.data.readers.transposed import made_long
from cfbench.data.readers.workbooks import read_workbook
from cfbench.errors import InputError, some_of

_READERS: dict[str, Callable[[Path, Layout], Table]] = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ""], read_delimited),
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".arrow", ".feather"], read_feather),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_workbook),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], read_json_lines),
    ".tsf": read_tsf,
}


def read_panel(source: Any, layout: Layout | None = None) -> tuple[Panel, list[str]]:
    """A panel from a path, a DataFrame, a Series or a GluonTS dataset, and notes on how it was read."""
    table = read_table(source, layout)
    if not len(table):
        raise table.refusal("there are no rows of data.")
    table = made_long(table)
    roles = find_roles(table)
    panel = assemble(table, roles)
    return panel, [*_found(table, roles, panel), *table.notes]


def read_table(source: Any, layout: Layout | None = None) -> Table:
    """The cells of any source, under their header, with nothing interpreted yet."""
    layout = layout or Layout()
    if isinstance(source, str | os.PathLike):
        return _read_file(Path(source).expanduser(), layout)
    if isinstance(source, pd.DataFrame | pd.Series):
        return read_frame(f"The {type(source).__name__}", source, layout)
    if hasattr(source, "__arrow_c_stream__"):  # polars, pyarrow, DuckDB and others
        return read_arrow(f"The {type(source).__name__}", pa.table(source), layout)
    if isinstance(source, Iterable) and not isinstance(source, Mapping) and not hasattr(source, "shape"):
        return read_entries("The dataset", source, layout)
    raise InputError(
        f"Data must be a path, a DataFrame, a Series or a GluonTS dataset, not {type(source).__name__}."
    )


def _read_file(path: Path, layout: Layout) -> Table:
    partitioned = path.is_dir() and any(path.glob("*=*/**/*.parquet"))
    if not (path.is_file() or partitioned):
        problem = "is a folder. Name a file in it" if path.is_dir() else "does not exist. Check the path"
        raise InputError(f"{path.absolute()} {problem}.")
    reader = read_partitions if partitioned else _READERS.get(format_of(path))
    if reader is None:
        raise InputError(f"{path} is not in a format that cfbench reads: {' '.join(filter(None, _READERS))}.")
    try:
        require_text_fits(path)
        return reader(path, layout)
    except (UnicodeError, pa.ArrowException, csv.Error, OSError, EOFError, zlib.error) as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise InputError(
                f"{path} is not {layout.encoding} text. Save it as UTF-8, or name its encoding, as in "
                "dataset.encoding=cp1252 or dataset.encoding=utf-16."
            ) from error
        raise InputError(f"{path} cannot be read: {str(error).splitlines()[0][:200]}") from error


def _found(table: Table, roles: Roles, panel: Panel) -> list[str]:
    clock = panel.clock
    first, last = int((panel.ends - panel.length + panel.first_observed()).min()), int(panel.ends.max()) - 1
    time = " + ".join(repr(column) if column else "in the index" for column in roles.time)
    series = f"id {' + '.join(map(repr, roles.ids))}, value {roles.values[0]!r}"
    parts = [f"time {time}" if time else "no time, so each row is a step"]
    parts += [series if roles.ids else f"series {some_of(roles.values)}"]
    for role in ("known", "past", "static", "instrument"):
        names = [
            repr(name) + (f" ({len(c.categories):,} categories)" if c.categories else "")
            for name, c in panel.covariates.items()
            if c.role == role
        ]
        parts += [f"{role} {', '.join(names)}"] if names else []
    parts += [f"not used: {some_of(roles.ignored)}"] if roles.ignored else []
    return [
        f"Columns: {'; '.join(parts)}.",
        f"{panel.series:,} series from {clock.label(first)} to {clock.label(last)}, "
        f"{clock.described()}, season {clock.season}.",
    ]
