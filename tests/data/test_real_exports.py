"""The layouts of public sources are read, or the error names the option that reads them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cfbench.data.readers import Layout, read_panel
from cfbench.errors import InputError

FAULTS = Path(__file__).parents[1] / "inputs/faults"
DAYS = pd.date_range("2024-01-01", periods=10)


@pytest.mark.parametrize(
    ("name", "layout", "way_on", "shape"),
    [
        ("blank_id_part.csv", {}, None, (4, 60)),
        ("m5_wide.csv", {}, None, (6, 100)),
        ("opening_hours.csv", {}, None, (3, 320)),
        ("year_by_month.csv", {}, None, (1, 240)),
        ("two_markets_merged.csv", {}, ("id", "[city,market]"), (20, 36)),
        ("semi_monthly.csv", {}, ("freq", "listed"), (1, 96)),
        ("epi_week53.csv", {}, ("freq", "listed"), (1, 157)),
        ("mixed_code_covariate.csv", {"known": "StateHoliday"}, ("categorical", "[StateHoliday]"), (3, 120)),
        ("trends_lt1.csv", {}, ("flagged", "number"), (1, 60)),
        ("eurostat_flags.tsv", {}, ("flagged", "number"), (3, 36)),
    ],
)
def test_a_file_is_read_at_once_or_with_the_option_that_its_error_names(name, layout, way_on, shape):
    if way_on:
        key, value = way_on
        with pytest.raises(InputError, match=re.escape(f"dataset.{key}={value}")):
            read_panel(FAULTS / name, Layout(**layout))
        layout = layout | {key: value[1:-1].split(",") if value.startswith("[") else value}
    assert read_panel(FAULTS / name, Layout(**layout))[0].values.shape == shape


def test_months_in_the_header_run_on_through_the_years():
    table = pd.read_csv(FAULTS / "year_by_month.csv", index_col=0)
    panel, _ = read_panel(FAULTS / "year_by_month.csv")
    assert panel.values[0].tolist() == table.to_numpy().ravel().tolist() and panel.clock.freq == "MS"
    both = pd.concat({"north": table, "south": 2 * table}, names=["region"]).assign(Annual=1.5)
    panel, _ = read_panel(both)
    assert panel.ids == ("north", "south") and panel.values[1].tolist() == (2 * panel.values[0]).tolist()


@pytest.mark.parametrize(
    ("names", "layout"),
    [
        ([f"{hour:02}:00" for hour in range(24)], {}),
        ([f"HE{hour}" for hour in range(1, 25)], {}),
        ([f"h{hour}" for hour in range(1, 25)], {"time": ["date", "header"]}),
        (range(1, 49), {"time": ["date", "header"]}),
    ],
)
def test_a_day_in_each_row(names, layout):
    values = np.arange(len(DAYS) * len(names)) + 0.5
    table = pd.DataFrame(values.reshape(len(DAYS), -1), DAYS.rename("date"), names)
    if layout:
        with pytest.raises(InputError, match=re.escape("dataset.time=date or dataset.time=[date,header]")):
            read_panel(table)
        assert read_panel(table, Layout(time="date"))[0].series == len(names)
    panel, _ = read_panel(table, Layout(**layout))
    assert panel.values.tolist() == [values.tolist()] and panel.clock.label(len(values)) == "2024-01-11"


def test_columns_in_another_order_a_month_less_or_a_total_change_no_layout(tmp_path):
    def shape(text):
        (tmp_path / "a.csv").write_text(text)
        return read_panel(tmp_path / "a.csv")[0].values.shape

    assert shape(pd.read_csv(FAULTS / "m5_wide.csv").iloc[:, ::-1].to_csv(index=False)) == (6, 100)
    assert shape(pd.read_csv(FAULTS / "year_by_month.csv").iloc[:, :-1].to_csv(index=False)) == (1, 239)
    assert shape((FAULTS / "blank_id_part.csv").read_text() + "Total," + ",80" * 60 + "\n") == (4, 60)


def test_a_frame_without_columns_is_refused():
    with pytest.raises(InputError, match="holds numbers to forecast"):
        read_panel(pd.DataFrame(index=range(3)))


def test_years_or_days_in_the_header_with_their_parts_down_the_side(tmp_path):
    months = pd.read_csv(FAULTS / "year_by_month.csv", index_col=0)
    hours = pd.DataFrame(np.arange(240).reshape(10, 24) + 0.5, DAYS.astype(str))
    for table, name in ((months, "Monat"), (hours, "hour")):
        table.T.to_csv(tmp_path / "a.csv", index_label=name)
        assert read_panel(tmp_path / "a.csv")[0].values.tolist() == [table.to_numpy().ravel().tolist()]


@pytest.mark.parametrize("tickers", [["AA"], ["AA", "BB"]])
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_two_header_rows_are_read_as_their_frame_is(tmp_path, tickers, suffix):
    columns = pd.MultiIndex.from_product([["Close", "Open"], tickers], names=["Price", "Ticker"])
    frame = pd.DataFrame(np.arange(20 * len(tickers)).reshape(10, -1) + 0.5, DAYS.rename("Date"), columns)
    path = tmp_path / f"prices{suffix}"
    frame.to_csv(path) if suffix == ".csv" else frame.to_excel(path)
    pd.testing.assert_frame_equal(read_panel(path)[0].to_frame(), read_panel(frame)[0].to_frame())


def test_years_above_quarters(tmp_path):
    (tmp_path / "a.csv").write_text(
        ",2020,,,,2021,,,\nshop,Q1,Q2,Q3,Q4,Q1,Q2,Q3,Q4\na,1,2,3,4,5,6,7,9\nb,2,2,3,4,5,6,7,8\n"
    )
    panel, _ = read_panel(tmp_path / "a.csv")
    assert (panel.ids, panel.length, panel.clock.label(8)) == (("a", "b"), 8, "2022-01-01")


@pytest.mark.parametrize(
    ("flagged", "expected"),
    [
        ("number", [1, 0.5, 100, 5.5, 6, 7, np.nan, 8]),
        ("missing", [1, *[np.nan] * 6, 8]),
    ],
)
def test_flags_and_limits(flagged, expected):
    frame = pd.DataFrame({"t": range(8), "y": ["1", "<1", ">100", "5.5 ep", "6*", "7 (r)", ": c", "8"]})
    np.testing.assert_array_equal(read_panel(frame, Layout(flagged=flagged))[0].with_gaps()[0], expected)


def test_a_unit_is_no_flag_and_a_mostly_flagged_series_is_not_dropped():
    with pytest.raises(InputError, match="'5 m'"):
        read_panel(pd.DataFrame({"t": [1, 2, 3], "y": ["1", "5 m", "2"]}), Layout(flagged="number"))
    frame = pd.DataFrame({"date": DAYS, "rare": ["<1"] * 9 + ["2"], "usual": 50})
    assert read_panel(frame, Layout(flagged="number"))[0].ids == ("rare", "usual")


def shops(count=4, **columns):
    frame = pd.DataFrame({"town": np.repeat(list("abcd"[:count]), 10), "date": np.tile(DAYS, count)})
    return frame.assign(sales=np.arange(len(frame)) + 0.5, **columns)


@pytest.mark.parametrize("labels", [list("vwxyz"), [11, 12, 13, 14, 15]])
def test_series_that_follow_one_another_are_not_joined_in_silence(labels):
    frame = shops(branch=np.repeat(labels, [10, 10, 10, 5, 5]))
    with pytest.raises(InputError, match=re.escape("dataset.id=[town,branch]")):
        read_panel(frame)
    assert [read_panel(frame, Layout(id=ids))[0].series for ids in ("town", "branch")] == [4, 5]


def test_nor_are_two_that_make_up_a_whole_file():
    frame = shops(1, branch=np.repeat(["old", "new"], 5))
    with pytest.raises(InputError, match=re.escape("dataset.id=[branch]")):
        read_panel(frame)
    assert read_panel(frame, Layout(columns="sales"))[0].length == 10


def test_prices_flags_and_labels_that_come_back_raise_no_question():
    later = np.tile(np.arange(10) > 4, 4)
    cents = np.repeat([100, 200, 300, 400], 10) + later
    frame = shops(cents=cents, promo=later.astype(int), weather=["sun", "rain"] * 20)
    assert read_panel(frame)[0].ids == tuple("abcd")


@pytest.mark.parametrize(
    ("time", "times", "count"), [("year", range(2001, 2011), 12), ("date", DAYS, 24), ("date", DAYS, 48)]
)
def test_one_series_is_not_cut_into_its_months_or_hours_in_silence(time, times, count):
    values = np.arange(10 * count) + 0.5
    frame = pd.DataFrame(
        {time: np.repeat(times, count), "no": np.tile(np.arange(count) + 1, 10), "y": values}
    )
    with pytest.raises(InputError, match=re.escape(f"dataset.id=[no] or dataset.time=[{time},no]")):
        read_panel(frame)
    assert read_panel(frame, Layout(time=[time, "no"]))[0].values.tolist() == [values.tolist()]
    assert read_panel(frame.rename(columns={"no": "store"}))[0].series == count


def test_a_stray_label_moves_neither_the_parts_of_an_id_nor_the_other_categories():
    index = pd.MultiIndex.from_product(
        [["1", "2", "10"], list("xyz"), DAYS], names=["store", "brand", "date"]
    )
    frame = pd.DataFrame({"sales": 1.5}, index).reset_index()
    stray = pd.concat([frame, frame[:1].assign(store="TEST")], ignore_index=True)
    clean, other = (read_panel(data, Layout(static="store"))[0] for data in (frame, stray))
    assert [name for name in other.ids if "TEST" not in name] == list(clean.ids)
    assert other.covariates["store"].categories == (*clean.covariates["store"].categories, "TEST")
