import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cfbench.data.clock import Clock
from cfbench.data.edits import Query
from cfbench.errors import InputError
from cfbench.models.transformed import censoring_shift
from cfbench.preprocessing.lags import LagFeatures
from cfbench.preprocessing.target import TargetTransform, TransformSettings
from tests.support import noise, panel_of

DAILY = Clock.of_dates("2024-01-01", "D")
WEEK = (2 * torch.pi * torch.arange(140) / 7).sin()


def encoded(transform, query):
    return transform.apply(query, transform.irregularities(query.history))


@given(st.booleans(), st.integers(-30, 30), st.sampled_from([21, 140]), st.integers(0, 99))
def test_values_ahead_come_back_as_they_were_in_any_unit(log, power, length, seed):
    values = 10.0**power * (0.3 * WEEK + 0.1 * noise(3, 140, seed=seed)).exp()
    train, ahead = panel_of(values[:, :length], DAILY), values[:, -9:]
    transform, _ = TargetTransform.fit(train, TransformSettings(log))
    there = encoded(transform, Query(train, 9, forced=ahead))
    assert there.query.forced.abs().max() < 10
    torch.testing.assert_close(there.invert(there.query.forced[..., None])[..., 0], ahead, atol=0, rtol=1e-9)


@pytest.mark.parametrize("log", [False, True])
def test_a_model_is_fitted_to_z_scores(log):
    values = (noise(3, 140) / 4).exp() * torch.tensor([[1e-3], [1], [1e6]])
    _, panel = TargetTransform.fit(panel_of(values), TransformSettings(log))
    np.testing.assert_allclose(panel.values, stats.zscore(values.log() if log else values, 1), atol=1e-9)


def test_logarithms_are_taken_where_noise_grows_with_the_level():
    level = 100 * (1.5 * WEEK).exp()
    for values, expected in ((level * (0.1 * noise(5, 140)).exp(), True), (level + noise(5, 140), False)):
        assert TargetTransform.fit(panel_of(values, DAILY))[0].log.tolist() == [expected] * 5


def test_a_series_that_is_often_zero_stays_in_levels_beside_logarithms():
    values = (0.2 * noise(2, 140)).exp()
    values[1] *= noise(140, seed=1) > 0
    assert TargetTransform.fit(panel_of(values, DAILY), TransformSettings(log=True))[0].log.tolist() == [
        True,
        False,
    ]


def test_logarithms_of_negative_values_are_refused():
    with pytest.raises(InputError, match="0 or more"):
        TargetTransform.fit(panel_of(noise(2, 50)), TransformSettings(log=True))


def test_a_censored_gaussian_keeps_its_mean():
    mean, std = torch.tensor([[0.02, 0.3, 1, 9], [0.2, 2, 1, 1]], dtype=torch.float64)
    location = mean + censoring_shift(mean, std)
    integrals = [stats.norm(*law).expect(lb=0) for law in zip(location.tolist(), std.tolist(), strict=True)]
    np.testing.assert_allclose(integrals, mean, rtol=1e-6)


@given(st.lists(st.integers(0, 15), min_size=1, max_size=5), st.integers(0, 11))
def test_a_lag_feature_is_the_value_so_many_steps_earlier(lags, start):
    values = noise(2, 12)
    expected = [
        [[float(row[step - lag]) if step >= lag else np.nan for step in range(start, 12)] for lag in lags]
        for row in values
    ]
    np.testing.assert_array_equal(LagFeatures.of(lags).read(values, start), expected)
