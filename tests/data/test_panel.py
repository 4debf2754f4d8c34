"""Panels, their gaps, edits and splits."""

import io

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cfbench.data import masked
from cfbench.data.clock import Clock
from cfbench.data.edits import Edit, Query
from cfbench.data.panel import Covariate, Panel
from cfbench.data.simulators.seasonal_ar import SeasonalAR
from cfbench.data.windows import hold_out
from cfbench.errors import InputError
from tests.support import noise, panel_of

NAN = torch.nan


@given(st.integers(0, 999), st.integers(1, 5))
def test_gaps_are_filled_as_pandas_fills_them(seed, season):
    panel = panel_of(noise(1, 23, seed=seed).where(noise(1, 23, seed=seed + 1) > 0, NAN))
    series = pd.Series(panel.with_gaps()[0])
    expected = series.groupby(series.index % season).ffill().fillna(series.ffill())
    assert pd.Series(masked.carried_forward(panel.values, panel.observed, season)[0]).equals(expected)


def test_series_are_sorted_by_id_with_their_covariates():
    shelf = Covariate("static", torch.tensor([[0.0], [1.0]]), ("top", "low"))
    panel = Panel.of(["b", "a"], torch.tensor([[1.0, 2], [NAN, 4]]), Clock(10, 5), None, {"shelf": shelf})
    assert panel.to_frame().to_numpy().tolist() == [
        ["a", 15, 4, "low"],
        ["b", 10, 1, "top"],
        ["b", 15, 2, "top"],
    ]


def test_a_panel_is_saved_as_tensors_and_plain_values():
    clock = Clock.of_dates(pd.Timestamp("2024-10-26 22:00", tz="Europe/Zurich"), "h")
    panel, file = (
        panel_of(noise(2, 9), clock, covariates={"price": Covariate("known", noise(2, 9))}),
        io.BytesIO(),
    )
    torch.save(panel.state(), file)
    file.seek(0)
    pd.testing.assert_frame_equal(
        Panel.restore(torch.load(file, weights_only=True)).to_frame(), panel.to_frame()
    )


def test_edits_reach_history_and_horizon_and_leave_the_original_alone():
    panel = panel_of([[1, NAN, 3]], covariates={"price": Covariate("known", torch.ones(1, 3).double())})
    query, cells = (
        Query(panel, 2, {"price": torch.ones(1, 2).double()}),
        (torch.tensor([0, 0]), torch.tensor([-2, 1])),
    )
    values = torch.tensor([8.0, 9.0]).double()
    edited = query.edited([Edit(*cells, values), Edit(*cells, values, "price")])
    assert edited.timeline().nan_to_num(-1).tolist() == [[1, 8, 3, -1, 9]]
    assert edited.timeline("price").tolist() == [[1, 8, 1, 1, 9]]
    assert query.timeline().nan_to_num(-1).tolist() == [[1, -1, 3, -1, -1]]
    assert query.timeline("price").tolist() == [[1] * 5]


def test_rolling_windows_tile_the_end():
    dataset = hold_out("steps", panel_of([list(range(10))]), horizon=2, windows=3)
    assert dataset.train.values.tolist() == [[0, 1, 2, 3]]
    assert [dataset.held_out(w).values[0].tolist() for w in range(3)] == [[4, 5], [6, 7], [8, 9]]
    assert dataset.query(2).history.length == 8


def test_a_series_that_stops_just_short_shares_the_test_dates():
    values = [[0, 1, 2, 3, 4, 5]] * 2 + [[-1, 0, 1, 2, 3, 4], [-9, -8, -7, -6, -5, -4]]
    dataset = hold_out("ragged", panel_of(values, ends=torch.tensor([6, 6, 5, -3])), horizon=2)
    assert dataset.held_out(0).with_gaps().nan_to_num(99).tolist() == [[4, 5], [4, 5], [4, 99], [-5, -4]]
    assert dataset.train.observed.sum(1).tolist() == [4, 4, 5, 4]


def test_a_horizon_longer_than_the_data_is_refused():
    with pytest.raises(InputError, match=r"longest series has 10 steps\. Lower the horizon"):
        hold_out("short", panel_of(noise(2, 10)), horizon=12)


def test_the_default_simulator_knows_its_truth():
    dataset = SeasonalAR(series=4000, length=60, horizon=9, season=4).load(0)
    query, rows = dataset.query(0), torch.arange(4000)
    plain = dataset.oracle.truth(query, [])
    torch.testing.assert_close(plain.outcome, dataset.held_out(0).values)
    scores = (plain.outcome - plain.mean) / plain.variance.sqrt()
    assert scores.mean(0).abs().max() < 0.05
    assert scores.var(0).tolist() == pytest.approx([1] * 9, abs=4 * (2 / 4000) ** 0.5)
    raised = dataset.oracle.truth(
        query, [Edit(rows, torch.full_like(rows, -1), query.history.values[:, -1] + 1)]
    )
    assert (raised.mean - plain.mean)[0, :2].tolist() == pytest.approx([1.2, 1.2**2 - 0.35])
    torch.testing.assert_close(raised.outcome - plain.outcome, raised.mean - plain.mean)
