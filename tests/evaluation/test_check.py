"""The check against planted laws, statsmodels and closed forms."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import torch
from hypothesis import given
from hypothesis import strategies as st

import cfbench
from benchmarks import verdicts as study
from cfbench.data.clock import Clock
from cfbench.data.panel import Covariate
from cfbench.data.windows import hold_out
from cfbench.evaluation.checks.verdicts import verdict
from cfbench.measurement.clusters import Clusters, ratio_interval
from cfbench.measurement.controls import read
from cfbench.measurement.measured import robustness_value
from cfbench.measurement.sources import Sources
from tests.support import built, noise, panel_of

DAILY = Clock.of_dates("2024-01-01", "D")


def checked(model, dataset, **settings):
    return cfbench.audit(model, dataset, interventions=[], metrics=["accuracy"], **settings)


def row_of(audit, column="price", step="1", source="surprise"):
    return audit.checks.set_index(["column", "source", "step"]).loc[column, source, step]


def responding(elasticity, column="price", logged=True):
    """A user's function with a constant response to one known column."""

    def forecast(history, future):
        level = future["unique_id"].map(history.groupby("unique_id")["y"].mean()).astype(float)
        lever = np.log(future[column]) if logged else future[column].astype(float)
        return future[["unique_id", "ds"]].assign(y=level * np.exp(elasticity * lever))

    return forecast


def shops(lever, effect=-2.0, horizon=4, logged=True, **others):
    """Demand exp(effect × lever + noise), beside the lever as `price`."""
    values = 50 * (effect * lever + 0.1 * noise(*lever.shape, seed=9)).exp()
    covariates = {"price": Covariate("known", lever.exp() if logged else lever), **others}
    return hold_out("shops", panel_of(values, DAILY, covariates=covariates), horizon)


def autoregression(horizon):
    values = torch.zeros(30, 300, dtype=torch.float64)
    for step, shock in enumerate(noise(299, 30), 1):
        values[:, step] = 0.7 * values[:, step - 1] + shock
    return hold_out("ar", panel_of(values), horizon)


@pytest.fixture(scope="module")
def pricing():
    return cfbench.Pricing(series=60).load(0)


@pytest.mark.parametrize("case", study.CASES)
def test_the_law_agrees_and_half_its_response_is_flagged(case):
    found = study.judged(1, **study.CASES[case])
    assert found["true agrees"] and found["half flagged"]


def test_the_interval_covers_under_common_shocks():
    panels = (cfbench.Pricing(series=20, length=90, horizon=2, common=0.5).load(seed) for seed in range(60))
    scores = []
    for sources in map(Sources, panels):
        measured = sources.of_lever(sources.known[0]).measured
        margin = measured.clusters.quantile() * measured.covariances[:, 0, 0].max().sqrt()
        scores.append(float((measured.theta[0] + 2) / margin))
    assert np.mean(np.abs(scores) < 1) >= 0.9 and np.std(scores) > 0.3


def test_the_measured_effect_is_that_of_statsmodels_on_the_same_rows(data_dir):
    data = {"path": data_dir / "retail/orange_juice.csv.gz", "horizon": 8, "known": ["price"]}
    sources = Sources(built("dataset", "file", **data).load(0))
    (price,), controls = sources.known, sources.controls
    measured = sources.of_lever(price).measured
    series, columns = (measured.surprises * sources.dataset.panel.observed).nonzero(as_tuple=True)
    known = read(
        [*controls.past(sources.target, 1), *controls.past(price, 1)], controls.places(series, columns)
    )
    units, lever = (one.raw[series, columns].log().numpy() for one in (sources.target, price))
    groups = np.column_stack([series, (sources.dataset.panel.ends[series] + columns) // 8])
    fit = sm.OLS(units, sm.add_constant(np.column_stack([lever, known]))).fit(
        cov_type="cluster", cov_kwds={"groups": groups}
    )
    assert float(measured.theta[0]) == pytest.approx(fit.params[1], abs=fit.bse[1])
    assert float(measured.covariances[:, 0, 0].max().sqrt()) == pytest.approx(fit.bse[1], rel=0.35)


def test_two_way_errors_equal_statsmodels():
    x, y = noise(2, 12, 15, 3) + noise(2, 12, 1, 1, seed=1) + noise(2, 1, 15, 1, seed=2)
    slope = (x * y).sum() / x.square().sum()
    influence = (x * (y - slope * x)).sum(2, keepdim=True) / x.square().sum()
    groups = np.indices(x.shape)[:2].reshape(2, -1).T
    settings = {"groups": groups, "use_correction": False}
    fit = sm.OLS(y.flatten().numpy(), x.flatten().numpy()).fit(cov_type="cluster", cov_kwds=settings)
    assert float(Clusters(1e9, 1e9).covariances(influence)[0]) == pytest.approx(fit.bse[0] ** 2)


@given(st.floats(-3, 3), st.floats(0.5, 3), st.floats(-0.9, 0.9))
def test_a_ratios_interval_holds_the_ratios_that_a_test_would_accept(top, bottom, correlation):
    covariance = 0.01 * torch.tensor([[1, correlation], [correlation, 1]], dtype=torch.float64)
    low, high = ratio_interval(top, bottom, covariance[None], 2.0)
    ratios = torch.linspace(-12, 12, 24_001, dtype=torch.float64)
    weights = torch.stack([torch.ones_like(ratios), -ratios], 1)
    accepted = ratios[(top - ratios * bottom).square() <= 4 * ((weights @ covariance) * weights).sum(1)]
    assert [low, high] == pytest.approx([float(accepted.min()), float(accepted.max())], abs=2e-3)


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        ((0.5, 0.3, 0.9), "understates"),
        ((-0.5, -0.7, -0.3), "wrong_sign"),
        ((-0.01, -0.1, 0.1), "understates"),
        ((1.3, 1.1, 1.6), "overstates"),
        ((0.85, 0.8, 0.9), "agrees"),
        ((0.75, 0.67, 1.01), "agrees"),
        ((0.7, 0.3, 1.1), "undecided"),
        ((1.0, -np.inf, np.inf), "undecided"),
    ],
)
def test_the_verdict_follows_the_ratio(figures, expected):
    assert verdict(*figures) == expected


def test_a_hidden_cause_of_the_stated_strength_accounts_for_the_whole_effect():
    hidden, first, second = noise(3, 400_000)
    # It explains 0.3 of the lever, and 0.3 of what the lever leaves of the target.
    lever, target = 0.3**0.5 * hidden + 0.7**0.5 * first, (0.3 / 0.7**2) ** 0.5 * hidden + second
    assert robustness_value(lever, target) == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize(
    ("elasticity", "expected"),
    [(-2, "agrees"), (-0.35, "understates"), (2, "wrong_sign"), (-4, "overstates")],
)
def test_a_users_function_is_judged_by_its_elasticity(pricing, elasticity, expected):
    row = row_of(checked(responding(elasticity), pricing))
    assert row["modelled"] == pytest.approx(elasticity, rel=1e-4) and row["verdict"] == expected
    assert row["measured"] == pytest.approx(-2, abs=0.1)


def test_boosted_trees_on_levels_are_flagged_within_the_audits_own_number_of_calls(pricing):
    trees, calls = study.boosted_trees(pricing.train.to_frame()), []

    def counted(history, future):
        calls.append(history["ds"].max())
        return trees(history, future)

    audit = cfbench.audit(counted, pricing, metrics=["accuracy"])
    assert row_of(audit)["verdict"] == "understates" and len(calls) <= 2 * 4
    assert max(calls) == pricing.train.to_frame()["ds"].max()
    assert audit.verdict[0].startswith("Do not use this model for what-if questions about price. A 10% cut")


def test_chronos_2_understates_the_elasticity():
    audit = checked(cfbench.Chronos2(), cfbench.Pricing(series=24, length=200).load(0))
    assert row_of(audit)["verdict"] == "understates"


def test_a_model_that_ignores_its_last_input_is_flagged_and_one_that_reads_it_is_not():
    dataset = autoregression(3)

    def from_lag(lag):
        return lambda history, horizon: history[:, -lag, None, None] * 0.7 ** (lag + np.arange(horizon))

    reading, deaf = (row_of(checked(from_lag(lag), dataset), "y", "all") for lag in (1, 2))
    assert reading["modelled"] == pytest.approx(0.7 + 0.49 + 0.343) and reading["verdict"] == "agrees"
    assert (deaf["modelled"], deaf["verdict"]) == (0, "understates")


class Lagging(cfbench.StepNetwork):
    """A linear network whose inputs come `delay` steps late."""

    def __init__(self, sizes, delay):
        super().__init__()
        self.delay, self.output = delay, torch.nn.Linear(sizes.width, sizes.outputs)

    def forward(self, inputs):
        return self.output(torch.nn.functional.pad(inputs, (0, 0, self.delay, 0))[:, : inputs.shape[1]])


@pytest.mark.parametrize(("delay", "expected"), [(0, "agrees"), (1, "understates")])
def test_a_trained_network_is_flagged_only_if_it_ignores_its_last_input(delay, expected):
    model = cfbench.Neural(
        partial(Lagging, delay=delay), target="level"
    )  # a change would add the last value back
    audit = checked(model, autoregression(1), replicas=1, training=cfbench.Training(200))
    assert row_of(audit, "y")["verdict"] == expected


def test_only_an_experiment_shows_a_model_misled_by_hidden_promotions(tmp_path):
    dataset = cfbench.Pricing(series=60, lift=0.5, experiment=0.04).load(0)
    frame = dataset.panel.to_frame().assign(draw=dataset.instruments["experiment"].values.flatten())
    blind = cfbench.audit(
        cfbench.Anchored(), frame, 7, value="y", known="price", metrics=[], interventions=[]
    )
    assert row_of(blind)["verdict"] == "agrees" and "It is no proof" in " ".join(blind.verdict)

    settings = {"known": "price", "instrument": "draw", "metrics": ["accuracy"], "interventions": []}
    audit = cfbench.audit(cfbench.Anchored(), frame, 7, out=tmp_path / "run", **settings)
    row = row_of(audit, source="experiment")
    assert row["verdict"] == "overstates" and row["measured_low"] < -2 < row["measured_high"]
    assert audit.verdict[0].startswith("Do not use") and list(audit.dataset.panel.covariates) == ["price"]
    pd.testing.assert_frame_equal(audit.forecasts, blind.forecasts)
    pd.testing.assert_frame_equal(cfbench.evaluate(tmp_path / "run").checks, audit.checks)


def test_a_cause_common_to_all_series_is_found_and_withholds_agreement():
    weather, own = 0.05 * noise(1, 300, seed=1), 0.05 * noise(30, 300, seed=2)
    dataset = shops(weather + own)
    dataset = replace(
        dataset, panel=replace(dataset.panel, values=dataset.panel.values * (-4 * weather).exp())
    )
    audit = checked(responding(-4), dataset)
    assert audit.check_details["without_common"][0] == pytest.approx(-2, abs=0.25)
    assert row_of(audit)["verdict"] == "undecided" and "common to all series" in audit.verdict[1]


def test_a_second_lever_that_follows_demand_biases_neither_check(pricing):
    advert = 0.1 * noise(*pricing.panel.values.shape)
    covariates = {**pricing.panel.covariates, "advert": Covariate("known", advert.exp())}
    sources = Sources(replace(pricing, panel=replace(pricing.panel, covariates=covariates)))
    assert [lever.name for lever in sources.of_own_past.along] == ["price"]
    assert [lever.name for lever in sources.of_lever(sources.known[1]).along] == ["price"]
    assert float(sources.of_own_past.measured.theta[0]) == pytest.approx(0.28, abs=0.02)


@pytest.mark.parametrize("share", [1.0, 0.5])
@pytest.mark.parametrize("labelled", [False, True])
def test_a_rare_switch_is_checked_on_its_own_two_values(share, labelled):
    event = (noise(1, 400, seed=3) > 1.8).double().expand(12, -1)
    event = (event + event.roll(1, 1)).clamp(max=1)
    frame = shops(event, 0.4, logged=False).panel.to_frame()
    frame["price"] = frame["price"].map({0: "none", 1: "fair"}) if labelled else frame["price"]

    def forecast(history, future):
        assert future["price"].isin([0, 1, "none", "fair"]).all()
        return responding(0.4 * share, logged=False)(
            history, future.assign(price=future["price"].isin([1, "fair"]))
        )

    audit = cfbench.audit(forecast, frame, 4, known="price", metrics=[], interventions=[])
    assert row_of(audit, step="all")["ratio"] == pytest.approx(share, rel=0.1)
    assert "Switching on price adds" in audit.verdict[0]


def test_a_lever_that_stops_at_zero_is_never_shown_below_it():
    discount = (0.1 * noise(20, 300, seed=4) + 0.1 * noise(20, 300, seed=4).roll(1, 1)).clamp(min=0)

    def forecast(history, future):
        assert (future["price"] >= 0).all()
        return responding(1.5, logged=False)(history, future)

    assert row_of(checked(forecast, shops(discount, 1.5, logged=False)), step="all")[
        "ratio"
    ] == pytest.approx(1, abs=0.1)


STEPS = torch.arange(300.0, dtype=torch.float64).expand(12, -1)


@pytest.mark.parametrize(
    ("dataset", "cause", "words"),
    [
        (shops(0.1 * noise(12, 40), horizon=14), "few_dates", "too few dates"),
        (shops(0 * STEPS), "constant", "never changes"),
        (shops(0.1 * (STEPS % 7 >= 5).double()), "no_surprise", "never moves by surprise"),
        (shops(0.1 * (STEPS > 100) - 0.2 * (STEPS > 200).double()), "few_moves", "only a few times"),
    ],
)
def test_where_the_data_cannot_tell_the_cause_and_an_experiment_are_given(dataset, cause, words):
    audit = checked(responding(-2), dataset)
    rows = audit.checks[audit.checks["column"] == "price"]
    assert (rows["verdict"] == "undecided").all() and rows[["measured", "ratio"]].isna().all(axis=None)
    assert audit.check_details["cause"][0] == cause
    assert audit.verdict[0].startswith("Your data cannot tell") and words in audit.verdict[0]
    assert "To decide it, move price up or down by 10% at random" in audit.verdict[0]


def test_the_experiment_that_is_advised_decides_the_check():
    facts = checked(responding(-2), shops(0.001 * noise(12, 300))).check_details.iloc[0]
    shape = (int(facts["experiment_series"]), int(facts["experiment_steps"]) + 300)
    lever = 0.001 * noise(*shape)
    lever[:, 300:] += facts["experiment_change"] * noise(*shape, seed=5)[:, 300:].sign()
    assert row_of(checked(responding(-2), shops(lever)))["verdict"] == "agrees"


def test_a_weak_instrument_decides_nothing():
    dataset = shops(0.1 * noise(12, 300), draw=Covariate("instrument", noise(12, 300, seed=6).sign()))
    audit = checked(responding(-2), dataset)
    row = row_of(audit, source="experiment")
    assert row["verdict"] == "undecided" and np.isnan(row["measured"])
    assert "The experiment decides nothing: draw moves price too little." in audit.verdict


def test_an_instrument_needs_a_lever():
    with pytest.raises(cfbench.CfbenchError, match="as known the covariate that it moves"):
        cfbench.audit(cfbench.VAR(), pd.DataFrame({"y": [1.0, 2], "draw": [0, 1]}), 1, instrument="draw")


def test_a_function_that_answers_only_at_the_cutoff_keeps_its_audit(pricing):
    def forecast(history, horizon):
        assert history.shape[1] == pricing.cutoff(0), "not precomputed"
        return np.ones((len(history), 1, horizon))

    audit = cfbench.audit(
        forecast,
        replace(pricing, panel=replace(pricing.panel, covariates={}), oracle=None),
        metrics=["response"],
    )
    assert audit.check_details["cause"].tolist() == ["model_failed"] and len(audit.table)


def test_the_pendulum_shows_the_published_effect_of_a_volt():
    sources = Sources(built("dataset", "pendulum").load(0))
    (finding,) = sources.experiments
    volts = list(finding.measured.paths.values())[-1].max()
    radians = finding.measured.theta.abs().max() * sources.target.size.median() / volts
    assert finding.variable.name == "voltage" and float(radians) == pytest.approx(0.046, rel=0.15)


def test_a_what_if_carries_the_verdict_and_an_interval_that_holds_the_truth(pricing, tmp_path):
    cut = [{"column": "price", "op": "multiply", "value": 0.9}]
    right, weak = (cfbench.whatif(checked(responding(e), pricing), cut) for e in (-2, -0.35))
    for answer, expected in ((right, "agrees"), (weak, "understates")):
        value, low, high = answer.summary.set_index("metric").loc["effect_relative", ["value", "low", "high"]]
        assert answer.has_confidence and low < min(value, 0.9**-2 - 1) < max(value, 0.9**-2 - 1) < high < 0.3
        assert set(answer.checks["column"]) == {"price"} and answer.checks["verdict"][0] == expected
    assert right.summary["low"][1] > 0.18 and "Do not use this model" in repr(weak)
    pd.testing.assert_frame_equal(cfbench.load(weak.save(tmp_path / "answer")).checks, weak.checks)
    unchecked = cfbench.whatif(checked(responding(-0.35), pricing, checks=False), cut)
    assert unchecked.checks.empty and unchecked.summary["high"].equals(weak.summary["high"])


def test_a_sweep_names_the_model_that_does_not_respond_and_gives_it_no_rank(tmp_path, capsys):
    from cfbench.cli.main import main

    dataset = cfbench.Pricing(series=20, length=200).load(0)
    for name, elasticity in (("right", -2.0), ("deaf", -0.2)):
        pair = [responding(elasticity), responding(1.05 * elasticity)]
        cut = {"cut": cfbench.Change("scale", 0.9, column="price")}
        metrics = ["accuracy", "disagreement", "response"]
        cfbench.audit(
            pair, replace(dataset, oracle=None), name=name, interventions=cut, metrics=metrics
        ).save(tmp_path / name)
    assert main(["report", f"runs={tmp_path}", f"out={tmp_path}/report"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "the effect of price is understated by deaf" in said and "differ severalfold" in said
    board = (
        pd.read_csv(tmp_path / "report/tables/leaderboard.csv").groupby("model")["robustness_rank"].first()
    )
    assert np.isnan(board["deaf"])


def test_a_huge_panels_own_past_is_measured_on_some_of_its_series(monkeypatch):
    monkeypatch.setattr("cfbench.measurement.measured.OWN_PAST_ROWS", 8000)
    values = noise(100, 300)
    for step in range(1, 300):
        values[:, step] += 0.6 * values[:, step - 1]
    dataset = hold_out("ar", panel_of(values), 3)
    assert Sources(dataset).of_own_past.measured.surprises.any(1).sum() == 25
    row = row_of(checked(cfbench.VAR(), dataset), "y")
    assert row["measured_low"] < 0.6 < row["measured_high"] and row["ratio"] == pytest.approx(1, abs=0.1)
