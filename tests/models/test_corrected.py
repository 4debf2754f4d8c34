"""The correction against planted laws."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import cfbench
from cfbench.cli.main import main
from cfbench.data.clock import Clock
from cfbench.data.panel import Covariate
from cfbench.data.simulators.planted import PlantedLever
from cfbench.data.subsets import Subset
from cfbench.data.windows import hold_out
from cfbench.errors import InputError
from cfbench.measurement.clusters import Clusters
from cfbench.measurement.held import HeldEffect
from cfbench.measurement.sources import Sources
from tests.support import noise, panel_of

SERIES, STEPS, HORIZON = 40, 300, 5
CUT = [{"column": "price", "op": "multiply", "value": 0.9}]
LOG_PRICE = 0.1 * noise(SERIES, STEPS, seed=1)


def shops(effect, **covariates):
    values = (4 + effect + 0.05 * noise(SERIES, STEPS)).exp()
    known = {
        name: Covariate("known", line) for name, line in ({"price": LOG_PRICE.exp()} | covariates).items()
    }
    return hold_out("shops", panel_of(values, Clock.of_dates("2024-01-01", "D"), covariates=known), HORIZON)


def fitted(data, model=None, levers="price", **options):
    model = cfbench.Corrected(model or cfbench.SeasonalNaive(), levers)
    return cfbench.audit(model, data, **{"interventions": [], "metrics": [], "checks": False} | options)


def elasticities(answer):
    return np.log(answer.table["intervened"] / answer.table["plain"]).to_numpy().reshape(
        -1, HORIZON
    ) / np.log(0.9)


def recent_mean(history, horizon):
    return np.tile(np.nanmean(history[:, -28:], 1)[:, None], (1, horizon))


@pytest.mark.parametrize("policy", ["linear", "nonlinear"])
def test_a_function_that_ignores_a_price_which_follows_demand_gets_its_true_effect(policy):
    options = {"trained_until": "cutoff", "checks": True, "metrics": ["effect"]}
    options["interventions"] = {"cut": cfbench.Change("scale", 0.9, "price")}
    plain = cfbench.audit(recent_mean, cfbench.Pricing(series=60, policy=policy), **options)
    audit = fitted(plain.dataset, recent_mean, **options)
    assert audit.value("effect_relative", "cut") == pytest.approx(0.9**-2 - 1, rel=0.1)
    assert "train it again with correct=[price]" in plain.verdict[1]
    assert "can be used for what-if questions about price" in audit.verdict[0]
    assert "correct=" not in " ".join(audit.verdict) and set(audit.table["model"]) == {
        "corrected recent_mean"
    }


@pytest.mark.usefixtures("data_dir")
def test_a_policy_that_follows_amounts_leaves_no_false_later_effects_in_unlike_series():
    series = Subset("m4_hourly", length=504, horizon=2 * HORIZON, windows=1, every=16)
    audit = fitted(PlantedLever(series, [-1.0], strength=0.3, memory=6).load(0))
    assert elasticities(cfbench.whatif(audit, CUT)).mean() == pytest.approx(-1, abs=0.15)


def test_a_later_effect_is_found_and_steps_without_one_get_exactly_none():
    audit = fitted(shops(-2 * LOG_PRICE + 0.8 * LOG_PRICE.roll(2, 1)))
    first_day = [CUT[0] | {"start": "2024-10-27", "end": "2024-10-27"}]
    found = elasticities(cfbench.whatif(audit, first_day)).mean(0)
    np.testing.assert_allclose(found[:3], [-2, 0, 0.8], atol=0.06)
    assert not found[3:].any()


def test_each_series_gets_its_own_effect_only_as_far_as_they_differ():
    truth = torch.linspace(-3, -1, SERIES).double()[:, None]
    differing, alike = (
        elasticities(cfbench.whatif(fitted(shops(own * LOG_PRICE)), CUT))[:, 0] for own in (truth, -2)
    )
    np.testing.assert_allclose(differing, truth[:, 0], atol=0.25)
    assert alike.std() < 0.015  # a series' own estimate has an error of 0.03


def test_an_experiment_overrules_surprises_that_hidden_promotions_confound():
    dataset = cfbench.Pricing(series=80, lift=0.5, experiment=0.06).load(0)
    by_experiment, by_surprise = (
        elasticities_of_a_week(fitted(data)) for data in (dataset, replace(dataset, instruments={}))
    )
    assert by_experiment == pytest.approx(-2, rel=0.1) and by_surprise < -2.6


def elasticities_of_a_week(audit):
    return np.log1p(
        cfbench.whatif(audit, CUT).summary.set_index("metric")["value"]["effect_relative"]
    ) / np.log(0.9)


def test_a_flag_is_corrected_and_the_model_sees_only_values_that_it_can_take():
    promo, seen = (noise(SERIES, STEPS, seed=2) > 1).double(), set()

    def watcher(history_df, future_df):
        seen.update(future_df["promo"])
        return np.full(len(future_df), 50.0)

    audit = fitted(shops(0.4 * promo, promo=promo), watcher, "promo")
    on, off = (
        cfbench.whatif(audit, [{"column": "promo", "op": "set", "value": v}]).table["intervened"]
        for v in (1, 0)
    )
    assert np.log(on / off).mean() == pytest.approx(0.4, abs=0.02) and seen == {0.0}


def test_the_effect_is_added_where_the_target_can_be_negative():
    lever = noise(SERIES, STEPS, seed=3)
    panel = panel_of(3 * lever + noise(SERIES, STEPS), covariates={"heat": Covariate("known", lever)})
    answer = cfbench.whatif(
        fitted(hold_out("rooms", panel, HORIZON), levers="heat"),
        [{"column": "heat", "op": "add", "value": 1}],
    )
    assert answer.table["effect"].mean() == pytest.approx(3, rel=0.03)


def test_a_closed_day_stays_closed():
    dataset = shops(-2 * LOG_PRICE)
    open_ = torch.arange(STEPS) % 7 != 0
    dataset = replace(dataset, panel=replace(dataset.panel, values=dataset.panel.values * open_))
    table = cfbench.whatif(fitted(dataset, cfbench.VAR()), CUT).table
    closed = table["ds"].dt.dayofweek == 0
    assert (
        closed.any()
        and not table.loc[closed, "intervened"].any()
        and (table.loc[~closed, "effect"] > 0).all()
    )


def test_it_conforms():
    passed = cfbench.check_model(cfbench.Corrected(cfbench.VAR(), ["price"]))
    assert set(passed.not_applicable) == {"decoding_equals_the_forward_pass"}


def test_the_command_line_saves_what_python_gives(tmp_path):
    run = tmp_path / "run"
    settings = [
        "dataset=pricing",
        "dataset.series=20",
        "intervention=[price_cut]",
        "metric=[effect]",
        "report=false",
    ]
    assert main(["train", "model=var", "correct=[price]", *settings, f"out={run}"]) == 0
    in_python = cfbench.whatif(fitted(cfbench.Pricing(series=20), cfbench.VAR()), CUT)
    pd.testing.assert_frame_equal(cfbench.whatif(run, CUT).table, in_python.table)
    pd.testing.assert_frame_equal(cfbench.evaluate(run).table, cfbench.load(run).table)


@pytest.mark.parametrize(
    ("lever", "message"),
    [("cost", "no known covariate. Choose from 'price', 'fixed'"), ("fixed", "does not show its effect")],
)
def test_a_lever_that_cannot_be_measured_is_refused_before_training(lever, message):
    def fit(data, seed):
        raise AssertionError("trained")

    with pytest.raises(InputError, match=message):
        fitted(shops(0, fixed=torch.ones(SERIES, STEPS).double()), fit, lever)


def test_a_price_of_zero_is_refused():
    with pytest.raises(InputError, match="price must stay above 0"):
        cfbench.whatif(fitted(shops(-2 * LOG_PRICE)), [{"column": "price", "op": "set", "value": 0}])


def test_the_model_is_asked_once_for_all_doses_and_again_for_another_history():
    calls = []

    def counted(history, horizon):
        calls.append(history[:, -1].sum())
        return recent_mean(history, horizon)

    audit = fitted(shops(-2 * LOG_PRICE), counted)
    calls.clear()
    cfbench.whatif(audit, CUT, doses=[-1, 2])
    assert len(calls) == 1
    cfbench.whatif(audit, [{"start": "2024-10-26", "end": "2024-10-26", "op": "multiply", "value": 2}])
    assert calls[1:] == pytest.approx([calls[0], 2 * calls[0]])


def held(beta):
    """With unit errors, and so many clusters that they are Gaussian."""
    return HeldEffect(None, SimpleNamespace(clusters=Clusters(1e6, 1e6)), beta, torch.eye(len(beta)).double())


def test_a_near_lag_needs_less_evidence_than_a_far_one():
    near, far = (held(3.0 * torch.eye(12).double()[lag]).clear_lags() for lag in (1, 10))
    assert (len(near), len(far)) == (2, 1)


def test_noise_is_kept_as_a_later_effect_in_one_case_of_a_hundred():
    kept = [len(held(beta).clear_lags()) > 1 for beta in noise(4000, 6)]
    assert np.mean(kept) == pytest.approx(0.01, abs=0.004)


def test_a_lasting_effect_is_measured_in_full_in_short_series():
    """A regressor scaled by a series' whole size would tell of the outcome, and shrink the later steps."""
    log_price = 0.1 * noise(2000, 30, seed=1)
    walks = (3 + (0.1 * noise(2000, 30) - 2 * log_price).cumsum(1)).exp()
    panel = panel_of(walks, covariates={"price": Covariate("known", log_price.exp())})
    sources = Sources(hold_out("walks", panel, 3))
    np.testing.assert_allclose(sources.of_lever(sources.known[0]).measured.theta, -2, atol=0.1)
