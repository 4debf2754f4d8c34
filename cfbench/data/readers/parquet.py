"""Parquet and Arrow files, and Arrow tables: a table, or GluonTS's entries."""

from __future__ import annotations

from pathlib import Path

import pyarrow as pa

from cfbench.data.limits import MAX_CELLS
from cfbench.data.readers.entries import read_entries
from cfbench.data.readers.frames import read_frame
from cfbench.data.readers.layout import Layout
from cfbench.data.readers.table import Table, named_columns
from cfbench.errors import InputError


def read_parquet(path: Path, layout: Layout) -> Table:
    from pyarrow import parquet

    with path.open("rb") as file:
        metadata = parquet.read_metadata(file)
        _require_cells_fit(path, metadata.num_rows * metadata.num_columns)
        schema = metadata.schema.to_arrow_schema()
        texts = [column.name for column in schema if column.type in (pa.string(), pa.large_string())]
        cells = parquet.ParquetFile(file, read_dictionary=texts).read()
    return read_arrow(str(path), cells, layout, path.parent)


def read_partitions(path: Path, layout: Layout) -> Table:
    """A folder of Parquet files under names such as unique_id=007, as Spark and neuralforecast keep them."""
    from pyarrow import dataset

    keys = [part.partition("=")[0] for part in next(path.rglob("*.parquet")).parent.relative_to(path).parts]
    as_text = dataset.partitioning(pa.schema([(key, pa.string()) for key in keys]), flavor="hive")
    files = dataset.dataset(path, partitioning=as_text)
    _require_cells_fit(path, files.count_rows() * len(files.schema))
    return read_arrow(str(path), files.to_table(), layout)


def read_feather(path: Path, layout: Layout) -> Table:
    from gluonts.dataset.arrow import ArrowFile, File

    opener = pa.ipc.open_file if isinstance(File.infer(path), ArrowFile) else pa.ipc.open_stream
    return read_arrow(str(path), opener(path).read_all(), layout, path.parent)


def read_arrow(name: str, cells: pa.Table, layout: Layout, folder: Path | None = None) -> Table:
    schema = cells.schema
    if "target" in schema.names and pa.types.is_nested(schema.field("target").type):
        from gluonts.dataset.arrow.dec import ArrowDecoder

        return read_entries(name, ArrowDecoder.from_schema(schema).decode_batch(cells), layout, folder)
    saved_by_pandas = cells.schema.pandas_metadata or {}
    index = [level for level in saved_by_pandas.get("index_columns", []) if not _is_default_index(level)]
    periods = any(column["numpy_type"].startswith("period") for column in saved_by_pandas.get("columns", []))
    if index or periods:
        table = read_frame(name, cells.to_pandas(), layout)
        table.rows = range(1, len(cells) + 1)
        return table
    flat = cells.select([at for at, column in enumerate(schema) if not pa.types.is_nested(column.type)])
    columns = named_columns(name, flat.column_names, list(map(_plain, flat.columns)))
    return Table(name, columns, range(1, len(cells) + 1), layout)


def _require_cells_fit(path: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{path} has more cells than the limit of {MAX_CELLS:,}. Keep fewer of them.")


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow's kernels take neither views nor extension types, such as UUID and JSON."""
    if isinstance(cells.type, pa.BaseExtensionType):
        return pa.chunked_array(
            [[None if cell is None else str(cell) for cell in cells.to_pylist()]], pa.string()
        )
    if pa.types.is_dictionary(cells.type) and pa.types.is_string_view(cells.type.value_type):
        return cells.cast(pa.dictionary(pa.int32(), pa.string()))
    return cells.cast(pa.string()) if pa.types.is_string_view(cells.type) else cells


def _is_default_index(level: str | dict[str, object]) -> bool:
    return isinstance(level, dict) and (level["name"], level["start"], level["step"]) == (None, 0, 1)
