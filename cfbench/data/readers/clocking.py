"""Giving a table's rows a clock, and each row its tick."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from cfbench.data.clock import LISTED, Clock, wall_time
from cfbench.data.readers import frequency
from cfbench.data.readers.dates import Dates
from cfbench.data.readers.table import Table
from cfbench.data.readers.times import LISTING, Times, ambiguous_dates, read_times
from cfbench.data.timetable import DAY, NUMBERED_YEAR, Timetable, numbered_by_year


def read_clock(table: Table, columns: Sequence[str], series: np.ndarray) -> tuple[Clock, np.ndarray]:
    """The clock of the rows, whose series are numbered in `series`, and each row's tick on it."""
    freq = table.layout.freq
    if columns:
        times = read_times(table, columns, None if freq in (None, LISTED) else isinstance(freq, str))
    else:
        steps = pd.Series(series).groupby(series).cumcount() if series.any() else np.asarray(table.rows)
        distinct, codes = np.unique(steps - steps.min(), return_inverse=True)
        times = Times(codes, pa.array(distinct), distinct.astype(np.float64))
        if len(distinct) == len(table) <= distinct[-1]:
            table.notes.append("With no time column, the empty rows between the data count as missing steps.")
        if isinstance(freq, str) and freq != LISTED:
            raise table.refusal(
                f"there are no dates to have the frequency {freq}. Set dataset.season= instead."
            )
    if times.codes.min() < 0:
        raise table.error(int(times.codes.argmin()), "the time is empty. Fill it in or remove the row.")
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
                f"dataset.freq= to a step to round the times to. {LISTING}",
            )
        table.notes.append(f"Rounded {(~exact).sum():,} time(s) to the frequency {clock.step}.")
    _refuse_stray(table, times, ticks)
    if freq == LISTED:
        table.notes.append(
            f"Times after the last are estimated, from {clock.label(int(ticks.max()) + 1)} on. "
            "To give them, add rows without values."
        )
    season = table.layout.season
    clock = replace(clock, season=season or clock.season, given_season=season, shared=table.shared_clock)
    return clock, ticks[times.codes]


def _on_integers(table: Table, times: Times, series: np.ndarray) -> tuple[Clock, np.ndarray, np.ndarray]:
    moments = np.asarray(times.readings)
    if np.abs(moments).max() > 2**53:
        raise times.error(
            table, np.abs(moments) > 2**53, "is too large for a step number. Set dataset.time=."
        )
    if (moments % 1).any():
        order = moments.argsort()
        distances = np.diff(moments[order])
        steps = distances / np.median(distances) if len(distances) else distances
        if table.layout.freq == LISTED:
            steps = np.ones_like(steps)
        elif (np.abs(steps - steps.round()) > 0.2).any():
            raise times.error(table, moments % 1 > 0, f"is not a date, nor are the times even. {LISTING}")
        table.notes.append("The times are fractions, so the steps are numbered from 0.")
        moments = np.append(0, steps.round().cumsum())[order.argsort()]
    labels = pd.Index(moments.astype(np.int64))
    freq = table.layout.freq
    if freq == LISTED:
        clock = Clock.of_timetable(Timetable.listing(np.unique(labels), dated=False), labels)
    elif freq is None and numbered_by_year(labels.to_numpy()):
        clock = Clock.of_timetable(_periods_of_a_year(table, labels.to_numpy()), labels)
    else:
        step = freq or frequency.common_step(
            labels.to_numpy(), frequency.neighbours(labels, times.codes, series)
        )
        clock = Clock(int(labels.min()), int(step or 1))
    return clock, *clock.ticks(labels)


def _periods_of_a_year(table: Table, numbers: np.ndarray) -> Timetable:
    years, periods = np.divmod(numbers, NUMBERED_YEAR)
    if short := sorted(set(years[years < years.max()]) - set(years[periods == periods.max()])):
        raise table.refusal(f"{short[0]} has no period {periods.max()}, as other years do. {LISTING}")
    return Timetable((int(numbers.min()),), tuple(range(1, int(periods.max()) + 1)), NUMBERED_YEAR)


def _on_dates(table: Table, times: Times, series: np.ndarray) -> tuple[Times, Clock, np.ndarray, np.ndarray]:
    layout, reading = table.layout, _likeliest(table, times)
    dates = reading.instants()
    if layout.timezone and dates.tz is None:
        times, dates = _localised(table, times, dates, series)
    elif layout.timezone:
        dates = dates.tz_convert(layout.timezone)
    # Times that keep to the wall clock, such as local midnights, are uneven as instants.
    local = dates.tz_localize(None) if layout.timezone or reading.minutes is None else reading.wall
    on_the_wall = dates if layout.timezone or reading.minutes is None else local
    if layout.freq == LISTED:
        timetable = Timetable.listing(np.unique(wall_time(local)).astype(np.int64), dated=True)
        clock = Clock.of_timetable(timetable, on_the_wall)
        return times, clock, *clock.ticks(on_the_wall)
    if isinstance(layout.freq, str):
        stride = frequency.stride_named(layout.freq)
    else:
        pairs = frequency.neighbours(dates, times.codes, series)
        found = frequency.find_stride(local, pairs)
        if found is None:
            raise table.refusal("no series has two times, so there is no frequency. Check dataset.id=.")
        stride = found
    dates = dates if stride.unit == "microsecond" else on_the_wall
    clock = frequency.clock_through(dates, stride)
    ticks, exact = clock.ticks(dates)
    steps = np.ptp(ticks) + 1 if exact.all() else np.inf
    # With missing=zero, the hours or days that are left out are steps, at which nothing happened.
    has_gaps = layout.freq is None and steps > len(ticks) and (layout.missing == "mask" or steps == np.inf)
    if has_gaps and (weekly := frequency.weekly_clock(on_the_wall, pairs, steps)):
        return times, weekly, *weekly.ticks(on_the_wall)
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
        raise ambiguous_dates(table, times)
    table.notes.append(f"Read {times.cells[-1].as_py()!r} as {best.wall[-1]:%Y-%m-%d}, for even steps.")
    return best


def _localised(
    table: Table, times: Times, wall: pd.DatetimeIndex, series: np.ndarray
) -> tuple[Times, pd.DatetimeIndex]:
    """When the clocks go back, the second row of a series at one time is the later of the two moments."""
    zone = table.layout.timezone
    summer, winter = (wall.tz_localize(zone, np.full(len(wall), dst), "NaT") for dst in (True, False))
    if summer.hasnans:
        raise times.error(
            table, summer.isna(), f"never happened in {zone}: the clocks skipped it. Check dataset.timezone=."
        )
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
    if len(ticks) < 4 or table.row_word != "row":
        return
    first, second, last_but_one, last = np.partition(ticks, [0, 1, -2, -1])[[0, 1, -2, -1]]
    for stray, gap in [(first, second - first), (last, last - last_but_one)]:
        if gap > max(2 * (last_but_one - second), 100):
            problem = f"is {gap:,} steps from the nearest other time. Correct the row or remove it."
            raise times.error(table, ticks == stray, problem)
