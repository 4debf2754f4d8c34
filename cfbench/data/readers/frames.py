"""DataFrames and Parquet files, whose columns already have types."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from cfbench.data.limits import MAX_CELLS, MAX_SERIES
from cfbench.data.readers.layout import Layout
from cfbench.data.readers.table import Table, as_text, named_columns
from cfbench.errors import InputError, require_count


def read_frame(name: str, data: pd.DataFrame | pd.Series, layout: Layout) -> Table:
    frame = data.to_frame("y" if data.name is None else data.name) if isinstance(data, pd.Series) else data
    require_count("The number of columns", max(frame.shape[1], 1), most=MAX_SERIES)
    named = [(_header(header), cells) for header, cells in frame.items()]
    index = frame.index
    if index.name is not None or not index.equals(pd.RangeIndex(len(frame))):
        levels = [
            (as_text(level) or ("" if index.nlevels == 1 else f"level_{at}"), index.get_level_values(at))
            for at, level in enumerate(index.names)
        ]
        named = [level for level in levels if level[0] not in dict(named)] + named
    columns = named_columns(name, [header for header, _ in named], [_arrow(cells) for _, cells in named])
    return Table(name, columns, range(len(frame)), layout)


def read_parquet(path: Path, layout: Layout) -> Table:
    from pyarrow import parquet

    from cfbench.data.readers.entries import read_entries

    with path.open("rb") as file:
        metadata = parquet.read_metadata(file)
        if metadata.num_rows * metadata.num_columns > MAX_CELLS:
            raise InputError(f"{path} has more cells than the limit of {MAX_CELLS:,}. Keep fewer of them.")
        schema = metadata.schema.to_arrow_schema()
        texts = [column.name for column in schema if column.type in (pa.string(), pa.large_string())]
        cells = parquet.ParquetFile(file, read_dictionary=texts).read()
    if "target" in schema.names and pa.types.is_nested(schema.field("target").type):
        return read_entries(str(path), cells.to_pandas().to_dict("records"), layout, path.parent)
    saved_by_pandas = cells.schema.pandas_metadata or {}
    index = [level for level in saved_by_pandas.get("index_columns", []) if not _is_default_index(level)]
    periods = any(column["numpy_type"].startswith("period") for column in saved_by_pandas.get("columns", []))
    if index or periods:
        table = read_frame(str(path), cells.to_pandas(), layout)
        table.rows = range(1, len(cells) + 1)
        return table
    flat = cells.select([at for at, column in enumerate(schema) if not pa.types.is_nested(column.type)])
    columns = named_columns(str(path), flat.column_names, flat.columns)
    return Table(str(path), columns, range(1, len(cells) + 1), layout)


def period_dates(periods: pd.PeriodIndex) -> pd.DatetimeIndex:
    """The first moment of each period; but a week goes by its last day, as in its frequency's name."""
    weekly = periods.freq.name.startswith("W")
    return (
        periods.asfreq(periods.freq.base).to_timestamp(how="end").normalize()
        if weekly
        else periods.to_timestamp()
    )


def _is_default_index(level: str | dict[str, object]) -> bool:
    return isinstance(level, dict) and (level["name"], level["start"], level["step"]) == (None, 0, 1)


def _header(header: object) -> str:
    parts = header if isinstance(header, tuple) else (header,)
    return "/".join(filter(None, map(as_text, parts)))


def _arrow(cells: pd.Series | pd.Index) -> pa.ChunkedArray:
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = period_dates(pd.PeriodIndex(cells))
    elif isinstance(cells.dtype, pd.SparseDtype):
        cells = pd.Series(np.asarray(cells))
    elif cells.dtype.kind == "m":
        cells = pd.TimedeltaIndex(cells).total_seconds()
    if (
        cells.dtype.kind in "Oc"
        and not isinstance(cells.dtype, pd.CategoricalDtype)
        and pd.api.types.infer_dtype(cells) not in ("string", "floating", "integer")
    ):
        cells = pd.Series(np.where(pd.isna(cells), None, cells), dtype=object).map(as_text)
    converted = pa.array(cells, from_pandas=True)
    return converted if isinstance(converted, pa.ChunkedArray) else pa.chunked_array([converted])
