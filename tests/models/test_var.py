import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge
from statsmodels.tsa.api import VAR as ReferenceVAR
from statsmodels.tsa.ar_model import AutoReg

from cfbench import VAR
from cfbench.data.clock import Clock
from cfbench.data.edits import Edit, Query
from cfbench.errors import InputError
from cfbench.models.interface import FitSettings
from cfbench.models.linear.groups import Grouping
from cfbench.models.links import LinkScreening
from cfbench.randomness import Uniforms
from tests.support import noise, panel_of

# Series 0 drives 1, which drives 2.
CHAIN = torch.tensor([[0.5, 0, 0], [0.8, 0.2, 0], [0, -0.7, 0.3]], dtype=torch.float64)


def chain(length=1500):
    values = noise(3, length)
    values[2] += 0.5 * values[0]
    for step in range(1, length):
        values[:, step] += CHAIN @ values[:, step - 1]
    return values * torch.tensor([[1.0], [100.0], [0.01]]) - 0.002


def forecast_of(model, panel, horizon=6, edits=()):
    replica = model.fit(panel, FitSettings(horizon, replicas=1))[0]
    return replica.forecast(Query(panel, horizon).edited(edits), Uniforms.keyed(0, 0, panel.ids, 2))


def test_forecasts_and_intervals_match_statsmodels():
    values = chain()
    ours = forecast_of(VAR(order=2, difference=0, penalty=1e-12, cross=True), panel_of(values))
    mean, low, high = (
        ReferenceVAR(values.T.numpy()).fit(2).forecast_interval(values.T[-2:].numpy(), 6, alpha=0.2)
    )
    np.testing.assert_allclose(ours.mean.T, mean, rtol=1e-5)
    np.testing.assert_allclose((ours.quantiles[..., -1] - ours.quantiles[..., 0]).T, high - low, rtol=0.005)


def test_differences_match_an_autoregression_on_differences():
    values = chain()[:1].cumsum(1)
    ours = forecast_of(VAR(order=3, difference=1, penalty=1e-12), panel_of(values))
    steps = AutoReg(values[0].diff().numpy(), 3).fit().forecast(6)
    np.testing.assert_allclose(ours.mean[0], values[0, -1].item() + steps.cumsum(), rtol=1e-6)


def test_the_penalty_is_ridge_on_regressors_of_unit_size():
    values = chain()[:1]
    series = ((values - values.mean()) / values.std(correction=0))[0].numpy()
    rows = np.column_stack([series[1:-1], series[:-2], np.ones(len(series) - 2)])
    sizes = np.linalg.norm(rows, axis=0)
    expected = Ridge(alpha=0.3, fit_intercept=False).fit(rows / sizes, series[2:]).coef_ / sizes
    replica = VAR(order=2, difference=0, penalty=0.3).fit(panel_of(values), FitSettings(1, replicas=1))[0]
    np.testing.assert_allclose(replica.system.weights.flatten(), expected[:2], rtol=1e-6)


@pytest.mark.parametrize(
    ("values", "clock", "expected"),
    [
        (chain(), Clock(), "possible link(s) between series"),
        (chain(), Clock(shared=False), "for each series alone"),
        (noise(24, 300).cumsum(1), Clock(), "on differences over 1 step(s), for each series alone"),
    ],
)
def test_validation_finds_the_form_of_the_process(values, clock, expected):
    assert expected in VAR().fit(panel_of(values, clock), FitSettings(2))[0].notes[0]


def test_only_series_that_end_together_drive_each_other():
    panel = panel_of(noise(6, 10), ends=torch.tensor([10, 7, 10, 10, 7, 10]))
    members, drives, _ = Grouping.dense(panel, LinkScreening(panel).links(1), 6)
    ends = panel.ends[members[0]]
    assert drives[0].equal((ends[:, None] == ends) & ~torch.eye(6, dtype=torch.bool))


def test_a_padded_group_forecasts_as_it_would_alone():
    model, values = VAR(order=1, difference=0, penalty=1e-9, cross=True, group_size=3), chain()
    together = forecast_of(model, panel_of(torch.cat([values, values[:2].flip(1)])))
    alone = forecast_of(model, panel_of(values[:2].flip(1)))
    torch.testing.assert_close(together.mean[3:], alone.mean, rtol=1e-5, atol=1e-6)


def test_replicas_vary_as_the_estimator_does():
    """The bootstrap's spread of an AR(1) coefficient is its standard error."""
    values = chain()[:1]
    replicas = VAR(order=1, difference=0, penalty=1e-9).fit(panel_of(values), FitSettings(1, replicas=100))
    spread = torch.cat([replica.system.weights.flatten() for replica in replicas]).std()
    assert spread == pytest.approx(AutoReg(values[0].numpy(), 1).fit().bse[1], rel=0.2)


def test_a_forced_value_moves_descendants_only():
    panel, model = panel_of(chain()), VAR(order=1, difference=0, penalty=1e-9, cross=True)
    plain = forecast_of(model, panel)
    forced = forecast_of(
        model, panel, edits=[Edit(torch.tensor([1]), torch.tensor([2]), plain.mean[1, 2:3] + 100)]
    )
    effect = (forced.mean - plain.mean) / torch.tensor([[1.0], [100.0], [0.01]])
    assert effect[:, :2].abs().max() == 0
    assert effect[:, 3].tolist() == pytest.approx(CHAIN[:, 1].tolist(), abs=0.06)
    assert forced.quantiles[1, 2].std() == 0


@pytest.mark.parametrize("log", [False, True])
def test_a_fit_that_would_explode_is_held_back(log):
    values = 1.2 ** torch.arange(60.0)[None] * (1 + 0.01 * noise(1, 60))
    forecast = forecast_of(VAR(order=1, difference=0, penalty=1e-9, log=log), panel_of(values), horizon=500)
    assert forecast.mean.abs().max() < 1e4 * values.max()


def test_an_order_longer_than_the_data_is_refused():
    with pytest.raises(InputError, match="training has only 20"):
        VAR(order=30).fit(panel_of(noise(2, 20)), FitSettings(1))


def test_data_every_five_minutes_gets_its_weekly_lag():
    day, steps = 288, torch.arange(5 * 7 * 288)
    workday = (steps // day % 7 < 5).double()
    values = workday * torch.sin(steps * torch.pi / day).abs() + 0.02 * noise(1, len(steps))
    panel = panel_of(values, Clock.of_dates(pd.Timestamp("2024-01-01"), "5min"))
    (replica,) = VAR().fit(panel, FitSettings(day, replicas=1))
    monday = replica.forecast(Query(panel, day), Uniforms.keyed(0, 0, panel.ids, 2)).mean[0]
    assert (monday - values[0, :day]).abs().mean() < 0.05
