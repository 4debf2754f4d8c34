import tracemalloc

import pandas as pd
import pytest

from cfbench.data import limits
from cfbench.data.readers import read_panel, streams
from cfbench.data.readers.file import FileSource
from cfbench.errors import InputError


@pytest.mark.parametrize(("series", "last", "message"), [(1, 10**12, "length"), (100, 9 * 10**6, "values")])
def test_a_small_table_that_spans_a_huge_panel_is_refused_before_it_is_allocated(series, last, message):
    frame = pd.MultiIndex.from_product(
        [range(series), [0, 1, last - 1, last]], names=["unique_id", "ds"]
    ).to_frame()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"{message}.*limit|limit.*{message}"):
            read_panel(frame.assign(y=1.0))
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_too_many_series(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SERIES", 2)
    with pytest.raises(InputError, match="series is 3, above the limit of 2"):
        read_panel(pd.DataFrame({"a": [1.5, 2], "b": [1.5, 2], "c": [1.5, 2]}))


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.xlsx"])
def test_a_file_is_measured_as_it_is_once_unpacked(tmp_path, monkeypatch, name):
    pd.DataFrame({"a": [0.123456789] * 2000}).pipe(
        lambda frame: getattr(frame, "to_excel" if "xlsx" in name else "to_csv")(tmp_path / name)
    )
    assert read_panel(tmp_path / name)[0].length == 2000
    monkeypatch.setattr(streams, "MAX_FILE_BYTES", 30_000)
    assert name == "a.csv" or (tmp_path / name).stat().st_size < 30_000
    with pytest.raises(InputError, match="more than the limit"):
        read_panel(tmp_path / name)


def test_a_horizon_past_the_limit_is_refused_before_the_file_is_opened():
    with pytest.raises(InputError, match="horizon is 10,001"):
        FileSource("absent.csv", horizon=limits.MAX_HORIZON + 1)
