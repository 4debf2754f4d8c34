import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cfbench import theory
from cfbench.errors import InputError

seeded = settings(max_examples=40, derandomize=True, deadline=None)


@st.composite
def systems(draw):
    """Fifty stable processes, a noise covariance, some window entries and a generator."""
    order, d = draw(st.integers(1, 5)), draw(st.integers(1, 3))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    entries = draw(st.lists(st.integers(0, order * d - 1), min_size=1, unique=True))
    mixing = random.normal(size=(d, d))
    return theory.stable_processes(50, order, random, d), mixing @ mixing.T + np.eye(d), entries, random


@seeded
@given(systems(), st.integers(1, 6), st.integers(1, 6), st.sampled_from([0.01, 0.3, 1.0]))
def test_no_bound_is_ever_violated(system, fitted_order, omega, size):
    true, noise, entries, random = system
    fitted = torch.from_numpy(random.normal(0, size, (50, fitted_order, *true.shape[-2:])))
    fitted[:, : true.shape[1]] += true[:, :fitted_order]
    risk = theory.risks(true, fitted, omega, entries, noise=noise)
    assert (risk.gap.abs() <= risk.sharp_bound * (1 + 1e-8)).all()
    assert (risk.sharp_bound <= risk.paper_bound).all()


@seeded
@given(systems())
def test_the_sharp_bound_is_attained(system):
    true, noise, entries, _ = system
    risk = theory.risks(true, theory.worst_fit(true, entries, noise=noise), 1, entries, noise=noise)
    np.testing.assert_allclose(risk.gap.abs(), risk.sharp_bound, rtol=1e-7)
    np.testing.assert_allclose(risk.statistical - risk.unavoidable, 1, rtol=1e-7)


@seeded
@given(systems())
def test_one_entrys_factor_is_a_multiple_correlation_and_free_of_units(system):
    true, noise, (i, *_), random = system
    covariance = theory.stationary(true, noise).covariance
    factor = theory.sharp_factor(covariance, theory.intervened_covariance(covariance, [i]))
    r = (1 - 1 / (covariance[:, i, i] * covariance.inverse()[:, i, i])).clamp(min=0).sqrt()
    np.testing.assert_allclose(factor, r / (1 - r), rtol=1e-6, atol=1e-7)
    assert (4 * factor < theory.paper_factor(theory.condition_number(covariance))).all()
    units = torch.from_numpy(10 ** random.uniform(-6, 6, covariance.shape[-1]))
    rescaled = covariance * units * units[:, None]
    same = theory.sharp_factor(rescaled, theory.intervened_covariance(rescaled, [i]))
    np.testing.assert_allclose(same, factor, rtol=1e-6)


def test_a_singular_covariance_has_no_finite_factor():
    covariance = torch.zeros(2, 2, dtype=torch.float64)
    assert theory.condition_number(covariance) == theory.sharp_factor(covariance, covariance) == math.inf


@seeded
@given(st.lists(st.sampled_from([0, 0.5, -0.9, 1.1, 0.6 + 0.7j]), min_size=1, max_size=5), st.integers(1, 12))
def test_the_schur_formula_equals_the_matrix_power_with_repeated_roots_too(drawn, omega):
    roots = drawn + [root.conjugate() for root in drawn if root.imag]
    power = theory.companion(-np.poly(roots)[1:].real).matrix_power(omega)[0]
    np.testing.assert_allclose(
        theory.companion_power_row(roots, omega), power, atol=1e-7 * (1 + power.abs().max())
    )


def test_the_schur_formula_on_a_batch_of_random_processes():
    matrix = theory.companion(theory.stable_processes(200, 7, np.random.default_rng(0)))
    row = theory.companion_power_row(torch.linalg.eigvals(matrix), 9)
    np.testing.assert_allclose(row, matrix.matrix_power(9)[:, 0], atol=1e-9)


def test_a_schur_polynomial_by_hand():
    assert theory.schur_polynomial([2, 1], [2, 3, 5]).item() == pytest.approx((2 + 3) * (2 + 5) * (3 + 5))
    with pytest.raises(InputError, match="never rise"):
        theory.schur_polynomial([1, 2], [2, 3])


@pytest.mark.parametrize(("root", "needed"), [(0.9, 1.3), (0.99, 13), (0.999, 125)])
def test_no_constant_makes_corollary_2_a_bound(root, needed):
    covariance = theory.stationary([2 * root, -(root**2)]).covariance
    factor = theory.sharp_factor(covariance, theory.intervened_covariance(covariance, [0]))
    assert (factor / theory.stability_rate(root, 2)).item() == pytest.approx(needed, rel=0.04)


def test_theorem_1_by_hand():
    result = theory.finite_sample_bound(1.5, 4, 0.3, 100, [0.5, 0.9], loss_cap=10, block_length=10)
    slack = 0.05 - 2 * 4 * 0.5**10
    expected = 8 * 1.5 + 8 * 0.3 + 3 * 8 * 10 * math.sqrt(math.log(4 / slack) / 10)
    assert result.bound.tolist() == pytest.approx([expected, math.inf])
    assert result.guaranteed.tolist() == [True, False]


def test_theorem_1_picks_longer_blocks_for_slower_mixing():
    rates = [0.01, 0.5, 0.85, 0.9]
    best = theory.finite_sample_bound(1, 1, 0, 100, rates)
    every = [theory.finite_sample_bound(1, 1, 0, 100, rates, block_length=m).bound for m in (1, 2, 5, 10, 25)]
    assert best.bound.equal(torch.stack(every).amin(0))
    assert best.block_length[:3].tolist() == [2, 10, 25]
    assert best.guaranteed.tolist() == [True, True, True, False]
    by_length = theory.finite_sample_bound(1, 1, lambda m: torch.tensor(float(m)), 100, rates)
    np.testing.assert_allclose((by_length.bound - best.bound)[:3], [4, 20, 50])


def test_the_authors_curve_by_hand():
    one = torch.ones((), dtype=torch.float64)
    expected = 4 * (1 + 0.5 + 3 * 2 * math.sqrt(math.log(4 / (0.5 - 18e-10)) / 20))
    assert theory.authors_plotted_bound(one, 3 * one, one / 2, 100, 2).item() == pytest.approx(expected)


def test_the_rademacher_bound_is_just_above_the_simulated_complexity():
    random = np.random.default_rng(0)
    inputs, signs = random.normal(size=(30, 6)), random.choice([-1, 1], (4000, 2, 30))
    simulated = 3 * np.linalg.norm(signs @ inputs, axis=(1, 2)).mean() / 30
    assert simulated < theory.linear_rademacher(inputs, 3, outputs=2) < 1.05 * simulated


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block_length": 7}, "n = 2μm"),
        ({"n": 99}, "n = 2μm"),
        ({"delta": 1.0}, "delta"),
        ({"mixing_rate": 1}, "below 1"),
    ],
)
def test_theorem_1_refuses_impossible_constants(options, message):
    with pytest.raises(InputError, match=message):
        theory.finite_sample_bound(1, 1, 0, **{"n": 100, "mixing_rate": 0.5} | options)
