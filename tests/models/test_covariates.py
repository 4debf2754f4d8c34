from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import cfbench
from cfbench import VAR, Change, DeepAR, Demand, SeasonalNaive, Training
from cfbench.data.clock import Clock
from cfbench.data.edits import Query
from cfbench.data.panel import Covariate
from cfbench.data.windows import hold_out
from cfbench.models.interface import FitSettings
from cfbench.models.transformed import Prediction
from cfbench.preprocessing.covariates import Coding
from cfbench.preprocessing.target import TargetTransform
from cfbench.randomness import Uniforms
from tests.support import noise, panel_of

HORIZON = 4


def effect(model, dataset, change, replicas=1, **training):
    """[replicas, series, horizon], and the plain forecasts."""
    query, uniforms = dataset.query(0), Uniforms.keyed(0, 0, dataset.panel.ids, 50)
    fitted = model.fit(dataset.train, FitSettings(dataset.horizon, replicas, training=Training(**training)))
    plain, edited = (
        torch.stack([replica.forecast(asked, uniforms).mean for replica in fitted])
        for asked in (query, query.edited(change.edits(query, 0, 0)))
    )
    return edited - plain, plain


def dataset_of(values, season=1, **covariates):
    return hold_out("test", panel_of(values, Clock(season=season), covariates=covariates), HORIZON)


def autoregression(drive, memory):
    values = drive.clone()
    for step in range(1, values.shape[1]):
        values[:, step] += memory * values[:, step - 1]
    return values


@pytest.mark.parametrize("through_lags", [True, False])
def test_var_tells_an_effect_that_builds_up_from_one_that_does_not(through_lags):
    lever, shocks = 1 + 4 * torch.special.ndtr(noise(6, 400, seed=1)), noise(6, 400)
    values = (
        autoregression(shocks - 3 * lever, 0.7) if through_lags else autoregression(shocks, 0.7) - 3 * lever
    )
    found, _ = effect(
        VAR(), dataset_of(200 + values, x=Covariate("known", lever)), Change("shift", 1, "x", ahead="all")
    )
    expected = -3 * np.cumsum(0.7 ** np.arange(HORIZON)) if through_lags else [-3] * HORIZON
    np.testing.assert_allclose(found.mean((0, 1)), expected, rtol=0.05)


def test_var_does_not_take_the_season_for_the_lever():
    weekend = (torch.arange(280) % 7 >= 5).double()
    promo = (noise(5, 280, seed=1) + weekend > 1).double()
    dataset = dataset_of(20 * weekend + 5 * promo + noise(5, 280), 7, promo=Covariate("known", promo))
    np.testing.assert_allclose(
        effect(VAR(), dataset, Change("shift", 1, "promo", ahead="all"))[0], 5, atol=0.7
    )


def test_var_leaves_series_their_own_slopes_and_scales():
    slopes, scales = torch.tensor([0.0] * 19 + [4.0])[:, None], 10.0 ** torch.linspace(-3, 3, 20)[:, None]
    lever = noise(20, 150, seed=1)
    dataset = dataset_of(slopes * lever + noise(20, 150), x=Covariate("known", lever * scales.flip(0)))
    found, _ = effect(VAR(), dataset, Change("shift", 1, "x", ahead=1, deviations=True))
    np.testing.assert_allclose(found[0, :, 0], slopes[:, 0] * lever.std(1), atol=0.3)


def test_a_series_whose_lever_never_moved_borrows_from_those_like_it():
    kind, lever = (torch.arange(20) % 2).double()[:, None], noise(20, 100, seed=1)
    lever[:2] = 0
    values = (50 + (0.5 - kind) * 0.4 * lever + 0.3 * noise(20, 100)).exp() / np.exp(45)
    dataset = dataset_of(values, x=Covariate("known", lever), kind=Covariate("static", kind, ("up", "down")))
    found, plain = effect(VAR(log=True), dataset, Change("shift", 1, "x", ahead=1))
    np.testing.assert_allclose((found / plain).log1p()[0, :2, 0], [0.2, -0.2], atol=0.06)


def test_a_past_covariate_acts_a_step_later_and_fades_as_it_did():
    visits = autoregression(noise(5, 600, seed=1), 0.5)
    dataset = dataset_of(2 * visits.roll(1, 1) + 0.1 * noise(5, 600), visits=Covariate("past", visits))
    found, _ = effect(VAR(), dataset, Change("shift", 1, "visits"))
    np.testing.assert_allclose(found.mean((0, 1)), 2 * 0.5 ** np.arange(HORIZON), atol=0.1)


def test_a_category_unseen_in_training_counts_as_the_average_one():
    sky = (noise(4, 300, seed=1) > 0.5).double()
    values, share = 10 * sky + 0.1 * noise(4, 300), sky[:, :-HORIZON].mean()
    sky[:, -HORIZON:] = 0
    dataset = dataset_of(values, sky=Covariate("known", sky, ("rain", "sun", "snow")))
    for category, expected in (("sun", 10), ("snow", 10 * share)):
        np.testing.assert_allclose(
            effect(VAR(), dataset, Change("set", category, "sky", ahead="all"))[0], expected, rtol=0.02
        )


def test_var_replicas_spread_as_the_estimate_does_when_series_share_their_luck():
    lever, shocks = noise(1, 300, seed=1).expand(30, -1), noise(1, 300) + 0.1 * noise(30, 300, seed=2)
    dataset = dataset_of(lever + shocks, x=Covariate("known", lever))
    found, _ = effect(VAR(order=1, cross=False), dataset, Change("shift", 1, "x", ahead=1), replicas=30)
    assert found[:, :, 0].mean(1).std() == pytest.approx(300**-0.5, rel=0.35)


@pytest.mark.parametrize("model", [VAR(), DeepAR()], ids=["var", "deepar"])
def test_awkward_covariates_give_finite_forecasts_and_a_note(model):
    lever = noise(5, 40, seed=1).exp()
    values = (noise(5, 40) / 3).exp() / lever
    values[0], values[1, :32], values[2, 10:15], values[3, 7] = 4, torch.nan, torch.nan, 0
    gaps = lever.where(noise(5, 40, seed=2) > -1, torch.nan)
    gaps[4] = torch.nan
    columns = {"x": lever, "twin": 2 * lever, "flat": torch.ones_like(lever), "gaps": gaps}
    dataset = dataset_of(values, **{name: Covariate("known", column) for name, column in columns.items()})
    found, plain = effect(model, dataset, Change("set", 7, "flat", ahead="all"), replicas=2, max_steps=3)
    assert (found == 0).all() and plain.isfinite().all() and plain.max() < 1e3
    assert "'flat' never varies" in Coding.learn(dataset.train).notes()[0]


def test_deepar_learns_the_price_effect():
    dataset = Demand(series=40).load(0)
    found, plain = effect(DeepAR(), dataset, Change("scale", 0.9, "price", ahead="all"))
    assert found.sum() / plain.sum() == pytest.approx(0.9**-2 - 1, rel=0.15)


def test_a_model_that_cannot_use_covariates_says_so():
    model, train = SeasonalNaive(), Demand(series=2, length=40).load(0).train
    (replica,) = model.fit(train, FitSettings(HORIZON))
    assert "ignores 'price', 'promo'" in model.restore(replica.state(), Training()).notes[0]
    assert not model.fit(replace(train, covariates={}), FitSettings(HORIZON))[0].notes


@pytest.mark.parametrize("in_logs", [True, False])
def test_a_positive_covariate_is_logged_only_where_that_fits_better(in_logs):
    lever = torch.special.ndtr(noise(3, 200))
    train = panel_of(lever.log() if in_logs else lever, covariates={"x": Covariate("known", lever)})
    coded = Coding.learn(train).apply(Query(train, 0)).known[..., 0]
    assert np.corrcoef(coded.flatten(), train.values.flatten())[0, 1] > 0.9999


def test_logs_are_taken_of_multiplicative_data_and_their_mean_is_the_log_normal_one():
    def in_logs(panel):
        return bool(TargetTransform.fit(panel)[0].log.any())

    train = Demand(series=5, length=100).load(0).train
    price = train.covariates["price"].values
    assert in_logs(train) and in_logs(panel_of(noise(5, 200).exp()))
    assert not in_logs(panel_of(20 + noise(5, 200)))
    assert not in_logs(replace(train, values=100 - 15 * price + 3 * noise(5, 86)))
    assert not in_logs(replace(train, values=train.values * (noise(5, 86) > -1)))
    mean, _, smearing = Prediction.sampled(1 + 0.5 * noise(1, 1, 20_000), torch.ones(1))
    assert (mean.exp() * smearing).item() == pytest.approx(np.exp(1.125), rel=0.01)


@pytest.mark.parametrize("model", ["VAR", "Anchored", "SSM"])
def test_the_readmes_example_data_is_forecast_better_than_by_seasonal_naive(model):
    sales = Path(__file__).parents[2] / "datasets/example_sales.csv"
    ours, naive = (
        cfbench.audit(one, sales, 14, known=["price", "promo"], interventions=[]).value("mase")
        for one in (getattr(cfbench, model)(), cfbench.SeasonalNaive())
    )
    assert ours < 0.7 * naive
