"""A rectangle of named columns from any file or DataFrame, which can say where a bad cell is."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cfbench.data.readers import numbers
from cfbench.data.readers.cells import Kind, name_seasons, part_of_time, plain_name, tidy, usual_kind
from cfbench.data.readers.layout import Layout
from cfbench.errors import InputError, some_of

_SAMPLE = 24  # cells that decide what a column holds


class Factorised(NamedTuple):
    """A column as its distinct values, and each row's place among them (-1 where empty)."""

    codes: np.ndarray
    values: Any


@dataclass
class Table:
    name: str
    cells: dict[str, pa.ChunkedArray]  # null where empty
    rows: Sequence[int] | np.ndarray  # what the source calls each row: its line in a text file
    layout: Layout
    notes: list[str] = field(default_factory=list)
    row_word: str = "row"
    separator: str = ","
    shared_clock: bool = True
    series_at: Callable[[int], str] | None = None  # names a cell's series, once that is known

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def columns(self) -> list[str]:
        return list(self.cells)

    def find(self, name: str) -> str | None:
        """The column of that name, or the only one that differs from it just in case or spacing."""
        if name in self.cells:
            return name
        alike = self._by_plain_name.get(plain_name(name), [])
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str, option: str) -> str:
        column = self.find(name)
        if column is None:
            raise self.refusal(f"there is no column {name!r} ({option}). It has {some_of(self.columns, 12)}.")
        return column

    def refusal(self, problem: str) -> InputError:
        return InputError(f"{self.name}: {problem}")

    def place(self, position: int) -> str:
        """Positions run on through the columns of a wide table."""
        return f"{self.row_word} {self.rows[position % len(self)]}"

    def error(self, position: int, problem: str) -> InputError:
        series = f", series {self.series_at(position)!r}" if self.series_at else ""
        return InputError(f"{self.name}, {self.place(position)}{series}: {problem}")

    def kind(self, column: str) -> Kind:
        """What most of a column's cells are."""
        cells = self.cells[column]
        if cells.null_count == len(cells):
            return "blank"
        if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            return "date"
        if pa.types.is_integer(cells.type):
            return "integer"
        if _is_numeric(cells):
            sample = _spread(cells, _SAMPLE).cast(pa.float64(), safe=False).to_numpy()
            return "number" if (np.isfinite(sample) & (sample != sample.round())).any() else "integer"
        kind = usual_kind(_spread(cells, _SAMPLE).drop_null().to_pylist())
        return usual_kind(cells.unique().drop_null()[:_SAMPLE].to_pylist()) if kind == "blank" else kind

    def kinds_besides(self, taken: Collection[str]) -> dict[str, Kind]:
        return {column: self.kind(column) for column in self.cells if column not in taken}

    def distinct(self, column: str) -> Factorised:
        """The values are a pyarrow array."""
        if column not in self._coded:
            self._coded[column] = _encoded(self.cells[column])
        return self._coded[column]

    def labels(self, column: str) -> Factorised:
        """The values are a list of names. NA is one like any other."""
        codes, values = self.distinct(column)
        names = [tidy(as_text(value)) for value in values.to_pylist()]
        if all(re.fullmatch(r"\d+\.0", name) for name in names):
            names = [name.removesuffix(".0") for name in names]  # whole numbers, once saved as floats
        merged, kept = pd.factorize(np.array([name or None for name in names], dtype=object))
        return Factorised(codes if len(kept) == len(names) else np.append(merged, -1)[codes], list(kept))

    def labels_rows(self, column: str) -> bool:
        """Whether a column is more than a remark: it is filled throughout, and it varies."""
        codes, values = self.distinct(column)
        return len(values) > 1 and codes.min() >= 0

    def holds_years(self, column: str) -> bool:
        sample = _spread(self.cells[column], _SAMPLE).to_pylist()
        return all(re.fullmatch(r"(?i) *(fy ?)?(1[89]|2[01])\d\d(\.0)? *", str(cell)) for cell in sample)

    def divides_a_year(self, column: str) -> bool:
        sample = [str(cell) for cell in self.cells[column][:_SAMPLE].to_pylist()]
        named = part_of_time(column) in ("period", "half", "quarter", "month", "week")
        return name_seasons(sample) or (named and max(map(len, sample)) < 4)

    def taken(self, column: str, positions: np.ndarray) -> pa.ChunkedArray:
        """Cells in another order, as often as asked. Text is stored only once."""
        cells = self.cells[column].combine_chunks()
        return pa.chunked_array(
            [(cells.dictionary_encode() if cells.type == pa.string() else cells).take(positions)]
        )

    def texts(self, column: str) -> np.ndarray:
        """Strings, with "" where empty."""
        codes, names = self.labels(column)
        return np.array([*names, ""], dtype=object)[codes]

    def numbers(self, *columns: str) -> np.ndarray:
        """float64 with NaN where missing, one column after another."""
        typed = [self.cells[column] for column in columns]
        if all(map(_is_numeric, typed)):
            values = _joined(typed, pa.float64()).to_numpy()
        else:
            values = self._parsed(_joined(typed, pa.string()), columns)
        infinite = np.isinf(values)
        if infinite.any():
            position = int(infinite.argmax())
            column = columns[position // len(self)]
            raise self.error(position, f"{column!r} is infinite. Correct the cell or leave it empty.")
        return values

    def _parsed(self, cells: pa.ChunkedArray, columns: Sequence[str]) -> np.ndarray:
        sample = _spread(cells, 40 * _SAMPLE)
        mark = {"point": ".", "comma": ",", None: None}[self.layout.decimal] or numbers.decimal_mark(sample)
        if mark is None:
            mark = self._doubtful_mark(cells)
        if numbers.parse_plain(sample, mark) is not None:
            values = numbers.parse_plain(cells, mark)
            if values is not None:
                return values
        codes, distinct = _encoded(cells.fill_null(""))
        values, other = numbers.parse(pa.chunked_array([distinct]), mark)
        if not other.any():
            return values[codes]
        flagged, reading = other & ~np.isnan(values), self.layout.flagged
        bad = other & ~flagged if reading == "number" else other
        position = int((bad if bad.any() else other)[codes].argmax())
        column, cell = columns[position // len(self)], repr(cells[position].as_py()[:40])
        if bad.any() and reading != "missing":
            ways = ["dataset.flagged=missing to leave such cells out"]
            if flagged[codes[position]]:
                ways.append("dataset.flagged=number to read their numbers")
            if column in map(self.find, (*self.layout.known, *self.layout.past, *self.layout.static)):
                ways.insert(0, f"dataset.categorical=[{column}] if the column holds codes")
            problem = f"{cell} in column {column!r} is not a number such as 12{mark}5"
            raise self.error(position, f"{problem}. Correct it, or set {', or '.join(ways)}.")
        values[other & (reading == "missing")] = np.nan
        value = "missing" if reading == "missing" else f"{values[codes[position]]:g}"
        self.notes.append(f"Read {other[codes].sum():,} flagged cell(s): {cell} as {value}.")
        return values[codes]

    def _doubtful_mark(self, cells: pa.ChunkedArray) -> str:
        """For cells that seem to read either way. A point is doubted only where commas may be decimals."""
        marked = pc.match_substring(cells, ",")
        if self.separator == ";":
            marked = pc.or_(marked, pc.match_substring(cells, "."))
        if not pc.any(marked).as_py():
            return "."
        others = [_spread(column, _SAMPLE) for column in self.cells.values() if not _is_numeric(column)]
        mark = numbers.decimal_mark(pa.chunked_array([cells.unique()]))
        mark = mark or numbers.decimal_mark(_joined(others, pa.string()))
        both_ways = pc.and_(marked, pc.match_substring_regex(cells, r"\d[.,]\d\d\d"))
        if mark is None and pc.any(both_ways).as_py():
            position = pc.index(both_ways, True).as_py()
            raise self.error(
                position,
                f"the mark in {cells[position].as_py()!r} may be for decimals or for thousands. "
                "Set the decimal mark with dataset.decimal=point or dataset.decimal=comma.",
            )
        return mark or "."

    @cached_property
    def _coded(self) -> dict[str, Factorised]:
        return {}

    @cached_property
    def _by_plain_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for column in self.cells:
            names.setdefault(plain_name(column), []).append(column)
        return names


def named_columns(
    source: str, names: Sequence[str], columns: Sequence[pa.ChunkedArray]
) -> dict[str, pa.ChunkedArray]:
    """One column may go without a name, as an index does. Further such columns are dropped."""
    names = [re.sub(r"^Unnamed: \d+$", "", tidy(name)) for name in names]
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        raise InputError(f"{source}: more than one column is called {some_of(repeated)}. Rename them.")
    filled = (at for at, cells in enumerate(columns) if cells.null_count < len(cells))
    first = next((at for at in filled if at < len(names) and not names[at]), None)
    return {name: columns[at] for at, name in enumerate(names) if name or at == first}


def as_text(value: object) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else repr(value).removesuffix(".0")
    return "" if value is None else str(value)


def _is_numeric(cells: pa.ChunkedArray) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(check(cells.type) for check in checks)


def _encoded(cells: pa.ChunkedArray) -> Factorised:
    if not len(cells) or pa.types.is_null(cells.type):
        return Factorised(np.full(len(cells), -1), pa.array([], pa.string()))
    if pa.types.is_dictionary(cells.type):
        cells = cells.unify_dictionaries()
    elif not cells.null_count and _ascends(cells[:100_000]) and _ascends(cells):
        return Factorised(
            np.arange(len(cells)), cells.combine_chunks()
        )  # no need to hash one long series' times
    else:
        cells = cells.dictionary_encode()
    codes = pa.chunked_array([part.indices for part in cells.chunks])
    return Factorised(codes.cast(pa.int32()).fill_null(-1).to_numpy(), cells.chunks[-1].dictionary)


def _ascends(cells: pa.ChunkedArray) -> bool:
    return pc.all(pc.less(cells[:-1], cells[1:]), min_count=0).as_py()


def _joined(columns: Sequence[pa.ChunkedArray], kind: pa.DataType) -> pa.ChunkedArray:
    return pa.chunked_array([part for cells in columns for part in cells.cast(kind, safe=False).chunks], kind)


def _spread(cells: pa.ChunkedArray, count: int) -> pa.ChunkedArray:
    """About `count` cells, in runs from all over the column."""
    runs = 6
    if len(cells) <= count:
        return cells
    starts = range(0, len(cells), -(-len(cells) // runs))
    return pa.chunked_array([part for at in starts for part in cells.slice(at, count // runs).chunks])
