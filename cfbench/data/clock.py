"""The clock that a panel's series share. Whole-number ticks stand for dates or integers."""

from __future__ import annotations

import re
import warnings
from dataclasses import astuple, dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries import offsets
from pandas.tseries.frequencies import to_offset

from cfbench.data.timetable import DAY, WEEK, Timetable
from cfbench.errors import InputError

LISTED = "listed"  # the frequency that makes each distinct time a step
_MONTHS = {"M": 1, "Q": 3, "Y": 12}
_CYCLES = {"s": 3600, "min": 1440, "h": 24, "D": 7, "B": 5, "MS": 12, "ME": 12, "QS": 4, "QE": 4}


class Stride(NamedTuple):
    """A frequency as arithmetic. Days and longer follow the wall clock; shorter steps are elapsed time."""

    unit: Literal["microsecond", "day", "weekday", "month"]
    size: int
    month_end: bool = False


def frequency_named(name: str) -> str:
    """Today's pandas name of a supported frequency. Older names, such as H and M, are understood."""
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            current = to_offset(name).freqstr
        if stride_of(current).size > 0:
            return current
    except ValueError:
        pass
    raise InputError(
        f"{name!r} is not a frequency that cfbench knows. Try 15min, h, D, B, W, M, Q or Y, or {LISTED} for "
        "any other calendar."
    )


def period_frequency(freq: str) -> str:
    """A period covers its whole month, quarter or year, so its frequency names neither start nor end."""
    return re.sub(r"([MQY])(E|S(-\w+)?)", r"\1", freq)


@cache
def stride_of(freq: str) -> Stride:
    offset = to_offset(freq)
    if isinstance(offset, offsets.Day | offsets.Week):
        return Stride("day", offset.n * (7 if isinstance(offset, offsets.Week) else 1))
    if isinstance(offset, offsets.Tick):
        return Stride("microsecond", offset.nanos // 1000)
    if offset.name == "B":
        return Stride("weekday", offset.n)
    if calendar := re.fullmatch(r"([MQY])([SE])(-\w+)?", offset.name):
        return Stride("month", offset.n * _MONTHS[calendar[1]], calendar[2] == "E")
    raise ValueError(f"{freq} is not evenly spaced.")


def usual_season(freq: str) -> int:
    """GluonTS's seasonality, except that daily data has a week."""
    offset = to_offset(freq)
    season, remainder = divmod(_CYCLES.get(offset.name.partition("-")[0], 1), offset.n)
    return 1 if remainder else season


def wall_time(dates: pd.DatetimeIndex) -> np.ndarray:
    """What a local clock showed, as datetime64[us]."""
    return dates.tz_localize(None).as_unit("us").to_numpy()


def elapsed_time(dates: pd.DatetimeIndex) -> np.ndarray:
    """Microseconds since 1970, which pass evenly through a change of daylight saving."""
    return dates.as_unit("us").asi8


@dataclass(frozen=True)
class Clock:
    """Tick 0 is `origin`. `step` is a pandas frequency for dates, or a whole number for integers.

    A frequency of month starts keeps the origin's day, so data dated on the 15th stays on the 15th.
    With a `timetable` the steps are uneven, and `step` is only their resolution.
    """

    origin: pd.Timestamp | int = 0
    step: str | int = 1
    season: int = 1
    shared: bool = True  # False where equal ticks of two series are not the same moment, as on M4
    timetable: Timetable | None = None
    given_season: int | None = None  # a season that the user chose also scales MASE

    @classmethod
    def of_dates(cls, origin: str | pd.Timestamp, freq: str, shared: bool = True) -> Clock:
        """The clock of `pd.date_range(origin, freq=freq)`."""
        freq = frequency_named(freq)
        return cls(to_offset(freq).rollforward(pd.Timestamp(origin)), freq, usual_season(freq), shared)

    @classmethod
    def of_timetable(cls, timetable: Timetable, times: pd.Index) -> Clock:
        """`times` are the dates or integers that it was made from."""
        dated = isinstance(times, pd.DatetimeIndex)
        unit = timetable.resolution
        step = 1 if not dated else "D" if unit % DAY == 0 else "min" if unit % (DAY // 24) else "h"
        origin = times.min() if dated else int(times.min())
        return cls(origin, step, timetable.season(dated), timetable=timetable)

    @property
    def dated(self) -> bool:
        return isinstance(self.step, str)

    @property
    def freq(self) -> str | None:
        """The pandas frequency, or None for integers and uneven steps."""
        return self.step if isinstance(self.step, str) and not self.timetable else None

    @property
    def week(self) -> int:
        """In steps, where the season is a day of several; otherwise 0."""
        if not self.timetable:
            return 7 * self.season if self.season >= 24 else 0
        steps = len(self.timetable.slots)
        return steps if self.timetable.cycle == WEEK and steps > self.season else 0

    @property
    def mase_season(self) -> int:
        """The lag of MASE's naive forecast: as in GluonTS's Evaluator, which gives days no season."""
        if self.given_season or self.freq is None:
            return self.given_season or self.season
        return 1 if self.freq == "D" else usual_season(self.freq)

    def described(self) -> str:
        if self.timetable:
            return self.timetable.described(self.dated)
        return f"{'frequency' if self.dated else 'in steps of'} {self.step}"

    def labels(self, ticks: np.ndarray) -> pd.Index:
        """The dates or integers of a flat array of ticks."""
        if isinstance(self.step, int):
            return pd.Index(
                self.timetable.moments(ticks) if self.timetable else self.origin + ticks * self.step
            )
        stride, origin = stride_of(self.step), _alone(self.origin)
        moves = ticks.astype(np.int64) * stride.size
        if self.timetable:
            dates = _in_zone(pd.DatetimeIndex(self.timetable.moments(ticks).astype("M8[us]")), origin.tz)
        elif stride.unit == "microsecond":
            dates = pd.DatetimeIndex((elapsed_time(origin) + moves).astype("M8[us]"))
            dates = dates.tz_localize("UTC").tz_convert(origin.tz)
        else:
            start = wall_time(origin)[0]
            day = start.astype("M8[D]")
            dates = _in_zone(pd.DatetimeIndex(_days_after(day, moves, stride) + (start - day)), origin.tz)
        # Users' dates are in nanoseconds, which reach only from 1677 to 2262.
        fits = not len(dates) or (dates.min().year > 1677 and dates.max().year < 2262)
        return dates.as_unit("ns") if fits else dates

    def ticks(self, labels: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """The tick that each date or integer falls to, and whether it is exactly that tick's.

        A month is named by any of its days, and a quarter or a year also by its first month.
        Dates without a time zone are taken to be in the clock's.
        """
        if isinstance(self.step, int):
            if self.timetable:
                return self.timetable.ticks(labels.to_numpy(np.int64))
            ticks, remainder = np.divmod(labels.to_numpy(np.int64) - self.origin, self.step)
            return ticks, remainder == 0
        stride, origin = stride_of(self.step), _alone(self.origin)
        if labels.tz is not None and origin.tz is not None:
            labels = labels.tz_convert(origin.tz)
        if self.timetable:
            return self.timetable.ticks(wall_time(labels).astype(np.int64))
        if stride.unit == "microsecond":
            if labels.tz is None or origin.tz is None:
                labels = _in_zone(labels.tz_localize(None), origin.tz)
            moves = elapsed_time(labels) - elapsed_time(origin)
            return (moves + stride.size // 2) // stride.size, moves % stride.size == 0
        wall, start = wall_time(labels), wall_time(origin)
        if stride.unit == "month":
            lead = stride.size - 1 if stride.month_end else 0
            months = (wall.astype("M8[M]") - start.astype("M8[M]")).astype(np.int64)
            ticks, remainder = np.divmod(months + lead, stride.size)
            return ticks, (remainder == lead) | (remainder == 0)
        days, first_day = wall.astype("M8[D]"), start.astype("M8[D]")
        exact = (wall - days == start - first_day) | (wall == days)
        if stride.unit == "weekday":
            moves, exact = np.busday_count(first_day, days), exact & np.is_busday(days)
        else:
            moves = (days - first_day).astype(np.int64)
        return (moves + stride.size // 2) // stride.size, exact & (moves % stride.size == 0)

    def label(self, tick: int) -> str:
        """One tick, as a message shows it."""
        return re.sub(r" 00:00:00$", "", str(self.labels(np.array([tick]))[0]))

    def calendar(self, ticks: np.ndarray) -> np.ndarray:
        """GluonTS's time features [ticks, features], each within ±0.5."""
        if isinstance(self.step, int) or self.step.endswith(("ms", "us")):
            phases = [ticks % self.season / self.season - 0.5] if self.season > 1 else []
        else:
            from gluonts.time_feature import time_features_from_frequency_str

            dates = self.labels(ticks)
            phases = [feature(dates) for feature in time_features_from_frequency_str(self.step)]
        return np.array(phases, dtype=np.float32).reshape(len(phases), len(ticks)).T

    def state(self) -> dict[str, Any]:
        """Plain values only, so that it can be saved beside tensors."""
        origin, zone = self.origin, None
        if isinstance(origin, pd.Timestamp):
            # zoneinfo calls a zone's name `key`, and pytz `zone`. A fixed offset is part of the ISO text.
            zone = getattr(origin.tz, "key", None) or getattr(origin.tz, "zone", None)
            origin = origin.isoformat()
        state = {"origin": origin, "step": self.step, "season": self.season, "shared": self.shared}
        optional = {
            "timetable": self.timetable and astuple(self.timetable),
            "given_season": self.given_season,
        }
        return state | {"zone": zone} | {key: value for key, value in optional.items() if value}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Clock:
        origin = state["origin"]
        if isinstance(origin, str):
            origin = pd.Timestamp(origin)
            origin = origin.tz_convert(state["zone"]) if state["zone"] else origin
        timetable = Timetable(*state["timetable"]) if "timetable" in state else None
        return cls(
            origin, state["step"], state["season"], state["shared"], timetable, state.get("given_season")
        )


def _alone(date: pd.Timestamp) -> pd.DatetimeIndex:
    """An index made from a list would be in nanoseconds, whatever the year."""
    return pd.DatetimeIndex(np.array([date.asm8])).tz_localize("UTC").tz_convert(date.tz)


def _in_zone(wall: pd.DatetimeIndex, zone: Any) -> pd.DatetimeIndex:
    """A time that the clocks showed twice is the first of the two."""
    return wall.tz_localize(zone, np.ones(len(wall), bool), "shift_forward")


def _days_after(day: np.datetime64, moves: np.ndarray, stride: Stride) -> np.ndarray:
    if stride.unit == "day":
        return day + moves.astype("m8[D]")
    if stride.unit == "weekday":
        return np.busday_offset(day, moves, roll="forward")
    month = day.astype("M8[M]")
    months = month + moves.astype("m8[M]")
    last_days = (months + np.timedelta64(1, "M")).astype("M8[D]") - np.timedelta64(1, "D")
    return last_days if stride.month_end else np.minimum(months + (day - month), last_days)
