"""Planted spikes and level shifts are found, and processes that have none are left alone."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cfbench.data.clock import Clock
from cfbench.preprocessing.outliers import Outliers
from tests.support import noise, panel_of

STEPS = torch.arange(300)
WEEK = 5 * (2 * torch.pi * STEPS / 7).sin()


def found(values):
    panel = panel_of(values, Clock.of_dates("2024-01-01", "D"))
    every = torch.ones(panel.series, dtype=torch.bool)
    return Outliers.find(panel, smooth=every, in_logs=~every)


@given(st.integers(-280, -1), st.sampled_from([-1e6, -60, 60, 1e3, 1e9]))
def test_a_spike_is_replaced_by_what_was_expected(column, size):
    plain = WEEK + noise(2, 300)
    spiked = plain.clone()
    spiked[1, column] += size
    outliers = found(spiked)
    assert (outliers.spiked.tolist(), outliers.columns.tolist()) == ([1], [column])
    torch.testing.assert_close(outliers.without_spikes(spiked), plain, atol=4, rtol=0)


def test_an_edit_of_a_spike_still_acts():
    values = WEEK + noise(1, 300) + 100 * (STEPS == 299)
    outliers, edited = found(values), values + 30 * (STEPS == 299)
    assert (outliers.without_spikes(edited) - outliers.without_spikes(values))[0, -1] == pytest.approx(30)


@given(st.integers(-250, -10), st.sampled_from([-200, -10, 10, 200]))
def test_a_shift_is_found_with_its_start_and_size(column, size):
    values = WEEK + noise(2, 300)
    values[0, column:] += size
    outliers = found(values)
    assert outliers.starts[0, 0] == column and not outliers.sizes[1].any()
    assert outliers.sizes[0].sum() == pytest.approx(size, rel=0.15)


@pytest.mark.parametrize(("size", "days"), [(3, 10), (2, 30)])
def test_most_small_shifts_are_found_once_they_have_lasted(size, days):
    values = WEEK + noise(300, 300) + size * (300 - days <= STEPS)
    assert found(values).sizes.any(1).double().mean() > 0.75


@pytest.mark.parametrize("factor", [0.01, 0.3, 4])
def test_a_shift_that_scales_the_season_and_the_noise_is_told_from_one_that_adds(factor):
    values, after = 50 + WEEK + noise(2, 300), STEPS >= 270
    values[0, after] *= factor
    values[1, after] += 50 * abs(factor - 1)
    outliers = found(values)
    assert outliers.proportional.tolist() == [True, False]
    assert outliers.sizes[0].sum().exp() == pytest.approx(factor, rel=0.05)


@pytest.mark.parametrize(
    "values",
    [
        WEEK + noise(500, 300),
        noise(500, 300).cumsum(1),
        noise(500, 300) + 0.5 * STEPS,
        noise(500, 300) + 0.5 * (STEPS - 200).clamp(min=0),
        noise(500, 300) + 20 * (STEPS / 40).sin(),
    ],
    ids=["season", "random walk", "trend", "bend", "slow wave"],
)
def test_other_processes_hardly_ever_have_either(values):
    outliers = found(values)
    assert len(outliers.spiked) <= 5 and outliers.sizes.any(1).sum() <= 5
