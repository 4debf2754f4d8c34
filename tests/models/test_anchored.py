from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.signal import lfilter
from scipy.stats import t as student

import cfbench
from cfbench.data.edits import Edit, Query
from cfbench.models.interface import FitSettings
from cfbench.models.linear.anchored import backbone, network
from cfbench.models.linear.anchored.backbone import SufficientStatistics
from cfbench.models.linear.anchored.noise import NoiseParameters
from cfbench.models.linear.anchored.regressors import BackboneSpec, RegressionRows
from cfbench.randomness import Uniforms, stream
from tests.support import noise, panel_of


def regressions(coefficients, steps):
    inputs = noise(*coefficients.shape, steps, seed=1)
    target = (coefficients[:, None] @ inputs)[:, 0] + 0.3 * noise(len(inputs), steps, seed=2)
    return RegressionRows(inputs, target, torch.ones_like(target).bool(), torch.zeros_like(target).long())


def forecast(replica, query, samples=100):
    return replica.forecast(query, Uniforms.keyed(0, 0, query.history.ids, samples))


def test_the_backbone_is_the_posterior_of_one_big_gaussian():
    rows = regressions(0.5 + 0.2 * noise(12, 2), 15)
    moments = SufficientStatistics.of(rows)
    prior, variances = backbone.learn(moments)
    between = torch.kron(torch.ones(12, 12), prior.relevance.diag())
    covariance = between + torch.kron(torch.eye(12), prior.precision.inverse().contiguous())
    design = torch.block_diag(*rows.inputs.mT)
    of_target = design @ covariance @ design.T + variances.repeat_interleave(15).diag()
    expected = covariance @ design.T @ torch.linalg.solve(of_target, rows.target.flatten())
    torch.testing.assert_close(prior.coefficients(moments, variances).flatten(), expected, atol=1e-5, rtol=0)


def test_series_share_the_coefficients_that_are_alike_and_keep_the_one_that_differs():
    true = torch.tensor([0.5, -0.3, 0.0]).double().repeat(200, 1)
    true[:, 2] = 0.3 * noise(200)
    moments = SufficientStatistics.of(regressions(true, 40))
    prior, variances = backbone.learn(moments)
    errors = (prior.coefficients(moments, variances)[..., 0] - true).square().mean(0).sqrt()
    alone = 0.3 / 40**0.5
    assert errors[:2].max() < alone / 2 and errors[2] < 1.15 * alone
    assert float(variances.mean()) == pytest.approx(0.09, rel=0.1)
    assert (
        prior.differing
        > 0
        == backbone.learn(SufficientStatistics.of(regressions(true[:1].repeat(200, 1), 40)))[0].differing
    )


def test_only_an_exploding_fit_is_damped():
    coefficients = torch.tensor([[1.01, 7.0], [1.3, 7.0]]).double()
    damped = backbone.damped(coefficients, BackboneSpec((1,)), horizon=50)
    assert damped[0].equal(coefficients[0]) and damped[1, 1] == 7
    assert damped[1, 0] > 0 and damped[1, 0] ** 49 <= 60


def test_the_networks_jacobian_is_autograds():
    problem = network._LeastSquares(
        noise(3, 20), noise(2, 20, seed=1), noise(20, seed=2), noise(20, seed=3).abs()
    )
    weights = noise(3 + 2 * 4, seed=4)
    torch.testing.assert_close(problem.jacobian(weights), -torch.func.jacrev(problem.errors)(weights).T)


def test_the_network_finds_its_input_grows_only_if_needed_and_is_level_beyond_its_data():
    inputs, shocks = noise(5, 6000).float(), noise(6000, seed=1).float()
    bent = 2 * inputs[3].relu() - inputs[3] - 0.8
    columns, share = network.screen(inputs, bent + shocks, lags=5)
    assert columns == [0, 3] and share > 0.2
    inputs = torch.cat([inputs, torch.ones(1, 6000)])
    net, none = (
        network.grow(inputs, r, torch.ones(6000), columns, 4, stream(0)) for r in (bent + shocks, shocks)
    )
    assert (net(inputs) - bent).std() < 0.1 and not len(none.gates)
    far = torch.tensor([[0, 0, 0, 10, 0, 1], [0, 0, 0, 1000, 0, 1]]).float().T
    assert net(far)[0] == net(far)[1]


def test_it_forecasts_a_known_autoregression_with_its_intervals_and_takes_forced_values():
    values = torch.from_numpy(lfilter([1], [1, -1.2, 0.35], noise(40, 400)))
    (replica,) = cfbench.Anchored().fit(panel_of(values), FitSettings(3, replicas=1))
    query = Query(panel_of(values), 3)
    plain = forecast(replica, query, 400)
    assert (plain.mean[:, 0] - (1.2 * values[:, -1] - 0.35 * values[:, -2])).std() < 0.08
    widths = (plain.quantiles[..., -1] - plain.quantiles[..., 0]).mean(0)
    np.testing.assert_allclose(widths, 2.563 * np.cumsum([1, 1.2**2, 1.09**2]) ** 0.5, rtol=0.05)
    forced = torch.cat([plain.mean[:, :1] + 1, torch.full((40, 2), torch.nan)], 1)
    moved = forecast(replica, replace(query, forced=forced), 400)
    np.testing.assert_allclose((moved.mean - plain.mean).mean(0), [1, 1.2, 1.09], atol=0.04)
    torch.testing.assert_close(moved.quantiles[:, 0], forced[:, :1].expand(-1, 9))


def test_intervals_widen_away_from_the_training_data():
    panel = cfbench.LinearAR(series=10).load(0).train
    (replica,) = cfbench.Anchored().fit(panel, FitSettings(1, replicas=1))
    rows = torch.arange(10)
    edits = [[Edit(rows, torch.full_like(rows, -1), panel.values[:, -1] + by)] for by in (0, 20, 200)]
    widths = [float(forecast(replica, Query(panel, 1).edited(e)).quantiles.diff().sum()) for e in edits]
    assert 1.1 * widths[0] < widths[1] < widths[2] / 3


@pytest.mark.parametrize("spread", [0, 2])
def test_the_network_at_least_halves_the_backbones_causal_error_where_the_response_saturates(spread):
    simulator = cfbench.NonlinearAR("momentum", series=60, windows=4, spread=spread)
    linear, whole = (
        cfbench.audit(cfbench.Anchored(units=units), simulator, replicas=1, interventions=["within_ts"])
        for units in (0, 6)
    )
    assert (
        whole.value("causal_rmse_excess", "within_ts") < linear.value("causal_rmse_excess", "within_ts") / 2
    )
    assert whole.value("coverage80", "within_ts") > 0.7 and "a network on lags 1, 2" in " ".join(whole.notes)


def test_it_learns_the_price_effect_and_answers_a_what_if():
    run = cfbench.audit(cfbench.Anchored(), cfbench.Demand(series=20), interventions=[])
    answer = cfbench.whatif(run, [{"column": "price", "op": "multiply", "value": 0.9}])
    assert answer.table["effect"].sum() / answer.table["plain"].sum() == pytest.approx(0.9**-2 - 1, rel=0.1)


def test_growth_in_logs_stays_finite_over_a_long_horizon():
    panel = panel_of(1.2 ** torch.arange(60.0)[None] * (1 + 0.01 * noise(1, 60)))
    found = forecast(
        cfbench.Anchored().fit(panel, FitSettings(500, replicas=1))[0], Query(panel, 500), samples=10
    )
    assert found.mean[0, 0] > panel.values.max() and found.quantiles.max() <= 1e3 * panel.values.max()
    assert found.mean.isfinite().all()


def test_trusting_rows_by_their_errors_leads_to_the_student_t_fit():
    values = noise(1, 2000) + 8.0 * (noise(1, 2000, seed=1) > 1.75)
    noise_parameters, usable, loc = (
        NoiseParameters(half_life=25.0, df=3.0),
        torch.ones_like(values).bool(),
        values.mean(),
    )
    for _ in range(10):
        loc = (noise_parameters.robust_weights(values - loc, usable) * values).mean()
    assert float(loc) == pytest.approx(student.fit(values[0], f0=3)[1], abs=0.02)
    assert values.mean() - loc > 0.2


def test_the_mean_of_sparse_counts_is_their_rate():
    rates = torch.linspace(0.1, 0.6, 40).double()[:, None]
    panel = panel_of(torch.poisson(rates.expand(-1, 700), stream("counts")))
    (replica,) = cfbench.Anchored().fit(panel, FitSettings(4, replicas=1))
    assert float(forecast(replica, Query(panel, 4)).mean.mean()) == pytest.approx(
        float(rates.mean()), rel=0.05
    )
