"""Resampling by counts against resampling by copying, and the rules for giving an interval."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cfbench.evaluation.intervals import Bootstrap, interval_for_kind, percentile_interval
from cfbench.evaluation.terms import Terms
from tests.support import noise


def by_hand(values, weights, over, root, by_window):
    axes = (-1,) if by_window else (-2, -1)
    finish, scores = np.sqrt if root else np.asarray, []
    for one in values:
        sums, totals = one.sum(axes).ravel(), weights.sum(axes).ravel()
        items = finish(sums[totals > 0] / totals[totals > 0])
        pooled = finish(sums.sum() / totals.sum())
        scores.append({"pooled": pooled, "mean": items.mean(), "median": np.median(items)}[over])
    return np.mean(scores)


@given(st.integers(0, 999), st.sampled_from(["pooled", "mean", "median"]), st.booleans(), st.booleans())
def test_counts_equal_copies(seed, over, root, by_window):
    random = np.random.default_rng(seed)
    weights = random.random((9, 4, 3))
    weights[0] = weights[1, 2] = 0
    values, settings = random.random((2, 9, 4, 3)) * (weights > 0), (over, root, by_window)
    terms = Terms(torch.tensor(values), torch.tensor(weights), *settings)
    series, windows = random.integers(9, size=9), random.integers(4, size=4)
    by_series, by_windows = (
        torch.tensor(np.bincount(p, minlength=len(p)))[None].double() for p in (series, windows)
    )
    assert terms.value() == pytest.approx(by_hand(values, weights, *settings))
    assert terms.resampled(by_series).item() == pytest.approx(
        by_hand(values[:, series], weights[series], *settings)
    )
    expected = by_hand(values[:, :, windows], weights[:, windows], *settings)
    assert terms.resampled(None, by_windows).item() == pytest.approx(expected)
    assert terms.by_step()[1] == pytest.approx(by_hand(values[..., 1:2], weights[..., 1:2], *settings))
    assert terms.by_series()[1] == pytest.approx(by_hand(values[:, 1:2], weights[1:2], *settings))


def interval(values, over):
    terms = Terms(values[None, ..., None], torch.ones(1), over)
    return percentile_interval(Bootstrap(*values.shape, seed=0).draws({"metric": terms}).get("metric"))


def test_the_interval_is_scipys():
    values = 5 + noise(200, 1)
    expected = stats.bootstrap(
        (values[:, 0].numpy(),), np.mean, method="percentile", rng=0
    ).confidence_interval
    assert interval(values, "mean") == pytest.approx(tuple(expected), abs=0.02)


@pytest.mark.parametrize(
    ("shape", "over", "given_one"),
    [
        ((19, 19), "median", False),
        ((20, 1), "median", True),
        ((2, 20), "median", True),
        ((29, 1), "mean", False),
        ((40, 1), "mean", True),
    ],
)
def test_too_few_units_get_no_interval(shape, over, given_one):
    assert math.isfinite(interval(5 + noise(*shape), over)[0]) == given_one


def test_a_mean_that_rests_on_a_few_series_gets_no_interval():
    values = (3 * noise(400, 1)).exp()
    assert math.isnan(interval(values, "pooled")[0])
    assert math.isfinite(interval(values, "median")[0])


def test_the_jackknife_of_a_mean_is_the_t_interval():
    logs = noise(5)
    leaving_one_out = ((logs.sum() - logs) / 4).exp()
    ours = interval_for_kind(logs.mean().exp().item(), torch.ones(10), leaving_one_out)
    assert np.log(ours) == pytest.approx(stats.t.interval(0.95, 4, logs.mean(), stats.sem(logs)))
