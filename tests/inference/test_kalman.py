"""The filter, the smoother and the particle sampler against one big Gaussian."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag, toeplitz
from scipy.stats import multivariate_normal
from statsmodels.tsa.arima_process import arma_acovf

from cfbench.inference import kalman
from cfbench.inference.drift import Drift, fit_drift, frequency_grid, lagged_moments
from cfbench.inference.particles import conditional_sweep
from cfbench.randomness import stream


def context(seed, order, terms, fixed, steps=14, batch=2):
    generator = stream(seed)

    def uniform(*shape):
        return torch.rand(*shape, generator=generator, dtype=torch.float64)

    columns = torch.randn(steps, 1 + terms + fixed, batch, generator=generator, dtype=torch.float64)
    noise = (0.2 + uniform(steps, batch)).where(uniform(steps, batch) > 0.2, torch.inf)
    return columns, noise, Drift(0.1 + uniform(terms, batch), 1.8 * uniform(order, terms, batch) - 0.85)


def autocovariance(drift, term, member, steps):
    polynomial = np.r_[1, -drift.coefficients()[:, term, member].numpy()]
    return arma_acovf(polynomial, [1], steps, float(drift.innovation()[term, member]))


def one_big_gaussian(columns, noise, drift, member, mean_variance=1.0):
    """The log likelihood, and the posterior mean and covariance of all coefficients at all times."""
    steps, regressors = columns.shape[0], columns.shape[1] - 1
    blocks = [np.full((steps, steps), mean_variance) for _ in range(regressors)]
    for term in range(len(drift.variance)):
        blocks[term] += toeplitz(autocovariance(drift, term, member, steps))
    prior, seen = block_diag(*blocks), noise[:, member].isfinite().numpy()
    design = np.hstack([np.diag(x) for x in columns[:, 1:, member].numpy().T])[seen]
    y = columns[:, 0, member].numpy()[seen]
    covariance = design @ prior @ design.T + np.diag(noise[:, member].numpy()[seen])
    gain = prior @ design.T @ np.linalg.inv(covariance)
    return multivariate_normal(cov=covariance).logpdf(y), gain @ y, prior - gain @ design @ prior


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 3), st.integers(1, 3), st.integers(0, 2))
def test_likelihood_and_smoother_equal_one_big_gaussian(seed, order, terms, fixed):
    columns, noise, drift = context(seed, order, terms, fixed)
    filtered = kalman.kalman_filter(columns, columns[:, 1 : 1 + terms], noise, drift)
    regression = kalman.regress(filtered)
    mean, variance, joint = kalman.coefficient_paths(filtered, [5])
    for member in range(2):
        likelihood, loc, covariance = one_big_gaussian(columns, noise, drift, member)
        assert float(regression.log_likelihood[member]) == pytest.approx(likelihood, abs=1e-8)
        np.testing.assert_allclose(mean[..., member].T.flatten(), loc, atol=1e-8)
        np.testing.assert_allclose(variance[..., member].T.flatten(), covariance.diagonal(), atol=1e-8)
        np.testing.assert_allclose(joint[0, ..., member], covariance[5::14, 5::14], atol=1e-8)


def test_the_smoother_predicts_each_row_from_all_others():
    columns, noise, drift = context(0, order=2, terms=2, fixed=0)
    noise = noise.nan_to_num(posinf=1.0)
    smoothed = kalman.smooth(kalman.kalman_filter(columns[:, :1], columns[:, 1:], noise, drift))
    z = columns[:, 1:, 0].numpy().T
    covariance = np.diag(noise[:, 0]) + sum(
        np.outer(z[k], z[k]) * toeplitz(autocovariance(drift, k, 0, len(noise))) for k in range(2)
    )
    np.testing.assert_allclose(smoothed.precision[:, 0], np.linalg.inv(covariance).diagonal())
    np.testing.assert_allclose(
        smoothed.smoothing_error[:, 0, 0], np.linalg.solve(covariance, columns[:, 0, 0])
    )


@pytest.mark.parametrize("order", [1, 3])
def test_the_gradient_equals_finite_differences(order):
    columns, noise, drift = context(1, order, terms=2, fixed=0)
    filtered = kalman.kalman_filter(columns[:, :1], columns[:, 1:], noise, drift)
    pieces = kalman.drift_gradient(filtered, kalman.smooth(filtered))
    flat = torch.cat([drift.variance[None], drift.partial]).requires_grad_()
    live = Drift(flat[0], flat[1:])
    (gradient,) = torch.autograd.grad(
        (live.coefficients(), live.innovation(), live.covariance()), flat, pieces
    )

    def likelihood(values):
        return one_big_gaussian(columns, noise, Drift(values[0], values[1:]), 0, mean_variance=0.0)[0]

    for index in np.ndindex(order + 1, 2):
        nudge = torch.zeros_like(flat)
        nudge[index] = 1e-6
        slope = (likelihood(flat.detach() + nudge) - likelihood(flat.detach() - nudge)) / 2e-6
        assert float(gradient[index][0]) == pytest.approx(slope, abs=1e-5)


@pytest.mark.parametrize("order", [1, 2])
def test_the_particle_sampler_agrees_with_the_kalman_smoother(order):
    columns, noise, drift = context(2, order, terms=2, fixed=0, steps=50, batch=1)
    _, loc, covariance = one_big_gaussian(columns, noise, drift, 0, mean_variance=0.0)
    chains, generator, draws = 150, stream(0), []
    wide = Drift(drift.variance.expand(-1, chains), drift.partial.expand(-1, -1, chains))
    data = [columns.expand(-1, -1, chains), noise[:, None].expand(-1, -1, chains)]

    def log_likelihood(values, row, variance):
        return -(row[0] - (row[1:] * values).sum(0)).square() / (2 * variance[0])

    paths = torch.zeros(50, 2, chains, dtype=torch.float64)
    for _ in range(24):
        paths = conditional_sweep(paths, wide, log_likelihood, data, data[1][:, 0].isfinite(), 6, generator)
        draws.append(paths.transpose(0, 1).flatten(0, 1))
    sample, std = torch.cat(draws[8:], 1).numpy(), np.sqrt(covariance.diagonal())
    assert np.abs((sample.mean(1) - loc) / std).max() < 0.2
    assert np.abs((np.cov(sample) - covariance) / np.outer(std, std)).max() < 0.25
    assert (sample.std(1) / std).mean() == pytest.approx(1, abs=0.02)


def test_a_drift_is_simulated_and_fitted_by_its_own_law():
    drift = Drift(torch.tensor([[2.0]]).double(), torch.tensor([0.9, -0.5, 0.3]).double().view(3, 1, 1))
    truth = autocovariance(drift, 0, 0, 6)
    normals = torch.randn(300, 1, 4000, generator=stream(0), dtype=torch.float64)
    paths = drift.simulate(normals)
    assert truth[0] == pytest.approx(2.0)
    np.testing.assert_allclose(np.cov(paths[:6, 0]), toeplitz(truth), atol=0.15)
    mean, fitted = fit_drift(lagged_moments(paths + 3, 3).mean(-1))
    assert (float(mean), float(fitted.variance)) == pytest.approx((3, 2), abs=0.03)
    np.testing.assert_allclose(fitted.partial.flatten(), [0.9, -0.5, 0.3], atol=0.01)
    frequencies, weights = frequency_grid(1000, 200)
    assert float(weights.double() @ drift.spectrum(frequencies.double())[:, 0]) == pytest.approx(2, rel=0.01)
