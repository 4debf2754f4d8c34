"""The evenly spaced clock that a panel's series share. Whole-number ticks stand for dates or integers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from cfbench.errors import InputError

# Steps in one cycle, by the unit that GluonTS reduces a frequency to.
_CYCLES = {"s": 3600, "min": 1440, "h": 24, "D": 7, "B": 5, "M": 12, "ME": 12, "Q": 4, "QE": 4}


def frequency_named(name: str) -> str:
    return to_offset(name).freqstr


def usual_season(freq: str) -> int:
    """GluonTS's seasonality, except that daily data has a week."""
    from gluonts.time_feature import norm_freq_str

    offset = to_offset(freq)
    season, remainder = divmod(_CYCLES.get(norm_freq_str(offset.name), 1), offset.n)
    return 1 if remainder else season


@dataclass(frozen=True)
class Clock:
    """Tick 0 is `origin`. `step` is a pandas frequency for dates, or a whole number for integers."""

    origin: pd.Timestamp | int = 0
    step: str | int = 1
    season: int = 1
    shared: bool = True  # False where equal ticks of two series are not the same moment, as on M4

    @classmethod
    def of_dates(cls, origin: str | pd.Timestamp, freq: str, shared: bool = True) -> Clock:
        return cls(pd.Timestamp(origin), freq, usual_season(freq), shared)

    @property
    def freq(self) -> str | None:
        """The pandas frequency, or None for a clock of integers."""
        return self.step if isinstance(self.step, str) else None

    def labels(self, ticks: np.ndarray) -> pd.Index:
        """The dates or integers of a flat array of ticks."""
        if isinstance(self.step, int):
            return pd.Index(self.origin + ticks * self.step)
        low, high = int(ticks.min(initial=0)), int(ticks.max(initial=0))
        try:
            after = pd.date_range(self.origin, periods=high + 1, freq=self.step)
            before = pd.date_range(end=self.origin, periods=1 - low, freq=self.step)[:-1]
        except (pd.errors.OutOfBoundsDatetime, OverflowError) as error:
            raise InputError(
                "The series run outside the years 1678 to 2261, which dates cannot hold. "
                "Number the steps instead."
            ) from error
        return before.append(after)[ticks - low]

    def calendar(self, ticks: np.ndarray) -> np.ndarray:
        """GluonTS's time features [ticks, features], each within ±0.5."""
        if self.freq is None:
            phases = [ticks % self.season / self.season - 0.5] if self.season > 1 else []
        else:
            from gluonts.time_feature import time_features_from_frequency_str

            dates = self.labels(ticks)
            phases = [feature(dates) for feature in time_features_from_frequency_str(self.freq)]
        return np.array(phases, dtype=np.float32).reshape(len(phases), len(ticks)).T

    def state(self) -> dict[str, Any]:
        """Plain values only, so that it can be saved beside tensors."""
        origin, zone = self.origin, None
        if isinstance(origin, pd.Timestamp):
            origin, zone = origin.isoformat(), origin.tz and str(origin.tz)
        return {**vars(self), "origin": origin, "zone": zone}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Clock:
        origin = state["origin"]
        if isinstance(origin, str):
            origin = pd.Timestamp(origin)
            origin = origin.tz_convert(state["zone"]) if state["zone"] else origin
        return cls(origin, state["step"], state["season"], state["shared"])
