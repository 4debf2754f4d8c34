import numpy as np
import pandas as pd
import pytest
import torch

from cfbench.data.readers import Layout, read_panel, read_table
from cfbench.data.readers.times import ticks_on
from cfbench.errors import InputError


def read(times, column="date", **layout):
    frame = pd.DataFrame({column: times, "a": np.arange(len(times)) + 0.5})
    return read_panel(frame, Layout(**layout))[0]


def following(panel):
    return panel.clock.label(int(panel.ends[0]))


def written(start, freq, form, periods=30):
    return pd.date_range(start, periods=periods, freq=freq).strftime(form)


@pytest.mark.parametrize(
    ("times", "step", "after"),
    [
        (written("2020-01", "MS", "%Y-%m"), "MS", "2022-07-01"),
        (written("2020-01", "MS", "%Y%m").astype(int), "MS", "2022-07-01"),
        (written("2020-01", "MS", "%YM%m"), "MS", "2022-07-01"),
        (written("2020-01", "MS", "%m/%Y"), "MS", "2022-07-01"),
        (written("2020-01", "MS", "%b-%y"), "MS", "2022-07-01"),
        (written("2020-01", "MS", "%B %Y"), "MS", "2022-07-01"),
        (written("2020-01", "MS", "%d/%m/%Y"), "MS", "2022-07-01"),
        (written("2020-01", "MS", "%m/%d/%Y"), "MS", "2022-07-01"),
        (written("1967-01", "ME", "%d.%m.%y"), "ME", "1969-07-31"),
        (written("2020-01", "MS", "%Y-%m-15"), "MS", "2022-07-15"),
        (written("2020-01", "BME", "%Y-%m-%d"), "ME", "2022-07-31"),
        (written("2020-01", "BMS", "%Y-%m-%d"), "MS", "2022-07-01"),
        (written("2020-01-06", "4W-MON", "%Y-%m-%d"), "4W-MON", "2022-04-25"),
        (written("2020-11-02", "W-MON", "%G-W%V"), "W-MON", "2021-05-31"),
        (written("2020-11-02", "W-MON", "%G%V"), "W-MON", "2021-05-31"),
        (written("2024-01-01", "B", "%Y-%m-%d"), "B", "2024-02-12"),
        (written("2024-01-01", "h", "%Y-%m-%dT%H:%M:%SZ"), "h", "2024-01-02 06:00:00+00:00"),
        (["Q3 2023", "Q4 2023", "Q1 2024"], "QS-JAN", "2024-04-01"),
        (pd.period_range("2023Q3", periods=3, freq="Q"), "QS-JAN", "2024-04-01"),
        (pd.period_range("2024-01-07", periods=3, freq="W"), "W-SUN", "2024-01-28"),
        (pd.date_range("2020-12-31", periods=3, freq="YE").date, "YE-DEC", "2023-12-31"),
        (
            pd.date_range("2024-03-29", periods=9, freq="D", tz="Europe/Zurich"),
            "D",
            "2024-04-07 00:00:00+02:00",
        ),
        (pd.date_range("2024-03-29", periods=9, freq="D", tz="Europe/Zurich").astype(str), "D", "2024-04-07"),
        (pd.date_range("2024-03-29", periods=40, freq="6h").tz_localize("Europe/Zurich"), "6h", "2024-04-08"),
        (["1600-01-01", "1601-01-01", "1602-01-01"], "YS-JAN", "1603-01-01"),
        (pd.to_timedelta([0, 5, 10], "s"), 5, "15"),
        ([1990, 1995, 2000], 5, "2005"),
        (np.arange(50) / 12 + 1990, 1, "50"),
    ],
)
def test_the_frequency_is_found_and_the_times_go_on(times, step, after):
    panel = read(times)
    assert panel.values[0].tolist() == (np.arange(len(times)) + 0.5).tolist()
    assert (panel.clock.step, following(panel)) == (step, after)


def test_options_settle_what_the_file_cannot():
    days = ["01/02/2024", "02/02/2024", "03/02/2024"]
    assert following(read(days, dayfirst=True)) == "2024-02-04"
    assert following(read(days, dayfirst=False)) == "2024-04-02"
    assert following(read([45683, 45684], freq=1)) == "45685"
    assert following(read([2022, 2023], "year", freq="Y")) == "2024-01-01"
    assert read([1, 2, 3], season=52).clock.season == 52


def test_a_date_and_a_time_in_two_columns():
    times = pd.date_range("2024-01-30", periods=60, freq="h")
    for parts in [{"Time": times.strftime("%H:%M")}, {"hour": times.hour}]:
        panel, _ = read_panel(pd.DataFrame({"Date": times.strftime("%d.%m.%Y"), **parts, "load": 1.5}))
        assert (panel.ids, panel.length, following(panel)) == (("load",), 60, "2024-02-01 12:00:00")


def test_uneven_times_are_rounded_only_when_asked():
    jitter = pd.to_timedelta(np.random.default_rng(0).integers(-20, 20, 40), "s")
    times = pd.date_range("2024-01-01", periods=40, freq="10min") + jitter
    with pytest.raises(InputError, match=r"dataset\.freq="):
        read(times)
    panel = read(times, freq="10min")
    assert panel.observed.all() and following(panel) == "2024-01-01 06:40:00"


@pytest.mark.parametrize("order", [1, -1])
def test_local_times_through_a_change_of_clocks_need_their_zone(order):
    times = pd.date_range("2024-10-26", periods=60, freq="h", tz="Europe/Zurich").tz_localize(None)[::order]
    with pytest.raises(InputError, match=r"dataset\.timezone="):
        read(times)
    panel = read(times, timezone="Europe/Zurich")
    assert panel.values[0].tolist()[::order] == (np.arange(60) + 0.5).tolist()


def test_weeks_that_end_on_different_days_are_not_taken_for_sparse_days():
    weeks = [
        pd.date_range(start, periods=9, freq="7D") for start in ("2024-01-07", "2024-01-07", "2024-01-08")
    ]
    frame = pd.DataFrame({"unique_id": np.repeat(list("abc"), 9), "ds": np.concatenate(weeks), "y": 1.0})
    with pytest.raises(InputError, match="series 'c'"):
        read_panel(frame)
    panel, _ = read_panel(frame, Layout(freq="W"))
    assert panel.observed.all() and panel.ends.unique().tolist() == [9]


def test_days_without_sales_become_zeros_from_a_series_start_to_the_last_day():
    days = pd.Timestamp("2024-01-05") + pd.to_timedelta([0, 1, 4, 6, 2, 3], "D")
    frame = pd.DataFrame({"item": list("aaaabb"), "date": days, "sales": [1, 2, 3, 4, 5, 6]})
    panel, _ = read_panel(frame, Layout(missing="zero"))
    np.testing.assert_array_equal(panel.with_gaps(), [[1, 2, 0, 0, 3, 0, 4], [np.nan, np.nan, 5, 6, 0, 0, 0]])
    masked, _ = read_panel(frame)
    assert masked.observed.sum() == 6 and torch.equal(masked.ends, torch.tensor([7, 4]))


def test_a_scenario_table_gives_texts_numbers_and_ticks(tmp_path):
    path = tmp_path / "scenario.csv"
    path.write_text(
        "Price cut\n\nUnique ID;Column;Start;Value\n007;;13.01.2024;0,9\n;price;;-2\nNA;;14.01.2024;x\n"
    )
    table, clock = read_table(path), read(written("2024-01-01", "D", "%Y-%m-%d")).clock
    assert table.texts(table.find("unique_id")).tolist() == ["007", "", "NA"]
    np.testing.assert_array_equal(ticks_on(table, ["Start"], clock), [12, np.nan, 13])
    with pytest.raises(InputError, match=r"scenario\.csv, row 6: 'x'"):
        table.numbers("Value")
    with pytest.raises(InputError, match=r"row 4: '13\.01\.2024' is not on the data's clock"):
        ticks_on(table, ["Start"], read(written("2024-01-01", "W", "%Y-%m-%d")).clock)
    with pytest.raises(InputError, match="not a step number"):
        ticks_on(table, ["Start"], read([1, 2, 3]).clock)
