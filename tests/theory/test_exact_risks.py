import math

import numpy as np
import pytest
import torch
from scipy.linalg import solve_discrete_lyapunov
from statsmodels.tsa.stattools import acovf

from cfbench import theory
from cfbench.errors import InputError

TRUE = np.array([[[0.5, 0.3], [-0.4, 0.6]], [[0.2, -0.1], [0.3, -0.3]]])
NOISE = np.array([[1.0, 0.5], [0.5, 2.0]])
CHAINS = 60_000


def step(coefficients, past):
    return sum(past[-1 - lag] @ matrix.T for lag, matrix in enumerate(coefficients))


def simulated_errors(fitted, omega, intervene, shift=None, value=None, propagate=False, observed=(0, 1)):
    """Square errors [chains] of independent runs of the structural equations, with no matrix algebra."""
    random = np.random.default_rng(0)
    lags = max(len(TRUE), len(fitted))

    def advance(past):
        past.append(step(TRUE, past) + random.standard_normal((CHAINS, 2)) @ np.linalg.cholesky(NOISE).T)

    def act(past, entries, now):
        for position, entry in enumerate(intervene):
            if entry in entries:
                lag, variable = divmod(entry, 2)
                column = past[-1 - lag + now][:, variable]
                if shift is not None:
                    column += shift[position]
                else:
                    column[:] = (
                        random.permutation(marginal[:, variable]) if value is None else value[position]
                    )

    past = [np.zeros((CHAINS, 2))] * 2
    for _ in range(25):
        advance(past)
    marginal = past[-1].copy()
    for lag in reversed(range(lags)):
        advance(past)
        if propagate:
            act(past, [2 * lag, 2 * lag + 1], lag)
    if not propagate:
        act(past, intervene, 0)
    believed = [values[:, list(observed)] for values in past[-lags:]]
    for _ in range(omega):
        advance(past)
        believed.append(step(fitted, believed))
    return ((past[-1][:, list(observed)] - believed[-1]) ** 2).sum(1)


@pytest.mark.parametrize(
    ("order", "omega", "intervene", "options"),
    [
        (2, 1, [0], {}),
        (1, 2, [0], {}),
        (3, 2, [0, 1, 4], {}),
        (3, 2, [0, 1, 2, 3, 4, 5], {}),
        (3, 1, [2, 5], {"propagate": True}),
        (1, 2, [0, 3], {"shift": [2.0, -1.0]}),
        (3, 1, [1, 4], {"shift": [2.0, -3.0], "propagate": True}),
        (2, 2, [0, 2], {"value": [3.0, -2.0]}),
        (3, 2, [0], {"observed": [0]}),
    ],
)
def test_risks_agree_with_simulating_the_intervened_process(order, omega, intervene, options):
    k = len(options.get("observed", (0, 1)))
    fitted = np.random.default_rng(order).uniform(-0.9, 0.9, (order, k, k))
    risk = theory.risks(TRUE, fitted, omega, intervene, noise=NOISE, **options)
    plain = simulated_errors(fitted, omega, [], observed=range(k))
    intervened = simulated_errors(fitted, omega, intervene, **options)
    for errors, exact in ((plain, risk.statistical), (intervened, risk.causal)):
        assert abs(errors.mean() - exact.item()) < 4 * errors.std() / math.sqrt(CHAINS)
    assert abs(risk.gap) > 8 * intervened.std() / math.sqrt(CHAINS), "the case must tell G from S"
    assert abs(risk.gap) <= risk.sharp_bound


def test_an_ar2_by_hand():
    # γ0 = 0.7 / (1.3 · (0.7² − 0.5²)), γ1 = γ0 · 0.5 / 0.7, and Δ = (0.1, −0.2).
    variance = 0.7 / (1.3 * 0.24)
    correlation = 5 / 7
    risk = theory.risks([0.5, 0.3], [0.4, 0.5])
    excess = variance * (0.05 - 0.04 * correlation)
    kappa = (1 + correlation) / (1 - correlation)
    sharp = correlation / (1 - correlation)
    expected = (1 + excess, 1 + 0.05 * variance, kappa, (2 * kappa - 1) * excess, sharp * excess)
    assert [float(field) for field in risk[:5]] == pytest.approx(expected, rel=1e-12)


def test_lemma_1_sums_over_all_output_rows():
    fitted = np.random.default_rng(1).normal(0, 0.4, (2, 2, 2))
    error = (theory.companion(TRUE).matrix_power(3) - theory.companion(fitted).matrix_power(3))[:2]
    covariance = theory.stationary(TRUE).covariance
    others = [0, 2, 3]
    by_row = -2 * error[:, 1] * (error[:, others] @ covariance[1, others])
    gap = theory.risks(TRUE, fitted, 3, [1]).gap
    assert gap == pytest.approx(by_row.sum().item())
    assert gap != pytest.approx(by_row[1].item(), rel=0.05)


def test_equation_10_is_for_all_lags():
    true, fitted = np.array([0.6, -0.5, 0.3]), np.array([0.2, 0.1, 0.5])
    expected = 1 + theory.stationary(true).covariance[0, 0].item() * ((true - fitted) ** 2).sum()
    assert theory.risks(true, fitted, intervene="all").causal == pytest.approx(expected)
    assert theory.risks(true, fitted).causal != pytest.approx(expected, rel=0.01)


def test_lemma_10():
    risk = theory.risks([0.5, 0.2], [0.1, 0.4], omega=2, shift=3)
    assert risk.gap.item() == pytest.approx(((0.25 + 0.2) - (0.01 + 0.4)) ** 2 * 9)
    assert risk.paper_bound.isnan()


def test_batches_broadcast_and_every_container_gives_the_same():
    true = theory.stable_processes(4, 2, np.random.default_rng(0), dimension=2)
    fitted = np.random.default_rng(1).normal(0, 0.3, (3, 1, 5, 2, 2))
    batch = theory.risks(true, fitted, 2, np.array([1, 2]))
    single = theory.risks(true[2].tolist(), torch.tensor(fitted[1, 0]), 2, torch.tensor([1, 2]))
    for many, one in zip(batch, single, strict=True):
        assert (many.shape, many.dtype) == ((3, 4), torch.float64)
        assert many[1, 2].item() == pytest.approx(one.item(), rel=1e-10)
    reversed_view = np.array([0.3, 0.5])[::-1]
    assert theory.risks(reversed_view, [0]).causal == theory.risks([0.5, 0.3], [0.0]).causal


def test_a_perfect_fit_or_no_intervention_leaves_no_gap():
    perfect = theory.risks(TRUE, TRUE, 4, "all")
    assert perfect.causal == perfect.statistical == perfect.unavoidable
    assert perfect.sharp_bound == theory.risks(TRUE, 0 * TRUE, intervene=[]).gap == 0


def test_an_unstable_fit_has_large_risks_not_an_error():
    assert theory.risks([0.5], [2.0], omega=10).statistical > 1e6
    assert theory.risks([0.5, 0.1], [3.0, -1.0], omega=2000).causal == math.inf


def test_the_covariance_solves_the_lyapunov_equation():
    process = theory.stationary(TRUE, NOISE, lags=3)
    expected = solve_discrete_lyapunov(process.companion.numpy(), np.pad(NOISE, (0, 4)))
    np.testing.assert_allclose(process.covariance, expected, atol=1e-12)


@pytest.mark.parametrize(("root", "tolerance"), [(0.999, 1e-9), (-0.999, 1e-9), (0.99999, 1e-5)])
def test_a_double_root_near_the_circle_keeps_its_digits(root, tolerance):
    variance = theory.stationary([2 * root, -(root**2)]).covariance[0, 0].item()
    assert variance == pytest.approx((1 + root**2) / (1 - root**2) ** 3, rel=tolerance)


def test_the_sample_covariance_is_statsmodels_and_skips_missing_steps():
    series = torch.from_numpy(np.random.default_rng(0).normal(5, 1, 80).cumsum())
    np.testing.assert_allclose(
        theory.sample_covariance(series[None], torch.arange(6))[0], acovf(series.numpy(), nlag=5)
    )
    series[[3, 40, 41]] = math.nan
    expected = acovf(series.numpy(), nlag=5, missing="conservative")
    np.testing.assert_allclose(
        theory.sample_covariance(series[None], torch.arange(6), ~series[None].isnan())[0], expected
    )


def test_the_sample_covariance_of_chosen_lags_approaches_the_true_one():
    process = theory.stationary(TRUE, NOISE, lags=4)
    series = theory.simulate(process, 40_000, np.random.default_rng(0)).T
    entries = [0, 1, 2, 3, 6, 7]
    expected = process.covariance[entries][:, entries]
    np.testing.assert_allclose(theory.sample_covariance(series, torch.tensor([1, 2, 4])), expected, atol=0.12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"true": [1.2]}, "unstable: its spectral radius is 1.2"),
        ({"true": [0.3, 0.7]}, "unstable"),
        ({"true": [2.0, -1.0]}, "unstable"),
        ({"true": [[[[0.5]]], [[[-1.0]]]]}, r"batch index \[1\] is unstable"),
        ({"fitted": TRUE}, "shapes do not match"),
        ({"true": np.zeros((2, 1, 1, 1)), "fitted": np.zeros((3, 1, 1, 1))}, "batch shapes do not match"),
        ({"true": np.zeros((2, 2))}, r"shape \[..., order, d, d\]"),
        ({"fitted": np.zeros((1, 1, 2))}, "square matrix"),
        ({"fitted": []}, "square matrix"),
        ({"fitted": [[0.1], [0.1, 0.2]]}, "rectangular"),
        ({"fitted": [math.nan]}, "finite"),
        ({"intervene": [2]}, "index 2 is out of range.*0 to 1"),
        ({"intervene": [-1]}, "out of range"),
        ({"intervene": [0, 0]}, "twice"),
        ({"intervene": [0.5]}, "whole numbers"),
        ({"intervene": "last"}, '"all" or a list'),
        ({"omega": 0}, "omega must be"),
        ({"noise": -1}, "positive"),
        ({"noise": np.eye(2)}, "noise must be one variance"),
        ({"shift": 1, "value": 1}, "not both"),
        ({"shift": [1, 2]}, "one for each"),
    ],
)
def test_bad_arguments_get_a_clear_error(arguments, message):
    with pytest.raises(InputError, match=message):
        theory.risks(**{"true": [0.5, 0.2], "fitted": [0.4]} | arguments)
