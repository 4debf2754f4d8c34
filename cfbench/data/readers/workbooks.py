"""Excel and OpenDocument workbooks."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Any

import pyarrow as pa

from cfbench.data.readers.grids import HEAD_ROWS, find_header, table_of
from cfbench.data.readers.layout import Layout
from cfbench.data.readers.streams import require_size_fits
from cfbench.data.readers.table import Table, as_text
from cfbench.errors import InputError, some_of


def read_workbook(path: Path, layout: Layout) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            require_size_fits(path, sum(part.file_size for part in archive.infolist()))
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [
                sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible
            ]
            if layout.sheet is not None:
                if layout.sheet not in book.sheet_names:
                    raise InputError(f"{path} has no sheet {layout.sheet!r}. It has {some_of(names, 12)}.")
                names = [layout.sheet]
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in names
            }
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}.") from error
    tables = [name for name in names if _holds_figures(sheets[name])] or names[:1]
    if len(tables) > 1:
        raise InputError(f"{path} has data on the sheets {some_of(tables)}. Choose one with dataset.sheet=.")
    grid = [[as_text(cell) for cell in row] for row in sheets[tables[0]]]
    header = find_header(grid[:HEAD_ROWS])
    body = grid[header.start :]
    width = len(grid[0]) if grid else 0
    columns = [pa.chunked_array([[row[at] or None for row in body]], pa.string()) for at in range(width)]
    table = table_of(str(path), header, columns, range(header.start + 1, len(grid) + 1), layout)
    if len(names) > 1:
        table.notes.append(f"Read the sheet {tables[0]!r}.")
    return table


def _holds_figures(rows: list[list[Any]]) -> bool:
    """Whether a sheet is more than a cover or a page of notes."""
    return sum(any(as_text(cell)[:1].isdigit() for cell in row) for row in rows[:HEAD_ROWS]) >= 3
