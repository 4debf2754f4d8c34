"""polars and Arrow tables, and Arrow's newer types, read as the same pandas DataFrame does."""

import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import cfbench
from cfbench.data.readers import Layout, read_panel

LAYOUT = Layout(known=["price", "sky"])
CUT = {"column": ["price"], "op": ["multiply"], "value": [0.9]}
KINDS = {
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "polars": pl.from_pandas,
    "polars with dates and categories": lambda frame: pl.from_pandas(frame).with_columns(
        pl.col("ds").cast(pl.Date), pl.col("sky").cast(pl.Categorical)
    ),
}


@pytest.fixture(scope="module")
def frame():
    frame = cfbench.Demand(series=3, length=80).load(0).panel.to_frame().drop(columns="promo")
    return frame.assign(
        unique_id=frame["unique_id"].astype(str), sky=np.resize(["sun", "rain", "sun"], len(frame))
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_table_gives_the_panel_of_the_dataframe(frame, kind):
    found, expected = (read_panel(data, LAYOUT)[0].to_frame() for data in (KINDS[kind](frame), frame))
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize("table", [pl.DataFrame, pa.table])
def test_a_scenario_may_be_such_a_table(frame, table):
    run = cfbench.audit(cfbench.VAR(), frame, 5, known=["price"], interventions=[])
    pd.testing.assert_frame_equal(
        cfbench.whatif(run, table(CUT)).table, cfbench.whatif(run, pd.DataFrame(CUT)).table
    )


def test_a_function_may_answer_with_one_and_keeps_its_integer_ids(frame):
    def own_id(history_df, future_df):
        return pl.from_pandas(future_df[["unique_id", "ds"]]).with_columns(mean=2.0 * pl.col("unique_id"))

    data = pl.from_pandas(frame.assign(unique_id=frame["unique_id"].str[1:].astype(int)))
    assert cfbench.audit(own_id, data, 1, interventions=[]).forecasts["mean"].tolist() == [0, 2, 4]


def test_uuid_and_json_columns_are_text(tmp_path):
    ids = [uuid.UUID(int=number) for number in (1, 2)]
    columns = {
        "unique_id": pa.array([one.bytes for one in ids for _ in range(3)], pa.uuid()),
        "ds": [1, 2, 3] * 2,
        "y": [1.0, 2, 3, 4, 5, 6],
        "tags": pa.array(['{"a": 1}'] * 6, pa.json_()),
    }
    parquet.write_table(pa.table(columns), tmp_path / "data.parquet")
    panel, _ = read_panel(tmp_path / "data.parquet")
    assert panel.ids == tuple(map(str, ids)) and panel.values.tolist() == [[1, 2, 3], [4, 5, 6]]
