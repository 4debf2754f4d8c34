"""Seasons and trends found without a calendar, against planted ones."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

from cfbench.preprocessing.deterministic import SeasonAndTrend
from tests.support import noise

STEPS = 600


@settings(max_examples=12)
@given(st.sampled_from([2, 4, 7, 12, 24, 52.18, 96]), st.integers(0, 10**6), st.integers(0, 99))
def test_a_season_and_a_trend_go_on_beyond_the_data(period, first, seed):
    times = torch.arange(STEPS + 20.0, dtype=torch.float64)[:, None]
    truth = 3 * (2 * torch.pi * times / period + 0.5 * noise(3, seed=seed)).cos() + times / 100
    values = (truth + 0.5 * noise(STEPS + 20, 3, seed=seed))[:STEPS]
    values[noise(STEPS, 3, seed=seed + 1) > 2] = torch.nan
    ticks = first + torch.arange(STEPS + 20)
    found = SeasonAndTrend.fit(values, ticks[:STEPS])
    assert found.periods()[0] == pytest.approx(period, rel=0.01)
    errors = found.at(ticks) - truth
    assert (errors[STEPS:] - errors[:STEPS].mean(0)).square().mean().sqrt() < 0.35


def test_the_trend_is_a_natural_cubic_spline():
    knots, times = np.linspace(0, STEPS - 1, 5), np.arange(STEPS)
    truth = torch.tensor(
        CubicSpline(knots, [[0, 1], [9, -7], [2, 3], [5, 8], [-4, 0]], bc_type="natural")(times)
    )
    found = SeasonAndTrend.fit(truth + 0.3 * noise(STEPS, 2), torch.arange(STEPS))
    np.testing.assert_allclose(found.knots, knots)
    assert (found.at(torch.arange(STEPS)) - truth).std(0).max() < 0.05


@pytest.mark.parametrize("sums", [0, 1, 2], ids=["noise", "random walks", "their sums"])
def test_series_that_only_wander_are_left_alone(sums):
    found = 0
    for seed in range(20):
        values = noise(STEPS, 4, seed=seed)
        for _ in range(sums):
            values = values.cumsum(0)
        found += bool(len(SeasonAndTrend.fit(values, torch.arange(STEPS)).weights))
    assert found <= 1


def test_a_linear_relation_holds_between_what_is_left():
    ticks = torch.arange(STEPS)
    values = noise(STEPS, 2) + (ticks / 50 + 4 * (ticks % 7 > 4))[:, None]
    values = torch.cat([values, values @ torch.tensor([[2.0], [-3.0]]).double()], 1)
    found = SeasonAndTrend.fit(values, ticks)
    left = values - found.at(ticks)
    assert found.periods() == pytest.approx([7], rel=0.01)
    np.testing.assert_allclose(left[:, 2], 2 * left[:, 0] - 3 * left[:, 1], atol=1e-8)


def test_a_season_that_grows_is_one_cycle():
    ticks = torch.arange(STEPS)
    values = ((1 + ticks / 200) * (3 + (ticks * torch.pi / 6).sin()))[:, None] + 0.3 * noise(STEPS, 3)
    assert SeasonAndTrend.fit(values, ticks).periods() == pytest.approx([12], rel=0.01)
