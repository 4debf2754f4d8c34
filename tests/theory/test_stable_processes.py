import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp, kstest

from cfbench import theory


def plain_rejection(tries, order, random):
    """The paper's sampler. A polynomial with a(1) ≤ 0 or a(−1) ≤ 0 has a root outside, and is not solved."""
    drawn = random.uniform(-2, 2, (tries, order))
    signs = (-1.0) ** np.arange(1, order + 1)
    drawn = drawn[(abs(drawn[:, -1]) < 1) & (drawn.sum(1) < 1) & (drawn @ signs < 1)]
    matrices = np.tile(np.eye(order, k=-1), (len(drawn), 1, 1))
    matrices[:, 0] = drawn
    return drawn[abs(np.linalg.eigvals(matrices)).max(1) < 1]


@pytest.mark.parametrize(("order", "tries"), [(1, 10_000), (2, 20_000), (3, 60_000), (5, 400_000)])
def test_the_fast_sampler_has_the_distribution_of_rejection_sampling(order, tries):
    random = np.random.default_rng(order)
    slow = plain_rejection(tries, order, random)
    fast = theory.stable_processes(20_000, order, random)[..., 0, 0].numpy()
    assert len(slow) > 2500
    assert abs(fast).max() <= 2
    directions = np.vstack([np.eye(order), random.normal(size=(6, order))]).T

    def statistics(sample):
        radius = theory.spectral_radius(sample[..., None, None]).numpy()
        return np.column_stack([sample @ directions, radius]).T

    for ours, theirs in zip(statistics(fast), statistics(slow), strict=True):
        assert ks_2samp(ours, theirs).pvalue > 0.001


@pytest.mark.parametrize(("order", "d"), [(7, 1), (30, 1), (1, 2), (3, 4)])
def test_every_draw_is_stable_and_the_generator_decides(order, d):
    drawn = theory.stable_processes(100, order, np.random.default_rng(0), d)
    assert drawn.shape == (100, order, d, d)
    assert theory.spectral_radius(drawn).max() < 1
    assert drawn.equal(theory.stable_processes(100, order, np.random.default_rng(0), d))


def test_larger_vars_have_a_uniform_spectral_radius():
    radius = theory.spectral_radius(theory.stable_processes(2000, 2, np.random.default_rng(0), 3))
    assert kstest(radius.numpy(), "uniform").pvalue > 0.01


def test_samples_are_stationary_from_their_first_value():
    true = torch.tensor([[[0.9, 0.3], [0.0, 0.6]], [[0.05, -0.1], [0.1, -0.3]]])
    process = theory.stationary(true, [[1, 0.5], [0.5, 2]])
    many = process._replace(covariance=process.covariance.expand(40_000, 4, 4))
    series = theory.simulate(many, 5, np.random.default_rng(0))
    assert series.shape == (40_000, 7, 2)
    for start in (0, 1, 5):
        window = series[:, start : start + 2].flip(1).flatten(1)
        np.testing.assert_allclose(window.T.cov(), process.covariance, atol=0.025 * process.covariance.max())
    assert theory.simulate(many, 3, np.random.default_rng(0)).equal(series[:, :5])
