"""From a table's time columns to ticks, on a clock that is found or given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cfbench.data.clock import DAY, Clock, wall_time
from cfbench.data.readers import dates as written
from cfbench.data.readers import frequency, numbers
from cfbench.data.readers.cells import MISSING, kind_of, plain_name
from cfbench.data.readers.dates import Dates
from cfbench.data.readers.table import Coded, Table
from cfbench.errors import InputError

# What goes before each part of a date that is spread over columns.
_JOINTS = {"quarter": "Q", "week": "W", "month": "-", "day": "-", "hour": " ", "minute": ":"}


class Times(NamedTuple):
    codes: np.ndarray  # [rows] places in the readings; -1 where empty
    cells: pa.Array  # the distinct cells, as written
    readings: list[Dates] | np.ndarray  # each way to read them as dates, or else as numbers

    def error(self, table: Table, bad: np.ndarray, problem: str) -> InputError:
        """About the first row whose time is marked in `bad`."""
        position = int(np.append(bad, False)[self.codes].argmax())
        return table.error(position, f"{str(self.cells[self.codes[position]].as_py())[:40]!r} {problem}")


def read_clock(table: Table, columns: Sequence[str], series: np.ndarray) -> tuple[Clock, np.ndarray]:
    """The clock of the rows, whose series are numbered in `series`, and each row's tick on it."""
    freq = table.layout.freq
    if columns:
        times = _read(table, columns, None if freq is None else isinstance(freq, str))
    else:
        steps = pd.Series(series).groupby(series).cumcount() if series.any() else np.asarray(table.rows)
        distinct, codes = np.unique(steps - steps.min(), return_inverse=True)
        times = Times(codes, pa.array(distinct), distinct.astype(np.float64))
        if len(distinct) == len(table) <= distinct[-1]:
            table.notes.append("With no time column, the empty rows between the data count as missing steps.")
        if isinstance(freq, str):
            raise table.refusal(
                f"there are no dates to have the frequency {freq}. Set dataset.season= instead."
            )
    if times.codes.min() < 0:
        raise table.error(
            int(times.codes.argmin()), f"{columns[0]!r} is empty. Give the row a time or remove it."
        )
    if isinstance(times.readings, np.ndarray):
        clock, ticks, exact = _on_integers(table, times, series)
    else:
        times, clock, ticks, exact = _on_dates(table, times, series)

    if not exact.all():
        if not isinstance(freq, str):
            raise times.error(
                table,
                ~exact,
                f"is off the even steps of {clock.step} that the other times take. Correct it, or set "
                "dataset.freq= to the step that the times should be rounded to.",
            )
        table.notes.append(f"Rounded {(~exact).sum():,} time(s) to the frequency {clock.step}.")
    _refuse_stray(table, times, ticks)
    clock = replace(clock, season=table.layout.season or clock.season, shared=table.shared_clock)
    return clock, ticks[times.codes]


def ticks_on(
    table: Table, columns: Sequence[str], clock: Clock, wanted: np.ndarray | None = None
) -> np.ndarray:
    """Ticks as float64, NaN where empty. Dates that read two ways are taken to mean the `wanted` ticks."""
    times = _read(table, columns, clock.freq is not None)
    if times.codes.max(initial=-1) < 0:
        return np.full(len(table), np.nan)
    if isinstance(times.readings, np.ndarray):
        whole = times.readings % 1 == 0
        ticks, exact = clock.ticks(pd.Index(np.where(whole, times.readings, 0)))
        exact &= whole
    else:
        # On a clock of days or longer, an offset does not move a date.
        daily = frequency.stride_named(str(clock.step)).unit != "microsecond" and not table.layout.timezone
        options = [clock.ticks(dates.wall if daily else dates.instants()) for dates in times.readings]
        hits = [
            (exact.all(), 0 if wanted is None else np.isin(wanted, ticks).sum()) for ticks, exact in options
        ]
        if hits.count(max(hits)) > 1:
            raise _ambiguous(table, times)
        ticks, exact = options[hits.index(max(hits))]
    if isinstance(table.layout.freq, str) and wanted is not None:
        exact[:] = True  # rounded, as the data was
    if not exact.all():
        near = clock.label(ticks[np.argmin(exact)])
        problem = f"is not on the data's clock, which moves in steps of {clock.step} through {near}."
        raise times.error(table, ~exact, problem)
    return np.append(ticks, np.nan)[times.codes]


def _read(table: Table, columns: Sequence[str], dated: bool | None) -> Times:
    """`dated` says whether the times must be dates, must be numbers, or may be either."""
    codes, cells = _distinct(table, columns)
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        times = Times(codes, cells, [Dates(pd.DatetimeIndex(cells.to_pandas(date_as_object=False)))])
        if dated is False:
            raise times.error(table, np.ones(len(cells), bool), "is a date, where a step number is needed.")
        return times
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    blank = pc.is_in(pc.ascii_lower(text), pa.array(MISSING)).to_numpy(zero_copy_only=False)
    if blank.any():
        codes = np.append(np.where(blank, -1, (~blank).cumsum() - 1), -1)[codes]
        text = text.filter(~blank)
    kinds = [kind_of(cell) for cell in text[:25].to_pylist()]
    if dated is False or 2 * sum(kind in ("integer", "number") for kind in kinds) > len(kinds):
        figures = pa.chunked_array([text])
        mark = numbers.decimal_mark(figures[:1000]) or "."
        steps = numbers.parse_plain(figures, mark)
        steps = numbers.parse(figures, mark)[0] if steps is None else steps
        times = Times(codes, text, steps)
        if not np.isfinite(steps).all():
            raise times.error(table, ~np.isfinite(steps), "is not a step number.")
        found = None if dated is False else written.from_numbers(steps, columns[0], bool(dated))
        if found:
            table.notes.append(f"Read {columns[0]!r} as {found[1]}; dataset.freq=1 reads it as step numbers.")
            times = times._replace(readings=[Dates(found[0])])
        elif not dated:
            return times
        else:
            years = pc.replace_substring_regex(text, r"^(\d{4})$", r"\1-01")
            times = times._replace(readings=written.from_text(years, None))
    else:
        times = Times(codes, text, written.from_text(text, table.layout.dayfirst))
    first = times.readings[0]
    if first.wall.hasnans:
        raise times.error(table, first.wall.isna(), "is not a date. Write dates as in 2024-01-31 13:30.")
    if first.minutes is not None and np.isnan(first.minutes).any():
        raise times.error(table, np.isnan(first.minutes), "has no offset from UTC, though other times do.")
    return times


def _distinct(table: Table, columns: Sequence[str]) -> Coded:
    """Several columns, such as a date and a time or a year and a month, are joined into one text."""
    if len(columns) == 1:
        return table.distinct(columns[0])
    parts: list[pa.Array] = []
    for column in columns:
        name = plain_name(column)
        codes, labels = table.labels(column)
        joint = _JOINTS.get(name, " ") if parts else ""
        labels = [label.removesuffix(" 00:00:00").lstrip("QqWw") for label in labels]
        labels = [joint + (label if name == "quarter" else label.zfill(2)) for label in labels]
        if name == "hour" and column == columns[-1]:
            labels = [label if ":" in label else f"{label}:00" for label in labels]
        parts.append(pa.array(labels, pa.string()).take(pa.array(codes, mask=codes < 0)))
    joined = pc.binary_join_element_wise(*parts, "").dictionary_encode()
    return Coded(joined.indices.fill_null(-1).to_numpy(), joined.dictionary)


def _on_integers(table: Table, times: Times, series: np.ndarray) -> tuple[Clock, np.ndarray, np.ndarray]:
    moments = np.asarray(times.readings)
    if np.abs(moments).max() > 2**53:
        raise times.error(table, np.abs(moments) > 2**53, "is too large for a step number.")
    if (moments % 1).any():
        order = moments.argsort()
        distances = np.diff(moments[order])
        steps = distances / np.median(distances) if len(distances) else distances
        if (np.abs(steps - steps.round()) > 0.2).any():
            raise times.error(table, moments % 1 > 0, "is not a date, nor are the times evenly spaced.")
        table.notes.append("The times are fractions, so the steps are numbered from 0.")
        moments = np.append(0, steps.round().cumsum())[order.argsort()]
    labels = pd.Index(moments.astype(np.int64))
    step = table.layout.freq or frequency.common_step(
        labels.to_numpy(), frequency.neighbours(labels, times.codes, series)
    )
    clock = Clock(int(labels.min()), int(step or 1))
    return clock, *clock.ticks(labels)


def _on_dates(table: Table, times: Times, series: np.ndarray) -> tuple[Times, Clock, np.ndarray, np.ndarray]:
    layout, reading = table.layout, _likeliest(table, times)
    dates = reading.instants()
    if layout.timezone and dates.tz is None:
        times, dates = _localised(table, times, dates, series)
    elif layout.timezone:
        dates = dates.tz_convert(layout.timezone)
    # Times that keep to the wall clock, such as local midnights, are uneven as instants.
    local = dates.tz_localize(None) if layout.timezone or reading.minutes is None else reading.wall
    if isinstance(layout.freq, str):
        stride = frequency.stride_named(layout.freq)
    else:
        pairs = frequency.neighbours(dates, times.codes, series)
        found = frequency.find_stride(local, pairs)
        if found is None:
            raise table.refusal("no series has two times, so there is no frequency. Check dataset.id=.")
        stride = found
    if reading.minutes is not None and not layout.timezone and stride.unit != "microsecond":
        dates = local
    clock = frequency.clock_through(dates, stride)
    ticks, exact = clock.ticks(dates)
    if not exact.all() and dates.tz is not None:
        wall_clock = frequency.clock_through(local, stride)
        if wall_clock.ticks(local)[1].all():
            return times, wall_clock, *wall_clock.ticks(local)
    if dates.tz is not None and not layout.timezone and (local != dates.tz_localize(None)).any():
        table.notes.append(f"Times are given in {dates.tz}; dataset.timezone= follows daylight saving.")
    return times, clock, ticks, exact


def _likeliest(table: Table, times: Times) -> Dates:
    """Of two readings of 01/02/2024, the one that fills its clock far better, if either does."""
    readings = list(times.readings)
    if len(readings) == 1:
        return readings[0]

    def steps(dates: Dates) -> float:
        days = np.unique(wall_time(dates.wall).astype(np.int64) // DAY)
        return (days[-1] - days[0]) / np.median(np.diff(days)) if len(days) > 1 else 1

    best, second, *_ = sorted(readings, key=steps)
    if 2 * steps(best) > steps(second):
        raise _ambiguous(table, times)
    table.notes.append(f"Read {times.cells[-1].as_py()!r} as {best.wall[-1]:%Y-%m-%d}, for even steps.")
    return best


def _ambiguous(table: Table, times: Times) -> InputError:
    return times.error(
        table,
        times.readings[0].wall != times.readings[1].wall,
        "may have the day or the month first. Set dataset.dayfirst=true or false, or write 2024-01-31.",
    )


def _localised(
    table: Table, times: Times, wall: pd.DatetimeIndex, series: np.ndarray
) -> tuple[Times, pd.DatetimeIndex]:
    """When the clocks go back, the second row of a series at one time is the later of the two moments."""
    zone = table.layout.timezone
    summer, winter = (wall.tz_localize(zone, np.full(len(wall), dst), "NaT") for dst in (True, False))
    if summer.hasnans:
        raise times.error(table, summer.isna(), f"never happened in {zone}: the clocks skipped it.")
    twice = np.flatnonzero(summer != winter)
    rows = np.flatnonzero(np.isin(times.codes, twice))
    newest_first = wall[times.codes[0]] > wall[times.codes[-1]]
    pairs = pd.MultiIndex.from_arrays([series[rows], times.codes[rows]])
    later = rows[pairs.duplicated("last" if newest_first else "first")]
    codes = times.codes.copy()
    codes[later] = len(wall) + np.searchsorted(twice, codes[later])
    cells = pa.concat_arrays([times.cells, times.cells.take(twice)])
    return Times(codes, cells, times.readings), summer.append(winter[twice])


def _refuse_stray(table: Table, times: Times, ticks: np.ndarray) -> None:
    """One time far from all others, such as 1970-01-01 or a mistyped year, would stretch every series."""
    if len(ticks) < 20 or table.row_word != "row":
        return
    first, second, last_but_one, last = np.partition(ticks, [0, 1, -2, -1])[[0, 1, -2, -1]]
    for stray, gap in [(first, second - first), (last, last - last_but_one)]:
        if gap > 2 * (last_but_one - second):
            problem = f"is {gap:,} steps from the nearest other time. Correct the row or remove it."
            raise times.error(table, ticks == stray, problem)
