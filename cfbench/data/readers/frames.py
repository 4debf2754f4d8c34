"""DataFrames, whose columns already have types."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa

from cfbench.data.limits import MAX_SERIES
from cfbench.data.readers.layout import Layout
from cfbench.data.readers.table import Table, as_text, named_columns
from cfbench.errors import require_count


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


def period_dates(periods: pd.PeriodIndex) -> pd.DatetimeIndex:
    """The first moment of each period; but a week goes by its last day, as in its frequency's name."""
    weekly = periods.freq.name.startswith("W")
    return (
        periods.asfreq(periods.freq.base).to_timestamp(how="end").normalize()
        if weekly
        else periods.to_timestamp()
    )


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
