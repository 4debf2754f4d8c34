import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit

from cfbench import theory
from cfbench.errors import InputError
from cfbench.inference.elastic_net import solve_elastic_net
from cfbench.inference.regression import lagged_rows

CONVERGED = {"fit_intercept": False, "tol": 1e-13, "max_iter": 10**6}
MODELS = {
    "ridge": Ridge(fit_intercept=False),
    "lasso": Lasso(**CONVERGED),
    "elastic_net": ElasticNet(**CONVERGED),
}


def random_series(count, order, n, d=1, seed=0):
    random = np.random.default_rng(seed)
    return theory.simulate(theory.stationary(theory.stable_processes(count, order, random, d)), n, random)


def design_matrix(series, order):
    series = series.numpy()
    return np.hstack([series[order - lag : -lag] for lag in range(1, order + 1)]), series[order:]


def flat(coefficients):
    return np.hstack(list(coefficients.numpy()))


@pytest.mark.parametrize("estimator", MODELS)
@pytest.mark.parametrize(
    ("order", "n", "d", "split"), [(5, 100, 1, "forward"), (2, 43, 2, "blocks"), (3, 11, 1, "forward")]
)
def test_coefficients_and_penalties_are_scikit_learns(estimator, order, n, d, split):
    search = theory.Search(alphas=(1e-3, 0.1, 0.01, 1, 1e3, 1e4), l1_ratios=(0.2, 0.9), split=split)
    grid = {"alpha": search.alphas} | ({"l1_ratio": search.l1_ratios} if estimator == "elastic_net" else {})
    folds = TimeSeriesSplit(5) if split == "forward" else KFold(5)
    series = random_series(4, order, n, d)
    fit = theory.fit_var(series, order, estimator, search)
    for row in range(len(series)):
        oracle = GridSearchCV(MODELS[estimator], grid, cv=folds, scoring="neg_mean_squared_error")
        oracle.fit(*design_matrix(series[row], order))
        assert {name: getattr(fit, name)[row].item() for name in grid} == oracle.best_params_
        expected = oracle.best_estimator_.coef_.reshape(d, -1)
        np.testing.assert_allclose(flat(fit.coefficients[row]), expected, atol=1e-7)


def test_least_squares_is_scikit_learns():
    series = random_series(6, 3, 50, d=2)
    fit = theory.fit_var(series.view(2, 3, -1, 2), 3)
    expected = LinearRegression(fit_intercept=False).fit(*design_matrix(series[4], 3)).coef_
    np.testing.assert_allclose(flat(fit.coefficients[1, 1]), expected, atol=1e-10)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 9), st.integers(2, 60), st.integers(-5, 2), st.sampled_from([0.1, 1.0]))
def test_solutions_meet_the_optimality_conditions_even_with_fewer_rows_than_features(order, n, power, ratio):
    inputs, targets = lagged_rows(random_series(200, order, n, seed=n), order)
    gram, moment = (inputs.mT @ inputs / n).permute(1, 2, 0), (inputs.mT @ targets / n)[..., 0].T
    l1, l2 = (torch.full((200,), 10.0**power * share, dtype=torch.float64) for share in (ratio, 1 - ratio))
    weights = solve_elastic_net(gram, moment, l1, l2, 0 * moment)
    pull = moment - (gram * weights).sum(1) - l2 * weights
    violation = torch.where(weights != 0, (pull - l1 * weights.sign()).abs(), pull.abs() - l1)
    assert (violation < 1e-11 * gram[0, 0] * (1 + weights.abs().sum(0))).all()


@pytest.mark.parametrize("estimator", MODELS)
def test_constant_and_duplicated_series_are_fitted(estimator):
    assert not theory.fit_var(np.zeros(40), 3, estimator).coefficients.any()
    twins = theory.fit_var(random_series(20, 2, 200).expand(-1, -1, 2), 2, estimator).coefficients
    assert twins.abs().max() < 3
    assert theory.fit_var(np.ones(40), 3, estimator).coefficients.sum().item() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.fit_var(np.ones(10), 5), "Too few samples for the order.*6 training rows.*are 5"),
        (lambda: theory.fit_var(np.ones((8, 3)), 2), "Too few samples for the order"),
        (lambda: theory.fit_var(np.ones(6), 1, "lasso"), "Too few samples for 5 folds"),
        (lambda: theory.fit_var(np.ones(60), 1, "svm"), "one of ols"),
        (lambda: theory.Search(alphas=[0]), "positive"),
        (lambda: theory.Search(l1_ratios=[2]), "up to 1"),
    ],
)
def test_bad_arguments_get_a_clear_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
