"""A random panel, written in each format and layout by other libraries, reads back the same."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from gluonts.dataset.common import ListDataset
from gluonts.dataset.pandas import PandasDataset
from hypothesis import given, settings
from hypothesis import strategies as st

from cfbench.data.readers import Layout, read_panel
from cfbench.errors import InputError

TSF_NAMES = {"15min": "15_minutes", "h": "hourly", "D": "daily", "W-WED": "weekly", "ME": "monthly"}
TSF_NAMES |= {"MS": "monthly", "QS": "quarterly", "YE": "yearly"}
IDS = ["NA", "007", "1", "1.5", "Zürich", "a, b", 'the "x"', "東京", "null", "=1+1", "Total"]


@st.composite
def wide_frames(draw):
    """Unequal lengths, late starts and gaps, with values of any sign and size."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    ids = draw(st.lists(st.sampled_from(IDS), min_size=1, max_size=4, unique=True))
    freq = draw(st.sampled_from(list(TSF_NAMES)))
    values = (random.normal(size=(24, len(ids))) * 10.0 ** random.integers(-3, 7, len(ids))).round(6)
    steps = np.arange(24)[:, None]
    absent = (steps < random.integers(0, 6, len(ids))) | (steps >= random.integers(18, 25, len(ids)))
    values[absent | (random.random(values.shape) < 0.1)] = np.nan
    times = pd.date_range(
        pd.Timestamp("2001-01-01") + pd.Timedelta(days=random.integers(999)), periods=24, freq=freq
    )
    return pd.DataFrame(values, times.rename("ds"), ids), freq


def long_of(wide):
    return (
        wide.reset_index()
        .melt("ds", var_name="unique_id", value_name="y")
        .dropna()
        .sample(frac=1, random_state=0)
    )


def entries_of(wide):
    spans = {name: column[column.first_valid_index() :] for name, column in wide.items()}
    return [{"item_id": name, "start": str(s.index[0]), "target": s.tolist()} for name, s in spans.items()]


def tsf_of(wide, freq):
    lines = [
        "@attribute series_name string",
        "@attribute start_timestamp date",
        f"@frequency {TSF_NAMES[freq]}",
    ]
    lines += ["@data"] + [
        f"{e['item_id']}:{e['start'].replace(':', '-')}:{','.join(map(str, e['target'])).replace('nan', '?')}"
        for e in entries_of(wide)
    ]
    return "\n".join(lines)


WRITERS = {
    "long.csv": lambda wide, freq, path: long_of(wide).to_csv(path, index=False),
    "long.csv.gz": lambda wide, freq, path: long_of(wide).to_csv(path, index=False, sep=";", decimal=","),
    "wide.csv": lambda wide, freq, path: wide.to_csv(path),
    "wide.tsv": lambda wide, freq, path: wide.rename_axis(None).to_csv(path, sep="\t"),
    "long.parquet": lambda wide, freq, path: long_of(wide).to_parquet(path, index=False),
    "wide.parquet": lambda wide, freq, path: wide.to_parquet(path),
    "long.xlsx": lambda wide, freq, path: long_of(wide.rename(columns=_no_formula)).to_excel(
        path, index=False
    ),
    "wide.xlsx": lambda wide, freq, path: wide.rename(columns=_no_formula).to_excel(path),
    "rows.json": lambda wide, freq, path: long_of(wide).to_json(path, orient="records", date_format="iso"),
    "entries.jsonl": lambda wide, freq, path: path.write_text("\n".join(map(json.dumps, entries_of(wide)))),
    "entries.parquet": lambda wide, freq, path: pd.DataFrame(entries_of(wide)).to_parquet(path),
    "monash.tsf": lambda wide, freq, path: path.write_text(tsf_of(wide, freq), "utf-8"),
}


def _no_formula(name):
    return f" {name}" if name.startswith("=") else name


def assert_holds(panel, wide):
    found = panel.to_frame().dropna().set_index(["unique_id", "ds"]).y
    pd.testing.assert_series_equal(
        found, long_of(wide).set_index(["unique_id", "ds"]).y.sort_index(), check_exact=True
    )
    assert panel.observed[:, -1].all() and panel.observed[:, 0].any()


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=12)
@given(wide_frames())
def test_files(tmp_path_factory, name, drawn):
    wide, freq = drawn
    path = tmp_path_factory.getbasetemp() / name
    WRITERS[name](wide, freq, path)
    assert_holds(read_panel(path, Layout(freq=freq if name.startswith("entries") else None))[0], wide)


@given(wide_frames())
def test_frames(drawn):
    wide, _ = drawn
    long = long_of(wide)
    for source in [
        wide,
        wide.T,
        long,
        long.astype({"unique_id": "category"}),
        long.set_index(["unique_id", "ds"]).y,
    ]:
        assert_holds(read_panel(source)[0], wide)
    assert_holds(read_panel(wide.iloc[:, 0])[0], wide.iloc[:, :1])


@pytest.mark.parametrize("freq", ["h", "D", "W", "MS"])
def test_gluonts_datasets(freq):
    wide = pd.DataFrame({"a": [1.0, 2, np.nan, 4], "b": [np.nan, 6, 7, 8]})
    wide.index = pd.date_range("2024-01-01", periods=4, freq=freq, name="ds")
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        periods = freq.removesuffix("S")
        datasets = [ListDataset(entries_of(wide), periods), PandasDataset(dict(wide.to_period(periods)))]
        for dataset in datasets:
            assert_holds(read_panel(dataset)[0], wide)


def test_json_lines_take_their_frequency_from_gluonts_metadata(tmp_path):
    (tmp_path / "test").mkdir()
    path = tmp_path / "test" / "data.json"
    path.write_text("\n".join(json.dumps({"start": "1750-01-01", "target": [1] * steps}) for steps in (3, 5)))
    with pytest.raises(InputError, match=r"dataset\.freq="):
        read_panel(path)
    (tmp_path / "metadata.json").write_text('{"freq": "1H"}')
    panel, _ = read_panel(path)
    assert (panel.ids, panel.clock.freq, panel.clock.shared) == (("0", "1"), "h", False)


def test_a_tsf_without_dates_keeps_its_season_and_attributes(tmp_path):
    path = tmp_path / "a.tsf"
    header = "@attribute series_name string\n@attribute state string\n@frequency half_hourly\n@data\n"
    path.write_text(f"# Müller – 2020\n{header}T1:NSW:1,?,3\nT2:VIC:4,5\n", "cp1252")
    panel, _ = read_panel(path, Layout(static="state"))
    assert (panel.clock.freq, panel.clock.season, panel.clock.shared) == (None, 48, False)
    assert panel.covariates["state"].categories == ("NSW", "VIC")
