"""`discover` on data with the flaws of real data, and on real data."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score

import cfbench
from benchmarks import known_graphs
from benchmarks.discovery_accuracy import graph_of, sure
from cfbench.cli.main import main
from cfbench.data.simulators.spoiled import FLAWS, SpoiledSystems
from cfbench.studies.discovery import edges_of
from tests.support import noise

STEPS = 480
DAYS = pd.date_range("2020-01-06", periods=STEPS, name="date")
WEEK = np.array([0, 1, 2, 1, 0, 6, 8])[np.arange(STEPS + 7) % 7]


def frame(**columns):
    return pd.DataFrame(columns, DAYS)


def between(found):
    edges = found.edges.query("cause != effect")
    return set(edges[["cause", "effect", "lag"]].itertuples(index=False, name=None))


@pytest.mark.parametrize("flaw", ["season", "trend"])
def test_series_that_share_only_a_season_or_a_trend_are_not_linked(flaw):
    systems = SpoiledSystems([flaw], variables=4, steps=400, edge_probability=0)
    graphs = [graph_of(systems.draw("test", index).values) for index in range(10)]
    assert sum(all(cause == effect for cause, effect, _ in edges_of(graph)) for graph in graphs) >= 9


def test_edges_that_are_given_90_percent_are_true():
    flaws = [*FLAWS, *["hidden driver"] * 5]
    systems = [
        SpoiledSystems([flaw], steps=500, drifting=at % 3 == 2).draw("test", at)
        for at, flaw in enumerate(flaws)
    ]
    stated = sure([one.edges.numpy() for one in systems], [graph_of(one.values) for one in systems])
    assert stated["at 90%"] >= 10 and stated["of them true"] >= 0.8


def test_an_edge_shows_through_a_season_and_a_trend_which_the_answers_keep(tmp_path):
    ads, sales = noise(2, STEPS).numpy()
    sales = 0.3 * sales + 0.8 * np.r_[0, ads[:-1]]
    expected = 50 + 2 * WEEK + np.arange(STEPS + 7) / 40
    found = cfbench.discover(frame(ads=ads + WEEK[:STEPS], sales=sales + expected[:STEPS]), horizon=7)
    assert between(found) == {("ads", "sales", 1)}
    assert "a cycle of 7 steps, a trend" in repr(found) and not found.warnings

    first = str(DAYS.shift(1)[-1])[:10]
    scenario = [
        {
            "unique_id": "ads",
            "column": "",
            "start": first,
            "end": first,
            "op": "set",
            "value": WEEK[STEPS] + 5,
        }
    ]
    answer = cfbench.whatif(found.save(tmp_path / "found"), scenario).table.query("unique_id == 'sales'")
    np.testing.assert_allclose(answer["plain"][1:], expected[STEPS + 1 :], atol=0.4)
    np.testing.assert_allclose(answer["effect"], [0, 4, 0, 0, 0, 0, 0], atol=0.4)
    assert found.nowcast({"ads": 3.0})["mean"] == pytest.approx(expected[STEPS] + 0.8 * ads[-1], abs=0.3)


def test_a_column_that_is_all_season_is_named():
    weekend = (WEEK[:STEPS] > 5).astype(float)
    found = cfbench.discover(frame(weekend=weekend, sales=3 * weekend + noise(STEPS).numpy()))
    assert not between(found) and "The season alone explains 'weekend'" in repr(found)


def test_a_long_delay_and_feedback_are_found_unasked():
    values = noise(STEPS, 3).numpy()
    for t in range(9, STEPS):
        values[t] += [-0.4 * values[t - 1, 1], 0.5 * values[t - 1, 0], 0.6 * values[t - 9, 0]]
    data = frame(**dict(zip("abc", values.T, strict=True)))
    assert between(cfbench.discover(data)) == {("a", "b", 1), ("b", "a", 1), ("a", "c", 9)}
    assert between(cfbench.discover(data, lags=1)) == {("a", "b", 1), ("b", "a", 1)}
    assert ("c", "b", 20) in between(cfbench.discover(data, required="c->b@20"))


def test_random_walks_whose_changes_go_together_are_linked():
    first, second, third = noise(3, STEPS).numpy()
    found = cfbench.discover(frame(a=first.cumsum(), b=(first + second).cumsum(), c=third.cumsum()))
    assert {frozenset(edge[:2]) for edge in between(found)} == {frozenset("ab")}


def test_a_stuck_sensor_counts_as_a_gap():
    values = lfilter([1], [1, -0.5], noise(3, STEPS))
    values[:2, 200:300] = values[:2, 199:200]
    found = cfbench.discover(frame(**dict(zip("abc", values, strict=True))))
    assert not between(found) and "200 stuck readings of 'a', 'b' count as gaps" in repr(found)


def test_an_edge_whose_direction_cannot_be_told_has_none():
    first, second, third = noise(3, STEPS).numpy()
    found = cfbench.discover(frame(a=first, b=first + second, c=third))
    (edge,) = found.edges.itertuples()
    assert {edge.cause, edge.effect} == {"a", "b"} and edge.presence > 0.8 and not edge.directed
    assert f"{edge.cause} — {edge.effect}" in repr(found) and "1 of unknown direction" in repr(found)
    (line,) = found.plot("graph").axes[0].patches
    assert type(line.get_arrowstyle()).__name__ == "Curve"
    pairs = found.candidates.set_index(["cause", "effect"])["probability"]
    assert sorted(pairs.index) == [(one, other) for one in "abc" for other in "abc" if one != other]
    assert pairs["a", "b"] + pairs["b", "a"] == pytest.approx(edge.presence, abs=0.02)


@pytest.fixture
def gauges():
    """A smooth flow that reaches a second gauge later, both read to a coarse step."""
    upper, other = lfilter([1], np.poly([0.97, 0.9]), noise(2, STEPS))
    lower = lfilter([0, 0.1], [1, -0.9], upper)
    return (frame(upper=upper, lower=lower, other=other) / 15).round()


def test_coarse_readings_give_the_lead_and_say_first_that_the_model_fits_badly(gauges, tmp_path, capsys):
    gauges.to_csv(tmp_path / "gauges.csv")
    command = ["discover", f"dataset.path={tmp_path / 'gauges.csv'}", f"out={tmp_path / 'found'}"]
    for _ in range(2):  # the second reads the folder
        assert main(command) == 0
        printed = capsys.readouterr().out
        assert printed.index("The model fits badly") < printed.index("upper → lower")
    assert "The model fits badly" in (tmp_path / "found/report.html").read_text()
    assert pd.read_csv(tmp_path / "found/candidates.csv").iloc[0, :2].tolist() == ["upper", "lower"]


def test_constraints_hold_where_the_model_fits_badly(gauges):
    found = cfbench.discover(gauges, lags=0, forbidden="upper->*", required="other->lower", noise="gaussian")
    assert ("other", "lower", 0) in between(found)
    assert (found.edges["lag"] == 0).all() and "upper" not in set(found.edges["cause"])


def test_a_hidden_cause_that_leaves_its_trace_is_named():
    driver, first, second = noise(3, STEPS).numpy()
    found = cfbench.discover(frame(a=driver + first, b=driver + second), forbidden=["a->b", "b->a"])
    assert "the errors of 'a', 'b' move together" in found.warnings[0]


def test_the_development_halves_of_the_real_data(data_dir):
    for cases, least in (
        (known_graphs.rivers("development", 8), 0.83),
        (known_graphs.netsim("development"), 0.93),
    ):
        areas = []
        for case in cases:
            pairs, others = graph_of(torch.tensor(case.values)).pairs, ~np.eye(len(case.edges), dtype=bool)
            areas.append(
                roc_auc_score(case.edges[others], (pairs.edge if case.directed else pairs.link)[others])
            )
        assert np.mean(areas) >= least


@pytest.mark.parametrize("delay", [0, 5])
def test_a_rare_flag_drives_a_series_that_the_model_fits(delay):
    draws, sales = noise(2, STEPS).numpy()
    promo = (draws > 1.3).astype(float)
    sales = lfilter([1], [1, -0.4], sales + 3 * np.roll(promo, delay))
    assert between(cfbench.discover(frame(promo=promo, sales=sales))) == {("promo", "sales", delay)}
