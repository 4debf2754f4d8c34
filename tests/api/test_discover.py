import numpy as np
import pandas as pd
import pytest

import cfbench
from cfbench.discovery import findings
from cfbench.errors import InputError

STEPS = 240
GAIN = 2 * np.cos(np.linspace(-3, 0, STEPS) * np.pi)  # of rate on jobs


def economy():
    """rate → jobs in the same period, jobs → 007 a step later."""
    rate, jobs, third = np.random.default_rng(0).standard_normal((3, STEPS))
    jobs = 0.4 * jobs + GAIN * rate
    third = 0.5 * third + 0.8 * np.r_[0, jobs[:-1]]
    dates = pd.date_range("1960-01-01", periods=STEPS, freq="QS", name="date")
    return pd.DataFrame({"rate": rate, "jobs": jobs, "007": third}, dates)


def graph(found):
    return set(found.edges[["cause", "effect", "lag"]].itertuples(index=False, name=None))


def setting(name, date, value):
    return [{"unique_id": name, "column": "", "start": date, "end": date, "op": "set", "value": value}]


@pytest.fixture(scope="module")
def found():
    return cfbench.discover(economy(), responses_at=["2000Q1", "2019-10"], horizon=2)


def test_the_graph_and_its_paths_with_dates(found):
    assert graph(found) == {("rate", "jobs", 0), ("jobs", "007", 1)}
    assert (found.edges[["presence", "direction"]] > 0.9).all(axis=None)
    path = found.paths.query("cause == 'rate'")
    assert list(path) == ["t", "ds", "cause", "effect", "lag", "mean", "low", "high"]
    assert path["t"].tolist() == list(range(STEPS))
    assert path["ds"].tolist() == economy().index.tolist()
    assert np.sqrt(np.mean((path["mean"] - GAIN) ** 2)) < 0.2
    assert ((path["low"] < GAIN) & (path["high"] > GAIN)).mean() > 0.9
    noise = found.volatility.groupby("variable")["mean"].mean()
    assert noise[["rate", "jobs", "007"]].tolist() == pytest.approx([1, 0.4, 0.5], rel=0.15)


def test_impulse_responses_run_down_the_graph_as_it_stood(found):
    responses = found.responses.set_index(["t", "cause", "effect", "step"]).sort_index()
    assert set(found.responses["cause"]) == {"rate", "jobs"}
    for t in (160, 239):
        assert responses.loc[(t, "rate", "007"), "mean"].tolist() == pytest.approx(
            [0, 0.8 * GAIN[t], 0], abs=0.35
        )
        assert (
            responses.loc[(t, "rate", "jobs", 0), "low"]
            < GAIN[t]
            < responses.loc[(t, "rate", "jobs", 0), "high"]
        )


def test_names_order_and_units_change_nothing_but_the_units(found):
    data = economy()
    other = cfbench.discover(
        pd.DataFrame({"z": data["007"], "m": 1e6 * data["jobs"] - 3e7, "a": data["rate"] / 1e3 + 32})
    )
    edges = other.edges.replace({"z": "007", "m": "jobs", "a": "rate"}).set_index("cause").sort_index()
    before = found.edges.set_index("cause").sort_index()
    assert edges[["effect", "lag", "drifts"]].equals(before[["effect", "lag", "drifts"]])
    np.testing.assert_allclose(other.candidates["probability"], found.candidates["probability"], atol=1e-3)
    np.testing.assert_allclose(edges["most"], before["most"] * [1e-6, 1e9], rtol=0.02)


def test_whatif_moves_descendants_and_leaves_parents(found):
    effects = cfbench.whatif(found, setting("jobs", "2020Q1", 3.0)).table.set_index("unique_id")
    assert (effects.loc["rate", "effect"] == 0).all()
    moved, later = effects.loc["jobs", "effect"].iloc[0], effects.loc["007"].iloc[1]
    assert later["effect"] == pytest.approx(0.8 * moved, rel=0.1)
    assert later["low"] < 0.8 * moved < later["high"]


def test_a_transform_is_undone_in_whatif_and_in_the_nowcast():
    data = economy()[["rate", "jobs"]]
    levels = data.assign(rate=data["rate"].cumsum(), jobs=100 * np.exp(0.01 * data["jobs"].cumsum()))
    found = cfbench.discover(levels, transform={"rate": "difference", "jobs": "log_difference"}, horizon=2)
    assert graph(found) == {("rate", "jobs", 0)}
    last = levels.iloc[-1]
    answer = cfbench.whatif(found, setting("rate", "2020Q1", last["rate"] + 5)).table.set_index("unique_id")
    # A jump of 5 at a gain of 2 raises jobs by a tenth, for good.
    assert np.log(answer.loc["jobs", "intervened"] / last["jobs"]).tolist() == pytest.approx(
        [0.1, 0.1], abs=0.02
    )
    assert answer.loc["rate", "intervened"].tolist() == pytest.approx([last["rate"] + 5] * 2, abs=0.3)
    nowcast = found.nowcast({"rate": last["rate"] + 1})
    assert nowcast["mean"] == pytest.approx(last["jobs"] * np.exp(0.02), rel=0.005)
    assert nowcast["low"] < nowcast["mean"] < nowcast["high"] < 1.03 * nowcast["low"]


def test_columns_period_and_constraints():
    found = cfbench.discover(
        economy(),
        columns=["jobs", "rate"],
        start=1970,
        end="1989",
        forbidden="*->jobs",
        required=[("rate", "rate", 1)],
    )
    assert graph(found) <= {("rate", "rate", 1), ("jobs", "rate", 0), ("jobs", "jobs", 1)}
    assert found.edges.query("cause == 'rate'")["presence"].tolist() == pytest.approx([1])
    assert found.paths["ds"].agg(["min", "max"]).astype(str).tolist() == ["1970-01-01", "1989-10-01"]


def test_series_that_end_apart_are_aligned_by_date():
    long = economy().melt(var_name="unique_id", value_name="y", ignore_index=False).reset_index(names="ds")
    found = cfbench.discover(long[(long["unique_id"] != "jobs") | (long["ds"] < "2015")])
    assert graph(found) == {("rate", "jobs", 0), ("jobs", "007", 1)}


def test_a_saved_discovery_answers_as_the_live_one(found, tmp_path):
    saved = cfbench.load(found.save(tmp_path / "found"))
    pd.testing.assert_frame_equal(saved.table, found.edges)
    scenario = setting("rate", "2019Q4", 2.0)
    pd.testing.assert_frame_equal(
        cfbench.whatif(saved, scenario).table, cfbench.whatif(found, scenario).table
    )
    assert "rate → jobs" in repr(found)
    assert len(found.plot("paths").axes) == 2


def wide(rows, columns):
    return pd.DataFrame(np.random.default_rng(0).standard_normal((rows, columns))).add_prefix("x")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (economy().head(20), {}, "Too few rows: .* 20 usable"),
        (economy().assign(flat=3.0), {}, "Constant columns .*'flat'"),
        (
            economy().assign(ramp=0.1 * np.arange(STEPS)),
            {"transform": "difference"},
            "Constant columns .*'ramp'",
        ),
        (economy().eval("twin = 32 - 1.8 * rate"), {}, "'twin' duplicates 'rate'"),
        (economy(), {"required": ["rate->jobs", "jobs->007", "007->rate"]}, "form a cycle: "),
        (economy(), {"required": ["rate->rate"]}, "form a cycle: rate -> rate"),
        (economy(), {"required": "rate->jobs", "forbidden": "rate->*"}, "both required and forbidden"),
        (economy(), {"required": "rate->wages"}, "names 'wages'"),
        (economy(), {"forbidden": "rate->jobs@3", "lags": 1}, "further back than lags=1"),
        (economy(), {"required": "rate->jobs@25"}, "further back than lags=24"),
        (economy(), {"forbidden": "rate jobs"}, "Cannot read the edge"),
        (economy(), {"transform": "log"}, "no logarithm"),
        (economy(), {"transform": {"wages": "log"}}, "transform names 'wages'"),
        (economy(), {"start": "03/04/1970"}, "Cannot read start"),
        (economy(), {"responses_at": "2050"}, "No row matches responses_at"),
        (economy(), {"columns": "rate"}, "at least 2 variables"),
        (economy(), {"order": 0}, "order must be"),
        (wide(100, 61), {}, "61 variables, above the limit of 60"),
        (wide(20_001, 2), {}, "20,001 rows, above the limit"),
        (wide(100, 20), {"estimator": "saem"}, "estimator=saem.* above the limit of 30"),
    ],
)
def test_bad_input_is_refused_before_any_fitting(data, options, message, monkeypatch):
    monkeypatch.delattr(findings, "find_graph")
    with pytest.raises(InputError, match=message):
        cfbench.discover(data, **options)


def test_the_authors_example(data_dir):
    found, truth = (
        cfbench.discover(data_dir / "ssm/example1.csv"),
        np.load(data_dir / "ssm/example1_truth.npz")["b"],
    )
    assert graph(found) == {
        (f"x{cause + 1}", f"x{effect + 1}", 0) for effect, cause in np.argwhere(truth.any(0))
    }
    paths, estimate = found.paths, np.zeros_like(truth)
    effect, cause = (paths[end].str[1].astype(int) - 1 for end in ("effect", "cause"))
    estimate[paths["t"], effect, cause] = paths["mean"]
    assert np.sqrt(np.square(estimate - truth).sum() / (20 * len(truth))) <= 0.15


def test_the_estimator_of_huang_et_al_gives_the_same_tables():
    found = cfbench.discover(
        economy()[["rate", "jobs"]], estimator="saem", iterations=300, lags=0, noise="gaussian"
    )
    assert graph(found) == {("rate", "jobs", 0)}
    assert found.candidates[["cause", "effect"]].values.tolist() == [["rate", "jobs"], ["jobs", "rate"]]
