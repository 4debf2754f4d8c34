"""The state-space forecaster's do(), and its nowcast, against the systems that made the data."""

from dataclasses import replace

import pytest
import torch
from scipy.signal import lfilter

import cfbench
from cfbench.data.clock import Clock
from cfbench.data.edits import Edit, Query
from cfbench.data.panel import Covariate
from cfbench.errors import InputError
from cfbench.models.interface import HIGH, LOW, FitSettings
from cfbench.models.ssm.differences import has_unit_root
from cfbench.models.ssm.forecaster import SSM
from cfbench.models.ssm.nowcast import Density, density_of, metropolis_hastings
from cfbench.models.ssm.table import LaggedTable
from cfbench.randomness import Uniforms, stream
from tests.support import noise, panel_of

STEPS = 400


def forecast(replica, query, *edits):
    return replica.forecast(query.edited(edits), Uniforms.keyed(0, 0, query.history.ids, 400))


def setting(series, step, value, column=None):
    return Edit(torch.tensor([series]), torch.tensor([step]), torch.tensor([value]).double(), column)


@pytest.fixture(scope="module")
def chain():
    """0 → 1 → 2 in the same period, with gains that end at −2 and 1.5; 2 keeps half of its last value."""
    values, wave = 0.5 * noise(3, STEPS), torch.cos(torch.linspace(-3, 0, STEPS) * torch.pi)
    values[0] *= 3
    values[1] += -2 * wave * values[0]
    values[2] += 1.5 * wave * values[1]
    for t in range(1, STEPS):
        values[2, t] += 0.5 * values[2, t - 1]
    panel = panel_of(values)
    return SSM().fit(panel, FitSettings(3, replicas=1))[0], Query(panel, 3)


def test_do_moves_descendants_by_the_true_effect_and_parents_not_at_all(chain):
    replica, query = chain
    low, high = (forecast(replica, query, setting(1, 0, value)) for value in (0.0, 4.0))
    plain = forecast(replica, query)
    assert high.mean[0].equal(plain.mean[0])
    assert high.quantiles[0].equal(plain.quantiles[0])
    assert (high.quantiles[1, 0] == 4).all()
    assert ((high.mean - low.mean)[2] / 4).tolist() == pytest.approx([1.5, 0.75, 0.375], rel=0.15)


def test_a_forced_value_is_no_evidence_about_its_own_equation(chain):
    replica, query = chain
    forced, plain = forecast(replica, query, setting(1, 0, 500.0)), forecast(replica, query)
    assert forced.quantiles[1, 1:].equal(plain.quantiles[1, 1:])


def test_the_effect_follows_the_coefficient_as_it_stands_at_the_origin(chain):
    replica, query = chain
    for stop, gain in ((STEPS, -2.0), (2 * STEPS // 3, 2.0)):
        earlier = replace(query, history=query.history.until(stop))
        low, high = (forecast(replica, earlier, setting(0, 0, value)).mean[1, 0] for value in (0.0, 1.0))
        assert float(high - low) == pytest.approx(gain, abs=0.35)


def test_an_autoregression_gets_its_mean_and_its_interval_in_any_units():
    values = noise(1, 1500)
    for t in range(1, 1500):
        values[0, t] += 0.8 * values[0, t - 1]
    panel = panel_of(1e9 + 1e6 * values)
    found = forecast(SSM().fit(panel, FitSettings(4, replicas=1))[0], Query(panel, 4))
    decay = 0.8 ** torch.arange(1, 5).double()
    torch.testing.assert_close((found.mean[0] - 1e9) / 1e6, decay * values[0, -1], atol=0.2, rtol=0)
    width = (found.quantiles[0, :, HIGH] - found.quantiles[0, :, LOW]) / 1e6
    torch.testing.assert_close(width, 2.563 * ((1 - decay**2) / 0.36).sqrt(), atol=0, rtol=0.12)


def test_a_planned_covariate_has_its_effect():
    price = noise(2, 205, seed=1)
    values = 50 + torch.tensor([[-3.0], [1.0]]) * price + 0.3 * noise(2, 205)
    panel = panel_of(values, covariates={"price": Covariate("known", price)}).until(200)
    replica, query = (
        SSM(graph=False).fit(panel, FitSettings(5, replicas=1))[0],
        Query(panel, 5, {"price": price[:, 200:]}),
    )
    moved = forecast(replica, query, setting(0, 2, float(price[0, 202]) + 1, "price")).mean
    expected = torch.zeros(2, 5, dtype=torch.float64)
    expected[0, 2] = -3
    torch.testing.assert_close(moved - forecast(replica, query).mean, expected, atol=0.1, rtol=0)


def test_a_graph_is_refused_for_series_without_common_dates():
    with pytest.raises(InputError, match="share their dates"):
        SSM(graph=True).fit(panel_of(noise(3, 50), Clock(shared=False)), FitSettings(2))


def test_the_nowcast_equals_quadrature(chain):
    replica, query = chain
    (block,), generator = replica.system.blocks, stream(0)
    table = LaggedTable.whole(query.history.values.T, 3, block.scaling)
    density = density_of(block.parameters, block.parameters.design(table), range(3), generator)
    grid = torch.linspace(-5, 5, 2001).expand(3, -1)
    weights = density.log(grid).softmax(1)
    mean = (weights * grid).sum(1)
    std = (weights * (grid - mean[:, None]).square()).sum(1).sqrt()
    samples = metropolis_hastings(density, generator, kept=400)
    assert ((samples.mean(1) - mean).abs() < 0.08 * std).all()
    torch.testing.assert_close(samples.std(1), std, atol=0, rtol=0.06)
    # The children are what makes it sharp: the first variable has no parents.
    assert std[0] < 0.3
    assert ((mean - table.filled[-1]).abs() < 3 * std).all()


def test_the_nowcast_of_a_gaussian_pair_is_its_closed_form():
    # y ~ N(1, 4), and its child 2y + N(0, 1) is seen at 6.
    column = [[[-1.0], [6.0]], [[1.0], [-2.0]], [[4.0], [1.0]]]
    density = Density(
        torch.tensor([0, 0]), *(torch.tensor(part).expand(-1, 64) for part in column), torch.zeros(2)
    )
    samples = metropolis_hastings(density, stream(0), kept=600)
    assert (float(samples.mean()), float(samples.var())) == pytest.approx((12.25 / 4.25, 1 / 4.25), abs=0.02)


def test_noise_that_multiplies_is_modelled_in_logs():
    logs = noise(3, 800)
    for t in range(1, 800):
        logs[:, t] += 0.5 * logs[:, t - 1]
    panel = panel_of(logs.exp())
    found = forecast(SSM(graph=False).fit(panel, FitSettings(1, replicas=1))[0], Query(panel, 1))
    loc = 0.5 * logs[:, -1:]
    torch.testing.assert_close(found.mean, (loc + 0.5).exp(), atol=0, rtol=0.25)
    torch.testing.assert_close(found.quantiles[..., HIGH], (loc + 1.2816).exp(), atol=0, rtol=0.25)


def test_a_gap_of_a_whole_season_keeps_the_season():
    wave = torch.sin(torch.arange(480) * 2 * torch.pi / 12).double()
    values = 3 * wave + 0.1 * noise(1, 480)
    (replica,) = SSM().fit(panel_of(values, Clock(season=12)), FitSettings(12, replicas=1))
    values[:, -36:-4] = torch.nan
    found = forecast(replica, Query(panel_of(values, Clock(season=12)), 12)).mean[0]
    torch.testing.assert_close(found, 3 * wave[:12], atol=0.4, rtol=0)


@pytest.mark.parametrize(("root", "steps", "share"), [(1, 1200, 0.95), (0.95, 1200, 0), (1, 500, 0)])
def test_only_long_random_walks_are_taken_to_wander(root, steps, share):
    levels = torch.from_numpy(lfilter([1], [1, -root], noise(steps, 1000).numpy(), axis=0))
    assert float(has_unit_root(levels).double().mean()) == pytest.approx(share, abs=0.02)


def test_a_random_walk_keeps_all_of_a_step():
    panel = panel_of(noise(1, 1100).cumsum(1))
    (replica,) = SSM().fit(panel, FitSettings(50, replicas=1))
    plain = forecast(replica, Query(panel, 50)).mean[0]
    edited = forecast(replica, Query(panel, 50), setting(0, -1, float(panel.values[0, -1]) + 2)).mean[0]
    forced = forecast(replica, Query(panel, 50), setting(0, 0, float(plain[0]) + 2)).mean[0]
    assert [float((one - plain)[-1]) for one in (edited, forced)] == pytest.approx([2, 2], abs=0.15)


def test_a_first_treatment_moves_a_series_about_as_it_moved_the_others():
    dataset = cfbench.Tumour(series=60, confounding=8).load(0)
    query, never = dataset.query(0), dataset.train.covariates["radio"].values.nansum(1) == 0
    (replica,) = cfbench.SSM().fit(dataset.train, FitSettings(dataset.horizon, replicas=1))
    uniforms = Uniforms.keyed(0, 0, query.history.ids, 20)
    without, treated = (
        replica.forecast(
            query.edited([Edit.of("radio", torch.full((60, 5), dose).double())]), uniforms
        ).median[never]
        for dose in (0.0, 1.0)
    )
    assert never.any() and ((treated / without > 0.2) & (treated / without < 1)).all()
