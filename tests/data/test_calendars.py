"""A random panel on a calendar that pandas makes, in any layout, reads back and goes on as pandas does."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.tseries import offsets

from cfbench.data.clock import Clock
from cfbench.data.readers import Layout, read_panel, read_planned, read_table
from cfbench.data.readers.times import ticks_on
from cfbench.errors import InputError

AHEAD = 30


def open_on(weekmask, start="09:00", end="17:00"):
    return offsets.CustomBusinessHour(weekmask=weekmask, start=start, end=end)


# The offset, steps that show it, its season, and the frequency to set.
CALENDARS = {
    "hours": ("h", 60, 24, None),
    "weekdays": ("B", 40, 5, None),
    "half-years": ("2QS-JAN", 20, 2, None),
    "office hours": ("bh", 170, 8, None),
    "a lunch break": (open_on("1111110", ["08:30", "14:30"], ["12:30", "18:30"]), 200, 8, None),
    "all hours but one": (open_on("1111100", "00:00", "23:00"), 400, 23, None),
    "six days": (offsets.CDay(weekmask="1111110"), 60, 6, None),
    "Sunday to Thursday": (offsets.CDay(weekmask="1111001"), 60, 5, None),
    "three days": (offsets.CDay(weekmask="1010100"), 40, 3, None),
    "weekends": (offsets.CDay(weekmask="0000011"), 30, 2, None),
    "1st and 15th": ("SMS", 60, 24, "listed"),
    "15th and last": ("SME", 60, 24, "listed"),
}


def long_of(wide):
    return wide.reset_index().melt("ds", var_name="unique_id", value_name="y").dropna()


def in_parts(wide):
    long = long_of(wide).sample(frac=1, random_state=0)
    return long.assign(date=long["ds"].dt.strftime("%d %b %Y"), time=long["ds"].dt.time).drop(columns="ds")


LAYOUTS = {
    "long.csv": lambda wide, path: long_of(wide).to_csv(path, index=False),
    "long.parquet": lambda wide, path: long_of(wide).to_parquet(path),
    "long.feather": lambda wide, path: long_of(wide).reset_index(drop=True).to_feather(path),
    "wide.csv": lambda wide, path: wide.to_csv(path, sep=";", decimal=","),
    "rows.csv": lambda wide, path: wide.T.to_csv(path),
    "parts.csv": lambda wide, path: in_parts(wide).to_csv(path, index=False),
}


@pytest.mark.parametrize("calendar", CALENDARS)
@settings(max_examples=8)
@given(st.integers(0, 2**32), st.sampled_from(list(LAYOUTS)))
def test_a_panel_reads_back_and_its_calendar_goes_on(tmp_path_factory, calendar, seed, layout):
    offset, steps, season, freq = CALENDARS[calendar]
    random = np.random.default_rng(seed)
    start = pd.Timestamp("2015-01-01 09:30" if "lunch" in calendar else "2015-01-01")
    dates = pd.date_range(start + pd.Timedelta(days=random.integers(999)), periods=steps + AHEAD, freq=offset)
    values = random.normal(size=(steps, 3)).round(4)
    values[:-1, 1:][random.random((steps - 1, 2)) < 0.1] = np.nan
    wide = pd.DataFrame(values, dates[:steps].rename("ds"), ["007", "NA", "b"])
    path = tmp_path_factory.getbasetemp() / layout
    LAYOUTS[layout](wide, path)
    panel, _ = read_panel(path, Layout(freq=freq))
    np.testing.assert_array_equal(panel.with_gaps(), values.T)
    clock, ticks = Clock.restore(panel.clock.state()), np.arange(steps + AHEAD)
    assert clock.labels(ticks).equals(dates) and clock.season == season
    found, exact = clock.ticks(dates)
    assert found.tolist() == ticks.tolist() and exact.all()


def read(dates, **layout):
    return read_panel(pd.DataFrame({"ds": dates, "y": np.arange(len(dates)) + 0.5}), Layout(**layout))[0]


def ahead(panel, steps=1):
    return [panel.clock.label(int(panel.ends[0]) + step) for step in range(steps)]


@given(st.integers(0, 2**32), st.sampled_from(["h", "D"]), st.integers(2, 5), st.floats(0.02, 0.3))
def test_random_gaps_are_no_pattern(seed, freq, weeks, share):
    dates = pd.date_range("2024-01-01", pd.Timestamp("2024-01-01") + pd.Timedelta(weeks=weeks), freq=freq)
    kept = np.random.default_rng(seed).random(len(dates)) > share
    assert read(dates[kept]).clock.freq == freq


def test_a_holiday_is_a_gap_in_the_pattern_and_short_saturdays_make_the_week_the_season():
    hours = pd.date_range("2024-01-01", "2024-02-17 12:00", freq=open_on("1111110"))
    hours = hours[(hours.dayofweek < 5) | (hours.hour < 13)]
    panel = read(hours[hours.normalize() != "2024-01-15"])
    assert (panel.length, int((~panel.observed).sum()), panel.clock.season) == (len(hours), 8, 44)
    assert ahead(panel) == ["2024-02-19 09:00:00"]


def test_opening_hours_follow_the_wall_clock_through_daylight_saving():
    hours = pd.date_range("2024-03-04", "2024-04-12 16:00", freq="bh").tz_localize("Europe/Zurich")
    panel = read(hours.tz_convert("UTC"), timezone="Europe/Zurich")
    assert panel.observed.all() and ahead(panel) == ["2024-04-15 09:00:00+02:00"]


def test_a_frequency_or_zeros_keep_the_closed_hours_as_steps():
    hours = pd.date_range("2024-01-01", periods=160, freq="bh")
    assert read(hours, freq="h").clock.freq == read(hours, missing="zero").clock.freq == "h"


def test_a_day_covers_its_opening_hours_and_a_closed_hour_is_refused():
    clock = read(pd.date_range("2024-01-01", periods=160, freq="bh")).clock
    table = read_table(pd.DataFrame({"day": ["2024-01-29"], "night": ["2024-01-29 20:00"]}))
    assert ticks_on(table, ["day"], clock, periods=True).tolist() == [[160], [167]]
    with pytest.raises(InputError, match="nearest step is 2024-01-29 16:00"):
        ticks_on(table, ["night"], clock)


def test_listed_trading_days_go_on_without_their_holidays():
    days = pd.bdate_range("2023-10-02", "2024-01-05").drop(["2023-12-25", "2024-01-01"])
    panel = read(days, freq="listed")
    assert panel.observed.all() and ahead(panel, 2) == ["2024-01-08", "2024-01-09"]


def test_fiscal_months_of_four_four_and_five_weeks():
    ends = pd.Timestamp("2019-02-02") + pd.to_timedelta(np.cumsum([4, 4, 5] * 13), "W")
    with pytest.raises(InputError, match=r"dataset\.freq=listed"):
        read(ends[:36])
    panel = read(ends[:36], freq="listed")
    assert panel.labels(torch.arange(3)).equals(ends[36:]) and panel.clock.season == 12


def test_rows_without_values_give_the_listed_times_ahead():
    dates = pd.to_datetime(
        ["2020-01-03", "2020-02-20", "2020-03-01", "2020-07-07", "2020-07-09", "2021-01-01"]
    )
    frame = pd.DataFrame({"ds": dates, "y": [1, 2, 3, 4, None, None], "price": np.arange(6) + 0.5})
    layout = Layout(freq="listed", known="price")
    panel, _ = read_panel(frame, layout)
    assert ahead(panel, 2) == ["2020-07-09", "2021-01-01"]
    assert read_planned(frame, panel, 2, layout)[0]["price"].tolist() == [[4.5, 5.5]]


@pytest.mark.parametrize(
    ("parts", "count", "following"),
    [
        (lambda year, n: {"year": year, "period": n}, 13, "202301"),
        (lambda year, n: {"Fiscal Year": f"FY{year}", "Fiscal Period": f"P{n:02}"}, 13, "202301"),
        (lambda year, n: {"period": f"{year}-P{n}"}, 12, "202301"),
        (lambda year, n: {"period": 100 * year + n}, 13, "202301"),
        (lambda year, n: {"year": year, "period": f"M{n:02}"}, 12, "2023-01-01"),
        (lambda year, n: {"Jahr": year, "Quartal": f"Q{n}"}, 4, "2023-01-01"),
        (lambda year, n: {"year": year, "semester": n}, 2, "2023-01-01"),
        (lambda year, n: {"when": f"{year}-S{n}"}, 2, "2023-01-01"),
        (lambda year, n: {"when": f"H{n} {year}"}, 2, "2023-01-01"),
    ],
)
def test_a_year_and_its_periods_are_one_time(parts, count, following):
    frame = pd.DataFrame([parts(year, n) for year in (2020, 2021, 2022) for n in range(1, count + 1)])
    panel, _ = read_panel(frame.assign(y=np.arange(len(frame)) + 0.5))
    assert panel.values.tolist() == [(np.arange(len(frame)) + 0.5).tolist()]
    assert (panel.clock.season, ahead(panel)) == (count, [following])


def test_years_with_different_numbers_of_periods_must_be_listed():
    frame = pd.DataFrame([(y, p, 1.5) for y, n in [(2020, 3), (2021, 4), (2022, 3)] for p in range(1, n + 1)])
    frame.columns = ["year", "period", "y"]
    with pytest.raises(InputError, match=r"2020 has no period 4.*dataset\.freq=listed"):
        read_panel(frame)
    assert ahead(read_panel(frame, Layout(freq="listed"))[0]) == ["202301"]
