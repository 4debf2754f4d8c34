"""Ordinary messy data, through the whole audit, with every model."""

import numpy as np
import pytest
import torch

from cfbench import pool
from cfbench.data.clock import Clock
from cfbench.data.windows import hold_out
from cfbench.errors import InputError
from cfbench.evaluation.audit import AuditSettings, audit
from cfbench.models.interface import FitSettings, Training
from tests.support import OWN_MODELS, PUBLISHED, built, noise, panel_of

DAILY = Clock.of_dates("2024-01-01", "D")


def audited(name, panel, horizon=4):
    dataset = hold_out("messy", panel, horizon)
    with pool.workers(1):
        replicas = built("model", name).fit(
            dataset.train, FitSettings(horizon, training=Training(max_steps=8))
        )
        results = audit(name, replicas, dataset, AuditSettings(samples=10))
    assert np.isfinite(results.table["value"]).all()
    assert np.isfinite(results.forecasts[["mean", "q10", "q50", "q90"]]).all(axis=None)
    return results


def plain(results, row):
    return results.forecasts.query(f"condition == 'observational' and unique_id == 's{row:04}'")


def flawed():
    values = 50 + noise(10, 90)
    values[0], values[1] = 5.0, 0.0
    values[2] = 2 * values[3]
    values[4, :70] = values[5, 20:40] = values[5, -5] = values[6, :-7] = values[7, :-4] = torch.nan
    values[8] = (values[8] > 51.3) * 9.0
    values[9] += 1e9
    return values


@pytest.mark.parametrize(
    "values", [flawed(), torch.zeros(2, 30), noise(2, 6)], ids=["flaws", "zeros", "two steps"]
)
@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_network_forecasts_every_series_of_a_messy_panel(name, values):
    assert audited(name, panel_of(values, DAILY)).forecasts["unique_id"].nunique() == min(len(values), 9)


@pytest.mark.parametrize("name", OWN_MODELS)
def test_a_panel_with_every_flaw(name):
    results = audited(name, panel_of(values := flawed(), DAILY))
    assert results.forecasts[["mean", "q10"]].min(axis=None) >= 0
    assert plain(results, 0)["q50"].to_numpy() == pytest.approx(5, abs=0.01)
    assert plain(results, 1)["q50"].to_numpy() == pytest.approx(0, abs=0.01)
    for row in (4, 5, 6, 9):
        assert plain(results, row)["q50"].to_numpy() == pytest.approx(float(values[row].nanmean()), abs=10)
    notes = " ".join(results.notes)
    assert "Left out 1 series too short for the test windows: 's0007'" in notes
    assert "MASE leaves out 2 series" in notes


@pytest.mark.parametrize("name", OWN_MODELS)
def test_a_single_negative_series(name):
    results = audited(name, panel_of(noise(1, 60) - 20, DAILY))
    assert results.forecasts["q90"].max() < 0
    assert set(results.table["condition"]) == {"observational", "within_ts"}


@pytest.mark.parametrize("values", [torch.full((2, 30), 3.0), 9 + noise(2, 6)], ids=["constant", "two steps"])
@pytest.mark.parametrize("name", OWN_MODELS)
def test_data_with_nothing_to_learn(name, values):
    if name in ("ridge", "lightgbm") and values.shape[1] == 6:
        with pytest.raises(InputError, match="too short to learn step"):
            audited(name, panel_of(values, DAILY))
        return
    forecasts = audited(name, panel_of(values, DAILY)).forecasts.query("condition == 'observational'")
    assert forecasts["q50"].to_numpy() == pytest.approx(
        float(values.mean()), abs=0.01 + 8 * float(values.std())
    )


@pytest.mark.parametrize("freq", ["min", "15min", "B", "W-MON", "2QS", "YE"])
@pytest.mark.parametrize("name", OWN_MODELS)
def test_frequencies_from_minutes_to_years(name, freq):
    clock = Clock.of_dates("1990-01-01" if freq != "YE" else "1990-12-31", freq)
    results = audited(name, panel_of(30 + noise(2, 40), clock))
    assert list(plain(results, 0)["ds"].unique()) == list(clock.labels(np.arange(36, 40)))
