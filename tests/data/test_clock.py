import numpy as np
import pandas as pd
import pytest
from gluonts.time_feature import get_seasonality

from cfbench.data.clock import Clock, frequency_named, usual_season
from cfbench.errors import InputError

FREQUENCIES = [
    "250ms",
    "30s",
    "15min",
    "h",
    "6h",
    "D",
    "3D",
    "B",
    "W-SUN",
    "2W-WED",
    "MS",
    "ME",
    "2MS",
    "QS-JAN",
    "QE-DEC",
    "YS-JAN",
    "YE-JUN",
]


@pytest.mark.parametrize("zone", [None, "Europe/Zurich"])
@pytest.mark.parametrize("freq", FREQUENCIES)
def test_labels_are_those_of_pandas_and_ticks_undo_them(freq, zone):
    dates = pd.date_range("2024-03-28", periods=120, freq=freq, tz=zone)
    clock, ticks = Clock.of_dates(dates[20], freq), np.arange(-20, 100)
    assert clock.labels(ticks).equals(dates)
    found, exact = clock.ticks(dates)
    assert found.tolist() == ticks.tolist() and exact.all()
    assert Clock.restore(clock.state()).labels(ticks).equals(dates)
    assert (np.abs(clock.calendar(ticks)) <= 0.5).all()


@pytest.mark.parametrize("freq", ["30s", "15min", "7min", "h", "5h", "B", "W", "MS", "ME", "QE", "YE"])
def test_seasons_are_gluonts(freq):
    assert usual_season(freq) == get_seasonality(freq)


def test_a_day_of_the_month_is_kept():
    labels = Clock(pd.Timestamp("2024-01-30"), "MS").labels(np.arange(3))
    assert labels.strftime("%m-%d").tolist() == ["01-30", "02-29", "03-30"]


def test_dates_go_on_past_what_nanoseconds_hold():
    assert Clock.of_dates("1750-01-01", "YS").labels(np.array([800]))[0].year == 2550


def test_a_quarter_is_named_by_its_first_or_last_month():
    ticks, exact = Clock.of_dates("2024-03-31", "QE").ticks(
        pd.to_datetime(["2024-04-01", "2024-05-01", "2024-06-30"])
    )
    assert ticks.tolist() == [1, 1, 1] and exact.tolist() == [True, False, True]


def test_old_frequency_names_work_and_unknown_ones_are_refused():
    assert [frequency_named(name) for name in ("H", "15T", "M")] == ["h", "15min", "ME"]
    for name in ("fortnightly", "SMS", "0D"):
        with pytest.raises(InputError, match="not a frequency"):
            frequency_named(name)
