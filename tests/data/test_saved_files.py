"""Files as users save them give the panel of a clean one, or an error that says where the fault is."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import xlwt

from cfbench.data.readers import Layout, read_panel
from cfbench.data.readers.file import FileSource
from cfbench.errors import InputError

INPUTS = Path(__file__).parents[1] / "inputs"
CLEAN = (INPUTS / "clean.csv").read_text("utf-8")
LONG = pd.read_csv(INPUTS / "clean.csv", dtype={"unique_id": str}, keep_default_na=False, parse_dates=["ds"])
WIDE = LONG.pivot(index="ds", columns="unique_id", values="y")


def assert_is_clean(panel):
    assert panel.ids == ("007", "NA", "Zürich")
    assert np.array_equal(panel.with_gaps().numpy(), WIDE.to_numpy().T)
    assert panel.labels(torch.tensor([0])).tolist() == [pd.Timestamp("2024-05-20")] * 3
    assert (panel.clock.freq, panel.clock.season) == ("D", 7)


def with_values(write, separator=","):
    return LONG.assign(y=LONG.y.map(write)).to_csv(index=False, sep=separator)


def with_dates(form):
    return LONG.to_csv(index=False, date_format=form)


def read_text(folder, text, **layout):
    (folder / "data.csv").write_text(text, "utf-8", newline="")
    return read_panel(folder / "data.csv", Layout(**layout))


@pytest.mark.parametrize("path", [INPUTS / "clean.csv", *sorted(INPUTS.glob("same_*"))], ids=lambda p: p.stem)
def test_sample_files_hold_the_same_data(path):
    assert_is_clean(read_panel(path)[0])


SAVED = {
    "old line ends": CLEAN.replace("\n", "\r"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "export details": "sep=,\n# Exported: 2024-06-01\nReport,Sales\n\n" + CLEAN,
    "group names": "Who,When,How much\n" + CLEAN,
    "units": CLEAN.replace("\n", "\nname,day,kg\n", 1),
    "totals and a footnote": CLEAN + "Total,,239165.85\n\nSource: the tills\n",
    "wide totals": WIDE.to_csv() + "Total,1,2,3\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "two files joined": CLEAN + CLEAN,
    "decomposed accent": CLEAN.replace("ü", "u\u0308", 9),
    "index column": LONG.to_csv(),
    "row numbers called id": LONG.rename(columns={"unique_id": "shop"}).to_csv(index_label="id"),
    "other words": LONG.set_axis(["Filiale", "Datum", "Umsatz"], axis=1).to_csv(index=False),
    "no header": LONG.to_csv(index=False, header=False),
    "remarks": LONG.assign(remark=[f"line\n{row}, checked" for row in LONG.index]).to_csv(index=False),
    "a series a row": WIDE.T.to_csv(),
    "date in parts": LONG.assign(day=LONG.ds.dt.day, year=2024, month=LONG.ds.dt.month)
    .drop(columns="ds")
    .to_csv(),
    "calendar columns": WIDE.assign(year=2024, month=WIDE.index.month).to_csv(),
    "thousands commas": with_values("{:,}".format),
    "thousands points": with_values(lambda y: f"{y:,}".translate(str.maketrans(",.", ".,")), ";"),
    "thousands spaces": with_values(lambda y: f"{y:,}".translate(str.maketrans(",.", "\u202f,"))),
    "apostrophes": with_values(lambda y: f"{y:,}".replace(",", "'")),
    "currency": with_values("$ {:,}".format),
    "exponents": with_values("{:.6E}".format),
    "spreadsheet days": LONG.assign(ds=(LONG.ds - pd.Timestamp("1899-12-30")).dt.days).to_csv(index=False),
    **{
        form: with_dates(form)
        for form in [
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%m/%d/%y",
            "%d.%m.%y",
            "%y-%m-%d",
            "%Y/%m/%d",
            "%Y%m%d",
            "%d %b %Y",
            "%d-%b-%y",
        ]
    },
    "long month": with_dates("%A, %B %d, %Y"),
    "twelve hours": with_dates("%m/%d/%Y %I:%M:%S %p"),
    "unix time": LONG.assign(ds=LONG.ds.astype("int64") // 10**6).to_csv(index=False),
}


@pytest.mark.parametrize("name", SAVED)
def test_other_ways_to_save_the_same_data(tmp_path, name):
    assert_is_clean(read_text(tmp_path, SAVED[name])[0])


def test_awkward_paths(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "Zürich [old] (1).CSV.GZ").write_bytes(gzip.compress(CLEAN.encode()))
    dataset = FileSource("~/Zürich [old] (1).CSV.GZ", horizon=7).load(0)
    assert dataset.name == "Zürich [old] (1)"
    assert_is_clean(dataset.panel)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    (tmp_path / "data.csv").write_text(CLEAN, encoding)
    with pytest.raises(InputError, match=r"dataset\.encoding="):
        read_panel(tmp_path / "data.csv")
    assert_is_clean(read_panel(tmp_path / "data.csv", Layout(encoding=encoding))[0])


def test_the_sheet_with_data_is_found_and_a_choice_is_asked_for(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Sales by shop"]}).to_excel(book, sheet_name="Cover", index=False)
        WIDE.to_excel(book, sheet_name="Sales", startrow=2, startcol=1)
    assert_is_clean(read_panel(path)[0])
    with pd.ExcelWriter(path, mode="a") as book:
        (2 * WIDE[:9]).to_excel(book, sheet_name="Budget")
    with pytest.raises(InputError, match=r"'Sales', 'Budget'.*dataset\.sheet="):
        read_panel(path)
    assert_is_clean(read_panel(path, Layout(sheet="Sales"))[0])


@pytest.mark.parametrize("name", ["runs_missing_days", "runs_empty_cells"])
def test_gaps_are_masked_in_place(name):
    panel = FileSource(INPUTS / f"{name}.csv", horizon=7).load(0).panel
    assert (~panel.observed).sum() == 3
    assert np.array_equal(panel.values[panel.observed], WIDE.to_numpy().T[panel.observed])


def test_a_short_series_is_named():
    dataset = FileSource(INPUTS / "runs_one_short_series.csv", horizon=7).load(0)
    assert_is_clean(dataset.panel)
    assert "'new'" in dataset.notes[-1]


@pytest.mark.parametrize(
    ("name", "steps", "following"),
    [
        ("runs_month_ends", 72, "2024-01-31 00:00:00"),
        ("runs_daylight_saving", 140, "2024-10-29 19:00:00+01:00"),
    ],
)
def test_no_step_is_lost_or_doubled(name, steps, following):
    panel, _ = read_panel(INPUTS / f"{name}.csv")
    assert np.array_equal(panel.with_gaps(), WIDE.to_numpy().T[:, :steps])
    assert str(panel.labels(torch.tensor([0]))[0]) == following


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("refused_conflicting_duplicate", "row 422, series 'Zürich': 2024-01-31 is also in row 32"),
        ("refused_text_in_values", "row 57, series 'Zürich': 'see note'"),
    ],
)
def test_refusals_name_file_row_and_series(name, message):
    with pytest.raises(InputError, match=f"{name}.csv, {message}"):
        read_panel(INPUTS / f"{name}.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of data"),
        ("unique_id,ds,y\n", "no rows of data"),
        ("Title\n\n   \n" + CLEAN.replace("1417.89", "inf"), "row 6, series 'Zürich': 'y' is infinite"),
        (CLEAN.replace("1417.89", "1,417.89"), "row 3: there are more cells"),
        (CLEAN.replace("2024-01-02", "2024-02-30", 1), "row 3, series 'Zürich': '2024-02-30' is not a date"),
        (CLEAN.replace("2024-01-02", "today", 1), "'today' is not a date"),
        (CLEAN.replace("2024-01-02", "", 1), "row 3, series 'Zürich': the time is empty"),
        (CLEAN.replace("2024-01-02", "2042-01-02", 1), "row 3.* steps from the nearest"),
        (CLEAN.replace("2024-01-02", "2024-01-02 09:30", 1), r"row 3.* off the even steps.*dataset\.freq="),
        (CLEAN.replace("Zürich", "", 1), "row 2: 'unique_id' is empty"),
        ('t,y,note\n1,5,\n2,6,"big\n3,7,\n4,8,\n', "row 3: a quote is opened"),
        ("unique_id,Woche,y\na,1,5\nb,1,6\na,3,7\nb,3,8\n", "'Woche' may be a time"),
        ("date,a,a\n2024-01-01,1,2\n", "more than one column is called 'a'"),
        ("date,y\n01/02/2024,1\n02/02/2024,2\n03/02/2024,3\n", r"row 2.*dataset\.dayfirst="),
        ("t;a\n1;1.234\n2;2.345\n", r"row 2.*'1.234'.*dataset\.decimal="),
        ("y\n1,5\n2,5\n3,5\n", "more cells than the header"),
        ("shop,t,cost,profit\na,1,1.5,2.5\nb,1,1.5,2.5\n", r"'cost', 'profit'.*dataset\.value="),
        ("from,to,y\n2024-01-01,2024-01-02,1\n", r"'from', 'to'.*dataset\.time="),
        ("Laden,Woche,Umsatz\na,KW1,1\na,KW2,2\n", r"no time column.*dataset\.time="),
    ],
)
def test_faults_and_true_ambiguities_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, text)


@pytest.mark.parametrize(
    ("cells", "layout", "numbers"),
    [
        ("1.234 2.345", {"decimal": "comma"}, [1234, 2345]),
        ("1.234 2.345", {"decimal": "point"}, [1.234, 2.345]),
        ("987 1.230 1.234", {}, [987, 1230, 1234]),
        ("0.987 1.234", {}, [0.987, 1.234]),
        ("−1,5 (2,5) 3,5- 50%", {}, [-1.5, -2.5, -3.5, 0.5]),
        ("1 #N/A n/a - ２", {}, [1, np.nan, np.nan, np.nan, 2]),
    ],
)
def test_numbers(tmp_path, cells, layout, numbers):
    text = "t;a\n" + "".join(f"{step};{cell}\n" for step, cell in enumerate(cells.split()))
    np.testing.assert_array_equal(read_text(tmp_path, text, **layout)[0].with_gaps()[0], numbers)


def test_an_empty_row_is_a_gap_where_the_rows_are_the_steps(tmp_path):
    panel, notes = read_text(tmp_path, "a,b\n1.5,2\n2.5,3\n,\n4.5,7\n5.5,1\n")
    assert panel.observed[0].tolist() == [True, True, False, True, True]
    assert any("empty rows" in note for note in notes)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.xlsx", "a.jsonl", "a.tsf", "a.pdf"])
def test_a_damaged_or_foreign_file_is_a_short_error(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(CLEAN.encode())[:300])
    with pytest.raises(InputError, match=name):
        read_panel(tmp_path / name)


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_panel(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="is a folder"):
        read_panel(tmp_path)


@pytest.mark.parametrize(
    ("name", "shape", "step", "season"),
    [
        ("monash/tourism_monthly_dataset.tsf", (366, 333), "MS", 12),
        ("rivers/flood.csv", (42, 3010), "15min", 96),
        ("storm/metrics.csv", (8, 991), 1, 1),
        ("ssm/example1.csv", (5, 1000), 1, 1),
        ("macro/us_macro_quarterly.csv", (5, 259), "QS-JAN", 4),
        ("lstnet/electricity_last_35_days.csv.gz", (321, 840), "h", 24),
        ("lstnet/traffic_20_series.csv.gz", (20, 17544), "h", 24),
        ("lstnet/exchange_rate.txt.gz", (8, 7588), 1, 1),
        ("retail/orange_juice.csv.gz", (913, 121), 1, 1),
        ("m4/Hourly-train.csv", (414, 960), 1, 1),
    ],
)
def test_public_files_read_as_they_are(data_dir, name, shape, step, season):
    panel, _ = read_panel(data_dir / name)
    assert (panel.values.shape, panel.clock.step, panel.clock.season) == (shape, step, season)


def _save_as_xls(frame, path):
    book, as_date = xlwt.Workbook(), xlwt.easyxf(num_format_str="DD.MM.YYYY")
    sheet = book.add_sheet("data")
    for row, cells in enumerate([frame.columns, *frame.itertuples(index=False)]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell, *[as_date] * isinstance(cell, pd.Timestamp))
    book.save(path)


@pytest.mark.parametrize("name", ["old.xls", "open.ods"])
def test_other_workbook_formats_read_like_the_frame_they_hold(tmp_path, name):
    frame = pd.DataFrame({"date": pd.date_range("2024-01-30", periods=5), "Zürich": [1.5, -2, 3, 0, 1e6]})
    path = tmp_path / name
    _save_as_xls(frame, path) if name.endswith("xls") else frame.to_excel(path, index=False, engine="odf")
    saved, direct = read_panel(path)[0], read_panel(frame)[0]
    assert (saved.ids, saved.clock) == (direct.ids, direct.clock)
    assert saved.values.tolist() == [frame["Zürich"].tolist()]
