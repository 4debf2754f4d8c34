"""Finding the clock that a table's times lie on."""

from __future__ import annotations

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from cfbench.data.clock import Clock, Stride, elapsed_time, stride_of, usual_season, wall_time
from cfbench.data.timetable import DAY, Timetable

_SAMPLED_ROWS = 200_000
_MONTH_NAMES = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAY_NAMES = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")

Pairs = tuple[np.ndarray, np.ndarray]


def neighbours(times: pd.Index, codes: np.ndarray, series: np.ndarray) -> Pairs:
    """Places in `times` of pairs that follow each other within a series, for a sample of the series."""
    every = min(len(codes) // _SAMPLED_ROWS, int(series.max()))
    if every > 1:
        sampled = (np.arange(series.max() + 1) % every == 0)[series]
        codes, series = codes[sampled], series[sampled]
    order = times.argsort()
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    owner, place = np.divmod(np.sort(series * np.int64(len(times)) + rank[codes]), len(times))
    follows = np.flatnonzero((owner[1:] == owner[:-1]) & (place[1:] != place[:-1]))
    follows = follows[:: len(follows) // _SAMPLED_ROWS + 1]
    return order[place[follows]], order[place[follows + 1]]


def common_step(positions: np.ndarray, pairs: Pairs) -> int | None:
    """The usual distance between neighbours. None if there are no neighbours.

    Where many distances are not its multiples, the data is sparse on a finer grid, if steps of that size
    occur at all. Otherwise the odd times are mistakes, which the caller reports.
    """
    distances = positions[pairs[1]] - positions[pairs[0]]
    sizes, counts = np.unique(distances[distances > 0], return_counts=True)
    if not len(sizes):
        return None
    usual, finest = sizes[counts.argmax()], np.gcd.reduce(sizes)
    sparse = counts[sizes % usual > 0].sum() > max(0.1 * counts.sum(), 2)
    return int(finest if sparse and counts[sizes == finest].sum() >= 0.01 * counts.sum() else usual)


def find_stride(dates: pd.DatetimeIndex, pairs: Pairs) -> Stride | None:
    wall = wall_time(dates)
    step = common_step(wall.astype(np.int64), pairs)
    if step is None:
        return None
    if np.median(wall[pairs[1]] - wall[pairs[0]]) >= np.timedelta64(25, "D"):
        months, day = wall.astype("M8[M]").astype(np.int64), dates.day.to_numpy()
        # The first or last trading day wanders by up to a week.
        settled = (day <= 7) | (day >= 23) | (day == np.median(day))
        if settled.all() and np.mean(months[pairs[1]] == months[pairs[0]]) < 0.05:
            return Stride("month", common_step(months, pairs) or 1)
    if step % DAY:
        elapsed = common_step(elapsed_time(dates), pairs)
        return Stride("microsecond", elapsed or step)
    if step == DAY and dates.dayofweek.max() < 5 and wall.max() - wall.min() >= np.timedelta64(14, "D"):
        return Stride("weekday", 1)
    return Stride("day", step // DAY)


def clock_through(dates: pd.DatetimeIndex, stride: Stride) -> Clock:
    """The clock with that stride on which most of the dates lie, from about the earliest of them."""
    origin = dates.min()
    if stride.unit == "month":
        origin, stride = _month_anchor(dates, stride)
    elif stride.unit == "microsecond":
        phases = (elapsed_time(dates) - elapsed_time(dates).min()) % stride.size
        phase, share = _commonest(phases)
        if share >= 0.5:
            origin += pd.Timedelta(phase - stride.size if phase else 0, "us")
        else:
            origin = origin.tz_localize(None).round(pd.Timedelta(stride.size, "us"))
            origin = origin.tz_localize(dates.tz, ambiguous=True, nonexistent="shift_forward")
    else:
        wall = wall_time(dates)
        days = wall.astype("M8[D]")
        time, share = _commonest((wall - days).astype(np.int64))
        size = stride.size if stride.unit == "day" else 1
        first = days.min() + np.timedelta64(_commonest((days - days.min()).astype(np.int64) % size)[0], "D")
        first = np.busday_offset(first, 0, roll="backward") if stride.unit == "weekday" else first
        origin = pd.Timestamp(first + np.timedelta64(time if share >= 0.5 else 0, "us"))
        origin = origin.tz_localize(dates.tz, ambiguous=True, nonexistent="shift_forward")
    freq = _name(stride, origin)
    return Clock(origin, freq, usual_season(freq))


def weekly_clock(dates: pd.DatetimeIndex, pairs: Pairs, even_steps: float) -> Clock | None:
    """The dates' weekly pattern, such as opening hours, if it takes fewer steps than the even clock."""
    wall = wall_time(dates).astype(np.int64)
    moments = np.unique(wall)
    timetable = Timetable.weekly(moments)
    if timetable is None or timetable.steps_over(moments) >= even_steps:
        return None
    # Weekly series that fall on different days share no pattern: none of them takes two steps in a row.
    earlier, later = (timetable.ticks(wall[places])[0] for places in pairs)
    return Clock.of_timetable(timetable, dates) if np.mean(later - earlier == 1) > 0.1 else None


def stride_named(freq: str) -> Stride:
    """24h means a day. Which day of the week or month it is comes from the data."""
    unit, size, _ = stride_of(freq)
    return Stride("day", size // DAY) if unit == "microsecond" and size % DAY == 0 else Stride(unit, size)


def _month_anchor(dates: pd.DatetimeIndex, stride: Stride) -> tuple[pd.Timestamp, Stride]:
    origin = dates.min()
    day, share = _commonest(dates.day.to_numpy())
    if np.mean(dates.day >= 23) > 0.5 and (share < 0.9 or dates.is_month_end.all()):
        return origin + pd.offsets.MonthEnd(0), stride._replace(month_end=True)
    return origin + pd.DateOffset(day=day if share >= 0.9 else 1), stride


def _commonest(values: np.ndarray) -> tuple[int, float]:
    """A value, and its share."""
    distinct, counts = np.unique(values[:: len(values) // _SAMPLED_ROWS + 1], return_counts=True)
    return int(distinct[counts.argmax()]), counts.max() / counts.sum()


def _name(stride: Stride, origin: pd.Timestamp) -> str:
    unit, size, month_end = stride
    edge = "E" if month_end else "S"
    if unit == "microsecond":
        return to_offset(pd.Timedelta(size, "us")).freqstr
    if unit == "weekday":
        name = f"{size}B"
    elif unit == "day":
        name = f"{size}D" if size % 7 else f"{size // 7}W-{_WEEKDAY_NAMES[origin.dayofweek]}"
    elif size % 12 == 0:
        name = f"{size // 12}Y{edge}-{_MONTH_NAMES[origin.month - 1]}"
    elif size % 3 == 0:
        name = f"{size // 3}Q{edge}-{_MONTH_NAMES[(origin.month - 1) % 3 + (9 if month_end else 0)]}"
    else:
        name = f"{size}M{edge}"
    return to_offset(name).freqstr
