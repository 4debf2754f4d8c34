"""`discover` and its peers, each as a function from values [time, variables] to an `Answer`.

The peers are independent code at its documented defaults, with up to 5 lags and a level of 1%. Their gaps are
interpolated and, unless the name says otherwise, their data is standardised.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pandas as pd
from causallearn.search.ConstraintBased.CDNOD import cdnod
from lingam import VARLiNGAM
from scipy.stats import chi2, norm
from statsmodels.tsa.api import VAR
from statsmodels.tsa.stattools import grangercausalitytests
from tigramite.data_processing import DataFrame
from tigramite.independence_tests.parcorr import ParCorr
from tigramite.pcmci import PCMCI

import cfbench

LAGS, LEVEL = 5, 0.01


class Answer(NamedTuple):
    """Both [cause, effect], at any lag."""

    scores: np.ndarray  # higher for a likelier edge
    found: np.ndarray  # 1 for an edge, and ½ both ways for one without a direction


def ours(values: np.ndarray) -> Answer:
    result = cfbench.discover(pd.DataFrame(values).add_prefix("x"))
    scores, found = np.zeros((2, values.shape[1], values.shape[1]))
    for edge in result.candidates.itertuples():
        scores[int(edge.cause[1:]), int(edge.effect[1:])] = edge.probability
    for edge in result.edges.itertuples():
        ends = int(edge.cause[1:]), int(edge.effect[1:])
        found[ends] = 1 if edge.directed else 0.5
        found[ends[::-1]] = max(found[ends[::-1]], 1 - found[ends])
    return Answer(scores, found)


def _filled(values: np.ndarray, standardised: bool = True) -> np.ndarray:
    filled = pd.DataFrame(values).interpolate(limit_direction="both").to_numpy()
    return (filled - filled.mean(0)) / filled.std(0) if standardised else filled


def _each_pair(count: int, test: Callable[[int, int], tuple[float, float]]) -> Answer:
    """`test` gives a statistic and its p-value."""
    scores, found = np.zeros((2, count, count))
    for pair in permutations(range(count), 2):
        scores[pair], p_value = test(*pair)
        found[pair] = p_value < LEVEL
    return Answer(scores, found)


def granger(values: np.ndarray, lags: int) -> Answer:
    data = _filled(values)

    def test(cause: int, effect: int) -> tuple[float, float]:
        return grangercausalitytests(data[:, [effect, cause]], [lags])[lags][0]["ssr_ftest"][:2]

    return _each_pair(data.shape[1], test)


def var(values: np.ndarray, by_coefficient: bool) -> Answer:
    """The order is chosen by AIC. By coefficient is the best entry of CausalRivers: signed, on raw data."""
    model = VAR(_filled(values, standardised=not by_coefficient))
    fit = model.fit(max(model.select_order(LAGS).aic, 1))
    covariance, count = np.asarray(fit.cov_params()), fit.neqs

    def test(cause: int, effect: int) -> tuple[float, float]:
        # The Wald test of `test_causality`, which would rebuild the whole covariance for every pair.
        places, weights = (
            (1 + cause + count * np.arange(fit.k_ar)) * count + effect,
            fit.coefs[:, effect, cause],
        )
        wald = weights @ np.linalg.solve(covariance[np.ix_(places, places)], weights)
        return weights.max() if by_coefficient else wald, chi2.sf(wald, fit.k_ar)

    return _each_pair(count, test)


def partial_correlation(values: np.ndarray) -> Answer:
    precision = np.linalg.inv(np.corrcoef(_filled(values).T))
    sizes = np.abs(precision) / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    z = np.arctanh(sizes.clip(max=1 - 1e-12)) * np.sqrt(len(values) - len(sizes) - 1)
    return Answer(sizes, (z > norm.isf(LEVEL / 2)) / 2)


def pcmci(values: np.ndarray) -> Answer:
    result = PCMCI(DataFrame(_filled(values)), ParCorr()).run_pcmciplus(tau_max=LAGS, pc_alpha=LEVEL)
    marks = result["graph"]
    p_values = np.where(marks == "<--", 1, result["p_matrix"])
    return Answer(-p_values.min(2), ((marks == "-->") + np.isin(marks, ["o-o", "x-x"]) / 2).max(2))


def lingam(values: np.ndarray) -> Answer:
    model = VARLiNGAM(lags=LAGS, random_state=0).fit(_filled(values))
    sizes = np.abs(model.adjacency_matrices_).max(0).T
    return Answer(sizes, (sizes > 0).astype(float))


def nod(values: np.ndarray, test: str) -> Answer:
    clock = np.linspace(-1.7, 1.7, len(values))[:, None]
    marks = cdnod(_filled(values), clock, indep_test=test, show_progress=False).G.graph[:-1, :-1]
    found = ((marks == -1) & (marks.T == 1)) + ((marks != 0) & (marks == marks.T)) / 2
    return Answer(found, found)


METHODS: dict[str, Callable[[np.ndarray], Answer]] = {
    "cfbench": ours,
    "Granger, 1 lag": partial(granger, lags=1),
    "Granger, 5 lags": partial(granger, lags=LAGS),
    "VAR, Wald test": partial(var, by_coefficient=False),
    "VAR, raw coefficients": partial(var, by_coefficient=True),
    "partial correlation": partial_correlation,
    "PCMCI+": pcmci,
    "VARLiNGAM": lingam,
    "complete graph": lambda values: Answer(*np.ones((2, values.shape[1], values.shape[1]))),
}
# For drift, but without lags. RCIT is a fast form of its kernel test.
SAME_PERIOD_METHODS = {
    "CD-NOD, Fisher's z": partial(nod, test="fisherz"),
    "CD-NOD, RCIT": partial(nod, test="rcit"),
}
