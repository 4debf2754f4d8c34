"""The anchored model's effects: delayed, bent, and through other series or a past covariate."""

import pytest
import torch

import cfbench
from cfbench.data.edits import Edit, Query
from cfbench.data.panel import Covariate
from cfbench.models.interface import FitSettings, Training
from cfbench.randomness import Uniforms
from tests.support import noise, panel_of

SERIES, STEPS, HORIZON = 12, 400, 5


def recursion(drive, root):
    values = drive.clone()
    for step in range(1, values.shape[1]):
        values[:, step] += root * values[:, step - 1]
    return values


def fitted(panel, **settings):
    """A replica as it comes back from its state."""
    model = cfbench.Anchored(**settings)
    return model.restore(model.fit(panel, FitSettings(HORIZON, replicas=1))[0].state(), Training())


def response(replica, query, edit):
    uniforms = Uniforms.keyed(0, 0, query.history.ids, 20)
    return replica.forecast(query.edited([edit]), uniforms).mean - replica.forecast(query, uniforms).mean


def lever_response(target, lever, doses, others=None, **settings):
    """The mean response [horizon] to `doses` [horizon], and the replica."""
    panel = panel_of(target, covariates={"x": Covariate("known", lever), **(others or {})})
    replica, zeros = fitted(panel, **settings), torch.zeros(SERIES, HORIZON).double()
    query = Query(panel, HORIZON, {"x": zeros})
    return response(replica, query, Edit.of("x", zeros + torch.tensor(doses))).mean(0), replica


LEVER, REST = noise(SERIES, STEPS, seed=1), recursion(noise(SERIES, STEPS), 0.9)
IMPULSE = [1.0, 0, 0, 0, 0]


@pytest.mark.parametrize("shaped", [True, False])
def test_a_delayed_effect_ends_where_a_series_own_shocks_go_on(shaped):
    target = REST + LEVER + 2 * LEVER.roll(1, 1) - LEVER.roll(3, 1)
    found, _ = lever_response(target, LEVER, IMPULSE, shaped_effects=shaped)
    assert (found.tolist() == pytest.approx([1, 2, 0, -1, 0], abs=0.05)) == shaped


def test_a_force_acts_through_the_series_own_dynamics():
    found, replica = lever_response(REST + recursion(LEVER, 0.9), LEVER, IMPULSE)
    assert found.tolist() == pytest.approx([0.9**k for k in range(HORIZON)], abs=0.08)
    assert replica.preprocessor.levers.shape.delay == 0


def test_a_saturating_effect_bends_and_a_straight_one_does_not():
    doses = [-2.0, -1, 0.5, 1, 2]
    found, replica = lever_response(REST + 3 * (LEVER / 1.5).tanh(), LEVER, doses)
    assert found.tolist() == pytest.approx((3 * (torch.tensor(doses) / 1.5).tanh()).tolist(), abs=0.12)
    assert "The data shows that the effect of x bends." in replica.notes
    assert not lever_response(REST + 3 * LEVER, LEVER, doses)[1].preprocessor.levers.shape.bends.any()


def test_refits_differ_in_the_shape_too():
    target = REST + LEVER + 2 * LEVER.roll(1, 1)
    panel = panel_of(target, covariates={"x": Covariate("known", LEVER)})
    shares = torch.stack(
        [one.preprocessor.levers.shape.weights[0, 0] for one in fitted(panel).jackknife(panel)]
    )
    error = float(shares.var(correction=0).mul(len(shares) - 1).sqrt())
    assert 0.002 < error < 0.02 and abs(shares.mean() - 0.5) < 3 * error


@pytest.mark.parametrize("links", [True, False])
def test_an_effect_passes_through_a_past_covariate(links):
    visits = recursion(LEVER.roll(1, 1) + noise(SERIES, STEPS, seed=2), 0.5)
    target = 2 * visits.roll(1, 1) + noise(SERIES, STEPS)
    found, _ = lever_response(target, LEVER, IMPULSE, {"visits": Covariate("past", visits)}, links=links)
    assert (found.tolist() == pytest.approx([0, 0, 2, 1, 0.5], abs=0.1)) == links


def test_a_past_covariate_that_the_lever_follows_is_not_moved_by_it():
    weather = recursion(noise(SERIES, STEPS, seed=2), 0.7)
    target = 2 * weather.roll(1, 1) + noise(SERIES, STEPS)
    found, _ = lever_response(target, LEVER + weather, IMPULSE, {"weather": Covariate("past", weather)})
    assert found[1:].abs().max() < 0.1


def test_in_rings_an_edit_and_a_forced_value_reach_the_driven_series():
    dataset = cfbench.LinearVAR(series=30, length=600, horizon=HORIZON, correlation=0.7).load(0)
    replica, query, first = fitted(dataset.train), dataset.query(0), torch.arange(0, 30, 3)
    for step in (-1, 1):
        edit = Edit(first, torch.full_like(first, step), torch.full((10,), 5.0).double())
        true = dataset.oracle.truth(query, [edit]).mean - dataset.oracle.truth(query, []).mean
        assert (response(replica, query, edit) - true)[first + 1].norm() < 0.3 * true[first + 1].norm()
    quantiles = replica.forecast(query, Uniforms.keyed(0, 0, query.history.ids, 400)).quantiles
    widths = (
        (quantiles[..., -1] - quantiles[..., 0]) / 2.563 / dataset.oracle.truth(query, []).variance.sqrt()
    )
    assert widths.mean(0).tolist() == pytest.approx([1] * HORIZON, abs=0.12)


@pytest.mark.parametrize("shared", [0.0, 2.0])
def test_series_that_at_most_share_their_shocks_drive_nothing(shared):
    panel = panel_of(recursion(noise(20, STEPS) + shared * noise(1, STEPS, seed=3), 0.8))
    assert not fitted(panel).preprocessor.drivers.reach
