import io

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cfbench.data.clock import Clock
from cfbench.data.edits import Query
from cfbench.data.panel import Covariate, Panel
from cfbench.data.readers import Layout
from cfbench.errors import InputError
from cfbench.evaluation.scenario_file import HEADER, read_scenario

LENGTH, HORIZON = 10, 3  # the history is 1 to 10 January 2024
VALUES = torch.arange(1.0, 21.0, dtype=torch.float64).view(2, LENGTH)
PANEL = Panel.of(
    ["007", "Zürich"],
    VALUES,
    Clock.of_dates("2024-01-01", "D"),
    covariates={
        "price": Covariate("known", VALUES / 10),
        "visits": Covariate("past", VALUES * 10),
        "sky": Covariate("known", VALUES % 2, ("rain", "sun")),
        "size": Covariate("static", VALUES[:, :1]),
    },
    target="units",
)
PLAN = {"price": torch.full((2, HORIZON), 5.0).double(), "sky": torch.zeros(2, HORIZON).double()}


def applied(source, panel=PANEL, layout=None):
    query = Query(panel, HORIZON, PLAN if panel.covariates else {})
    return query.edited(
        [change.edit(query) for change in read_scenario(source, panel, HORIZON, layout).changes]
    )


def rows(*lines):
    return pd.read_csv(io.StringIO("\n".join([",".join(HEADER), *lines])), dtype=str)


ROW = st.tuples(
    st.sampled_from(["", "007", "Zürich"]),
    st.lists(st.integers(1, LENGTH + HORIZON), min_size=2, max_size=2).map(sorted),
    st.sampled_from(["set", "add", "multiply"]),
    st.sampled_from([-2.0, 0.0, 0.5, 1.0, 3.0]),
)


@given(st.lists(ROW, min_size=1, max_size=6))
def test_rows_act_in_order_with_both_ends_included(drawn):
    expected = Query(PANEL, HORIZON, PLAN).timeline("price").numpy()
    for name, (start, end), op, value in drawn:
        cells = expected[PANEL.ids.index(name) if name else slice(None), start - 1 : end]
        cells[:] = {"set": value, "add": cells + value, "multiply": cells * value}[op]
    lines = [f"{name},price,2024-01-{a:02},2024-01-{b:02},{op},{v}" for name, (a, b), op, v in drawn]
    np.testing.assert_allclose(applied(rows(*lines)).timeline("price"), expected, atol=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        "unique_id,column,start,end,op,value\n007,price,2024-01-11,2024-01-13,multiply,0.9\n",
        "\ufeffUnique ID;Column;Start;End;Op;Value;why\r\n"
        "007; Price ;11.01.2024;13.01.2024;Multiply;0,9;test\r\n",
        "value,op,column,unique_id\n90%,multiply,price,007\n",
        "unique_id,column,start,end,op,value\n007,price,2024-01-11,,multiply,.9\n,,,,,\n",
    ],
)
def test_files_as_users_save_them_agree(tmp_path, text):
    (tmp_path / "s.csv").write_text(text, newline="")
    query = applied(tmp_path / "s.csv")
    assert query.future["price"].tolist() == [[4.5] * 3, [5.0] * 3]
    assert query.history.covariates["price"].values.equal(VALUES / 10)


def test_a_series_may_be_named_as_an_id_or_as_a_column():
    lines = ["Zürich,,2024-01-10,2024-01-11,set,0", ",Zürich,2024-01-10,2024-01-11,set,0"]
    lines += ["Zürich,Zürich,2024-01-10,2024-01-11,set,0", "Zürich,units,2024-01-10,2024-01-11,set,0"]
    for line in lines:
        line = applied(rows(line)).timeline()
        assert line[:, LENGTH - 1].tolist() == [10, 0]
        assert line[:, LENGTH:].nan_to_num(-1).tolist() == [[-1, -1, -1], [0, -1, -1]]


def test_labels_and_numbers_share_the_value_column_of_a_list_of_dicts():
    query = applied(
        [{"column": "sky", "op": "set", "value": "sun"}, {"column": "price", "op": "add", "value": 1.5}]
    )
    assert (query.future["sky"] == 1).all() and (query.future["price"] == 6.5).all()


def test_series_that_end_on_other_dates_are_edited_by_date():
    panel = Panel.of(["a", "b"], VALUES, Clock(100, 5), ends=torch.tensor([10, 8]))
    line = applied(rows(",,140,145,set,0"), panel).timeline()
    assert (line == 0).nonzero().tolist() == [[0, 8], [0, 9], [1, 10], [1, 11]]


@pytest.mark.parametrize(
    ("freq", "start", "end", "first", "last"),
    [
        ("h", "2024-01-03", "2024-01-03", "2024-01-03 00:00", "2024-01-03 23:00"),
        ("h", "30.01.2024", "31.01.2024", "2024-01-30 00:00", "2024-01-31 23:00"),
        ("h", "2024-01-03 00:00", "2024-01-03 00:00", "2024-01-03 00:00", "2024-01-03 00:00"),
        ("h", "2024-01-03 22:00", "2024-01-04", "2024-01-03 22:00", "2024-01-04 23:00"),
        ("15min", "2024-01-03", "2024-01-03", "2024-01-03 00:00", "2024-01-03 23:45"),
        ("D", "2024-02", "2024-02", "2024-02-01", "2024-02-29"),
        ("D", "Feb 2024", "Mar 2024", "2024-02-01", "2024-03-31"),
        ("D", "2024-W05", "2024-W05", "2024-01-29", "2024-02-04"),
        ("B", "2024-06", "2024-06", "2024-06-03", "2024-06-28"),
        ("W-MON", "2024-02", "2024-02", "2024-02-05", "2024-02-26"),
        ("MS", "2024Q2", "2024Q2", "2024-04-01", "2024-06-01"),
        ("MS", "2025", "2025", "2025-01-01", "2025-12-01"),
    ],
)
def test_a_period_covers_all_its_steps(freq, start, end, first, last):
    dates = pd.date_range("2024-01-01", periods=800, freq=freq)
    panel = Panel.of(["a"], torch.ones(1, 800).double(), Clock.of_dates("2024-01-01", freq))
    edited = applied(rows(f",,{start},{end},set,0"), panel).history.values[0].numpy() == 0
    assert dates[edited].equals(pd.date_range(first, last, freq=freq))


def test_a_gap_can_be_set_but_not_added_to():
    panel = Panel.of(["a", "b"], VALUES.where(VALUES % 10 != 9, torch.nan), Clock())
    history = applied(rows("a,,8,9,add,1", "b,,8,8,set,4"), panel).history
    assert history.with_gaps()[:, 8:].nan_to_num(-1).tolist() == [[-1, 11], [4, 20]]


def test_dates_that_read_two_ways_follow_the_data():
    assert (
        applied(rows("007,,02/01/2024,02/01/2024,set,0"), layout=Layout(dayfirst=True)).history.values[0, 1]
        == 0
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("zürich,,2024-01-10,2024-01-10,set,1", "no series 'zürich'. Did you mean 'Zürich'"),
        (",prize,,,set,1", "no column 'prize'. Did you mean 'price'"),
        ("007,Zürich,,,set,1", "two series"),
        (",size,,,set,1", "static"),
        (",price,2023-12-31,2024-01-05,set,1", "the data starts at 2024-01-01"),
        (",price,2024-01-11,2024-01-20,set,1", "horizon=10 would reach it"),
        (",price,2024-01-12,2024-01-11,set,1", "end is before its start"),
        (",price,,2024-01-05,set,1", "an empty start is the first step ahead"),
        (",price,soon,,set,1", "not a date"),
        (",price,2024-01-11 13:00,,set,1", "not on the data's clock"),
        (",visits,2024-01-10,2024-01-11,set,1", "seen only in the past"),
        (",visits,,,set,1", "seen only in the past"),
        (",price,,,divide,2", "set, add or multiply, not 'divide'"),
        (",price,,,add,", "value is empty"),
        (",price,,,add,much", "not a number"),
        (",price,,,add,inf", "infinite"),
        (",price,,,add,-10%", "reads two ways"),
        (",price,,,multiply,-10%", "reads two ways"),
        (",sky,,,set,snow", "no category 'snow'"),
        (",sky,,,add,1", "can only be set"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(tmp_path, line, message):
    (tmp_path / "s.csv").write_text(f"{','.join(HEADER)}\n,price,,,add,1\n{line}\n")
    with pytest.raises(InputError, match=message) as error:
        applied(tmp_path / "s.csv")
    assert " 3" in str(error.value).partition("s.csv")[2].partition(":")[0]


def test_a_misspelt_header_is_not_taken_for_every_series():
    with pytest.raises(InputError, match="header is unique_id,"):
        applied(rows("007,price,,,set,1").rename(columns={"unique_id": "uniqe_id"}))
    with pytest.raises(InputError, match="no rows"):
        applied(rows())
