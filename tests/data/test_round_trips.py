"""A random panel, written in each format and layout by other libraries, reads back the same."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from gluonts.dataset.arrow import ArrowWriter, ParquetWriter
from gluonts.dataset.common import ListDataset, MetaData, TrainDatasets
from gluonts.dataset.jsonl import JsonLinesWriter
from gluonts.dataset.pandas import PandasDataset
from hypothesis import given, settings
from hypothesis import strategies as st
from utilsforecast.data import generate_series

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


GLUONTS_WRITERS = {
    "json": JsonLinesWriter(),
    "parquet": ParquetWriter(),
    "nested parquet": ParquetWriter(flatten_arrays=False),
    "arrow": ArrowWriter(),
    "arrow stream": ArrowWriter(stream=True, suffix=".arrow"),
}
PERIODS = [
    "s",
    "15min",
    "h",
    "6h",
    "D",
    "B",
    "W",
    "W-WED",
    "2W",
    "M",
    "3M",
    "Q",
    "Q-MAR",
    "Q-JAN",
    "Y",
    "Y-JUN",
]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("freq", PERIODS)
def test_what_gluonts_writes_is_the_dataset_it_holds(tmp_path, freq):
    values = np.arange(48, dtype=np.float32).reshape(2, 3, 8)
    values[0, 0, 2] = np.nan
    start = pd.Period("2021-05-12 09:00", freq)
    entries = [
        {
            "item_id": name,
            "start": start + late,
            "target": own[0],
            "dynamic_feat": own[1:],
            "feat_static_cat": [late],
        }
        for late, (name, own) in enumerate(zip(["007", "b"], values, strict=True))
    ]
    dataset = ListDataset(entries, freq)
    held = read_panel(dataset)[0].to_frame()
    np.testing.assert_array_equal(held[["y", "dynamic_feat_0", "dynamic_feat_1"]].T, np.hstack(values))
    periods = [start + late + step for late in (0, 1) for step in range(8)]
    assert all(p.start_time <= date <= p.end_time for p, date in zip(periods, held["ds"], strict=True))
    for name, writer in GLUONTS_WRITERS.items():
        TrainDatasets(MetaData(freq=freq), dataset).save(tmp_path / name, writer)
        (path,) = (tmp_path / name / "train").iterdir()
        pd.testing.assert_frame_equal(read_panel(path)[0].to_frame(), held, obj=name)


@pytest.mark.parametrize("name", GLUONTS_WRITERS)
def test_a_multivariate_target_is_a_series_for_each_dimension(tmp_path, name):
    target = np.arange(12.0).reshape(3, 4)
    dataset = ListDataset(
        [{"item_id": "a", "start": "2024-01-01", "target": target}], "D", one_dim_target=False
    )
    GLUONTS_WRITERS[name].write_to_folder(dataset, tmp_path)
    panel, _ = read_panel(next(tmp_path.iterdir()), Layout(freq="D"))
    assert panel.ids == ("a/0", "a/1", "a/2") and panel.values.tolist() == target.tolist()


def test_a_pandas_dataset_of_gluonts():
    wide = pd.DataFrame({"a": [1.0, 2, np.nan, 4], "b": [np.nan, 6, 7, 8]})
    wide.index = pd.date_range("2024-01-01", periods=4, freq="W", name="ds")
    assert_holds(read_panel(PandasDataset(dict(wide.to_period("W"))))[0], wide)


@pytest.mark.parametrize("freq", ["min", "h", "bh", "D", "B", "W", "MS", "ME", "QS", "QE", "YS", "YE"])
def test_what_neuralforecast_reads_as_a_frame_or_in_partitions(tmp_path, freq):
    long = generate_series(3, freq, min_length=130, max_length=150, seed=1).astype({"unique_id": str})
    long["unique_id"] = "0" + long["unique_id"]
    long.to_parquet(tmp_path / "parts", partition_cols=["unique_id"], index=False)
    for source in (long, pl.from_pandas(long), tmp_path / "parts"):
        pd.testing.assert_frame_equal(read_panel(source)[0].to_frame(), long)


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
