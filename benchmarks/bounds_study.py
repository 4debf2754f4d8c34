"""The simulation study against a scikit-learn loop on the same processes, samples, grids and folds.

    python -m benchmarks.bounds_study [speed | agreement | scaling | command]

The loop is timed on a sample of the processes, on all cores, with its workers already started. It gets its
data for free and computes only S and G; the study also draws, simulates and computes every bound.
"""

from __future__ import annotations

import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from scipy.linalg import solve_discrete_lyapunov
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from benchmarks.measure import python_cost, seconds, show
from cfbench import pool, theory
from cfbench.inference.regression import DEFAULT_SEARCH, ESTIMATORS, lagged_rows
from cfbench.studies import bounds
from cfbench.studies.bounds_design import Design

DESIGN = Design()
ALPHAS, RATIOS = list(DEFAULT_SEARCH.alphas), list(DEFAULT_SEARCH.l1_ratios)
FOLDS = TimeSeriesSplit(DEFAULT_SEARCH.folds)

Case = tuple[np.ndarray, np.ndarray, np.ndarray]  # true coefficients, inputs, targets
Fitter = Callable[[np.ndarray, np.ndarray], list]


def grid_search(inputs: np.ndarray, targets: np.ndarray, **solver: float) -> list:
    searches = [
        (linear_model.Ridge(fit_intercept=False), {"alpha": ALPHAS}),
        (linear_model.Lasso(fit_intercept=False, **solver), {"alpha": ALPHAS}),
        (linear_model.ElasticNet(fit_intercept=False, **solver), {"alpha": ALPHAS, "l1_ratio": RATIOS}),
    ]
    tuned = [GridSearchCV(*search, cv=FOLDS, scoring="neg_mean_squared_error") for search in searches]
    return [search.fit(inputs, targets).best_estimator_ for search in tuned]


def path_search(inputs: np.ndarray, targets: np.ndarray) -> list:
    """Scikit-learn's fastest route to the same result: warm-started paths."""
    shared = {"alphas": ALPHAS, "cv": FOLDS, "fit_intercept": False}
    models = [
        linear_model.RidgeCV(scoring="neg_mean_squared_error", **shared),
        linear_model.LassoCV(**shared),
        linear_model.ElasticNetCV(l1_ratio=RATIOS, **shared),
    ]
    return [model.fit(inputs, targets) for model in models]


def one_process(fitter: Fitter, case: Case) -> tuple[list, list[tuple[float, float]]]:
    true, inputs, targets = case
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        models = [linear_model.LinearRegression(fit_intercept=False).fit(inputs, targets)]
        models += fitter(inputs, targets)
    first = np.eye(len(true))[0]
    plain = solve_discrete_lyapunov(np.vstack([true, np.eye(len(true))[:-1]]), np.diag(first))
    intervened = plain * (first[:, None] == first)
    errors = [true - model.coef_ for model in models]
    return models, [(1 + error @ plain @ error, 1 + error @ intervened @ error) for error in errors]


def first_cases(order: int, count: int) -> tuple[bounds.Sample, list[Case]]:
    true = bounds.true_coefficients(DESIGN, order)
    data = bounds.sample(DESIGN, true, 100, slice(0, count))
    inputs, targets = lagged_rows(data.training, order)
    return data, list(
        zip(true[:count, :, 0, 0].numpy(), inputs.numpy(), targets[..., 0].numpy(), strict=True)
    )


def speed() -> None:
    total = DESIGN.processes * len(DESIGN.values("orders"))
    ours = seconds(lambda: bounds.run(DESIGN)) / total
    rows = [{"method": "cfbench", "timed_on": total, "ms_a_process": ours * 1e3, "times_slower": 1.0}]
    with Parallel(pool.available_cpus()) as parallel:
        for name, fitter, count in (
            ("GridSearchCV", grid_search, 12),
            ("RidgeCV, LassoCV, …", path_search, 40),
        ):
            cases = [case for order in DESIGN.values("orders") for case in first_cases(order, count)[1]]
            jobs = [delayed(one_process)(fitter, case) for case in cases]
            parallel(jobs[: 2 * pool.available_cpus()])
            theirs = seconds(partial(parallel, jobs)) / len(jobs)
            rows.append(dict(zip(rows[0], (name, len(jobs), theirs * 1e3, theirs / ours), strict=True)))
    show(rows)


def agreement(count: int = 20) -> None:
    """Scikit-learn's default tolerance stops short of the optimum on collinear lags, so show both."""
    rows = []
    for name, solver in (("default", {}), ("converged", {"tol": 1e-13, "max_iter": 10**6})):
        same, differences = [], []
        for order in DESIGN.values("orders"):
            data, cases = first_cases(order, count)
            fits = [theory.fit_var(data.training, order, estimator) for estimator in ESTIMATORS[1:]]
            for row, case in enumerate(cases):
                models, _ = one_process(partial(grid_search, **solver), case)
                for fit, model in zip(fits, models[1:], strict=True):
                    ratio = fit.l1_ratio[row].item()
                    same.append(
                        model.alpha == fit.alpha[row] and (np.isnan(ratio) or model.l1_ratio == ratio)
                    )
                    differences.append(abs(fit.coefficients[row].flatten().numpy() - model.coef_).max())
        rows.append(
            {
                "tolerance": name,
                "fits": len(same),
                "same_penalties": int(sum(same)),
                "largest_difference": max(differences),
            }
        )
    show(rows)


def scaling() -> None:
    """Processor time on one worker, which other jobs on the machine hardly disturb."""
    rows = []
    for processes in (2_500, 10_000, 40_000):
        with pool.workers(1):
            start = time.process_time()
            bounds.run(Design(processes))
            rows.append({"processes_of_each_order": processes, "cpu_seconds": time.process_time() - start})
    show(rows)


def command() -> None:
    """The whole command, from start-up to the last figure."""
    rows = []
    for processes, appendix in ((10_000, "paper"), (80_000, "none")):
        with tempfile.TemporaryDirectory() as folder:
            settings = [f"processes={processes}", f"appendix={appendix}", f"out={folder}/study"]
            cost = python_cost(["-m", "cfbench", "bounds", *settings])
        rows.append({"processes": processes, "appendix": appendix, **cost._asdict()})
    show(rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, agreement, scaling, command)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
