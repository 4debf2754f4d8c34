"""The parts of a discovery, against statsmodels, dense Gaussian densities and planted faults."""

import numpy as np
import pytest
import statsmodels.api as sm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from cfbench.discovery import sensors
from cfbench.discovery.calibration import ONE_WAY, calibrated
from cfbench.discovery.evidence import PairEvidence, partial_tests
from cfbench.inference.drift import Drift
from cfbench.inference.segments import Segments
from cfbench.models.ssm.scoring import kalman_pass
from cfbench.models.ssm.settings import GraphSpace
from cfbench.models.ssm.table import Family, LaggedTable
from tests.support import noise


@settings(max_examples=10)
@given(st.sampled_from([1, 2, 7, 20]), st.integers(0, 99))
def test_a_pass_in_segments_is_exact_for_a_drift_that_restarts(count, seed):
    values = noise(40, 2, seed=seed)
    values[11, 1] = torch.nan
    design = LaggedTable(values, 0).design([Family(1, ((0, 0),))] * 2)
    drift = Drift(torch.tensor([[0.5, 2.0]]), torch.tensor([[[0.9, 0.5]]]))
    run = kalman_pass(design, drift, torch.full((40, 2), 0.3), Segments(40, count))

    times = np.delete(np.arange(40), 11)
    (y, x, _), segment = design.columns[times, :, 0].T.double().numpy(), times // -(-40 // count)
    for at, (variance, persistence) in enumerate([(0.5, 0.9), (2.0, 0.5)]):
        path = variance * persistence ** np.abs(times[:, None] - times) * (segment[:, None] == segment)
        covariance = 0.3 * np.eye(39) + 1 + np.outer(x, x) * (1 + path)
        expected = multivariate_normal(cov=covariance).logpdf(y)
        assert float(run.regression.log_likelihood[at]) == pytest.approx(expected, abs=1e-3)
        np.testing.assert_allclose(run.smoothing_error[times, at], np.linalg.solve(covariance, y), atol=1e-3)


def test_the_partial_tests_are_those_of_statsmodels():
    values = noise(200, 3).cumsum(0) * torch.linspace(1, 4, 200)[:, None]
    tests, x = partial_tests(LaggedTable.whole(values, 4), 4, own_lags=2), values.numpy()
    own = sm.add_constant(np.c_[x[3:-1, 2], x[2:-2, 2]])
    for lag in (0, 3):
        effect, cause = x[4:, 2], x[4 - lag : 200 - lag, 0]
        fit = sm.OLS(effect, np.c_[own, cause]).fit()
        assert float(tests.correlation[0, 2, lag]) == pytest.approx(
            fit.tvalues[-1] / np.hypot(fit.tvalues[-1], fit.df_resid**0.5)
        )
        products = sm.OLS(effect, own).fit().resid * sm.OLS(cause, own).fit().resid
        assert float(tests.t[0, 2, lag]) == pytest.approx(products.sum() / np.linalg.norm(products))


@settings(max_examples=10)
@given(st.permutations(range(4)), st.integers(0, 99))
def test_the_evidence_ignores_order_units_and_signs(order, seed):
    values = noise(150, 4, seed=seed).cumsum(1).cumsum(0)
    other = (values * torch.tensor([1e4, -1.0, 1e-3, -7.0]) + 5)[:, order]
    before, after = (PairEvidence.of(LaggedTable.whole(one, 3)).features for one in (values, other))
    for name, feature in before.items():
        np.testing.assert_allclose(after[name], feature[order][:, order], atol=1e-4, err_msg=name)


@given(st.integers(0, 99), st.lists(st.booleans(), min_size=3, max_size=3))
def test_probabilities_are_coherent_and_obey_the_user(seed, fitting):
    one_way = noise(len(ONE_WAY), 3, 3, seed=seed)
    space = GraphSpace(3, 1, frozenset({(0, 1, 1)}), frozenset({(1, 2, 0), (1, 2, 1), (0, 2, 1), (2, 0, 1)}))
    edge, link = calibrated(dict(zip(ONE_WAY, one_way, strict=True)), torch.tensor(fitting), space)
    assert float(edge[0, 1]) == pytest.approx(1) and edge[1, 2] == 0
    np.testing.assert_allclose(link, link.T)
    assert (edge <= link + 1e-12).all() and (link <= edge + edge.T + 1e-12).all()
    # Two edges in the same period would be a cycle.
    assert float(edge[0, 2] + edge[2, 0]) == pytest.approx(float(link[0, 2]))


def test_a_stuck_sensor_is_told_from_a_rounded_one():
    values = noise(500, 3).cumsum(0)
    values[100:130, 0] = values[99, 0]
    values[:, 1] = (values[:, 1] / 5).round() * 5
    assert sensors.stuck(values).nonzero().tolist() == [[row, 0] for row in range(100, 130)]
    floor = sensors.rounding_variance(values)
    assert float(floor[1]) == pytest.approx(25 / 12, rel=0.25) and floor[2] == 0
