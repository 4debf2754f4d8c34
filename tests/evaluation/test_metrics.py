"""The metrics against GluonTS's Evaluator and against their definitions, written out with loops."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import torch
from gluonts.evaluation import Evaluator
from gluonts.model.forecast import QuantileForecast, SampleForecast

import cfbench
from cfbench import VAR, SeasonalNaive
from cfbench.data.clock import Clock
from cfbench.data.readers import Layout, read_panel
from cfbench.data.windows import hold_out
from cfbench.evaluation.audit import AuditSettings, audit
from cfbench.models.interface import LEVELS, FitSettings
from cfbench.randomness import Uniforms
from tests.support import built, noise, panel_of

SERIES, WINDOWS, HORIZON = 7, 3, 5


@pytest.fixture(scope="module")
def dataset():
    values = (4 + noise(SERIES, 120).cumsum(1) / 3) * 4.0 ** torch.arange(SERIES)[:, None]
    values[2, :33] = torch.nan
    return hold_out("walks", panel_of(values, Clock.of_dates("2024-01-01", "h")), HORIZON, WINDOWS)


@pytest.fixture(scope="module")
def replicas(dataset):
    return VAR().fit(dataset.train, FitSettings(HORIZON, replicas=3))


@pytest.fixture(scope="module")
def results(dataset, replicas):
    return audit("var", replicas, dataset, AuditSettings())


def means(results, condition):
    """[replicas, series, windows, horizon], from the saved table."""
    rows = results.forecasts[results.forecasts["condition"] == condition]
    return (
        rows.sort_values(["replica", "unique_id", "ds"])["mean"]
        .to_numpy()
        .reshape(3, SERIES, WINDOWS, HORIZON)
    )


def gluonts_scores(dataset, replica):
    actuals, forecasts = [], []
    for window in range(WINDOWS):
        forecast = replica.forecast(dataset.query(window), Uniforms.keyed(0, window, dataset.panel.ids, 2))
        frame = dataset.panel.until(dataset.cutoff(window) + HORIZON).to_frame()
        for row, (_, series) in enumerate(frame.groupby("unique_id")):
            actuals.append(series.set_index("ds")["y"].to_period("h"))
            arrays = torch.cat([forecast.mean[row, None], forecast.quantiles[row].T]).numpy()
            forecasts.append(
                QuantileForecast(arrays, actuals[-1].index[-HORIZON], ["mean", *map(str, LEVELS)])
            )
    return Evaluator(LEVELS, num_workers=0)(actuals, forecasts)[0]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_accuracy_equals_gluonts_evaluator(dataset, replicas, results):
    expected = pd.DataFrame([gluonts_scores(dataset, replica) for replica in replicas]).mean()
    assert results.value("rmse") == pytest.approx(expected["RMSE"])
    assert results.value("mase") == pytest.approx(expected["MASE"])
    assert results.value("wql") == pytest.approx(expected["mean_wQuantileLoss"])
    assert results.value("coverage80") == pytest.approx(expected["Coverage[0.9]"] - expected["Coverage[0.1]"])


def both_scores(dataset, freq, seasonality=None):
    """Of one sampling function: the audit's, and those that GluonTS gives its samples."""
    horizon, actuals, forecasts = dataset.horizon, [], []

    def paths(history, horizon):
        spread = np.random.default_rng(0).normal(size=(20, horizon)).cumsum(1)
        return np.asarray(history)[:, -1, None, None] * (1 + 0.01 * spread)

    for window in range(dataset.windows):
        values = dataset.panel.until(dataset.cutoff(window) + horizon).with_gaps().numpy()
        index = pd.period_range("2000-01-03", periods=values.shape[1], freq=freq)
        actuals += [pd.Series(row, index).dropna() for row in values]
        forecasts += [SampleForecast(own, index[-horizon]) for own in paths(values[:, :-horizon], horizon)]
    theirs = Evaluator(LEVELS, seasonality, num_workers=0)(actuals, forecasts)[0]
    audit = cfbench.audit(paths, dataset, trained_until="cutoff", interventions={}, checks=False)
    ours = [audit.value(name) for name in ("rmse", "mase", "wql")]
    return ours, [theirs[name] for name in ("RMSE", "MASE", "mean_wQuantileLoss")]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("freq", ["30min", "h", "D", "2D", "B", "W", "M", "Q", "Y"])
@pytest.mark.parametrize("season", [None, 7])
def test_samples_score_as_in_gluonts_at_every_frequency(freq, season):
    dates = pd.period_range("1990-01-01", periods=100, freq=freq)
    frame = pd.DataFrame(50 + noise(100, 2).cumsum(0).numpy(), dates, ["a", "b"])
    dataset = hold_out("walks", read_panel(frame, Layout(season=season))[0], 4, 2)
    ours, theirs = both_scores(dataset, freq, season)
    assert ours == pytest.approx(theirs, rel=1e-5)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("name", "stand_in"),
    [
        ("m4_hourly", None),
        ("exchange_rate", None),
        ("electricity", "electricity_last_35_days"),
        ("traffic", "traffic_20_series"),
    ],
)
def test_samples_score_as_in_gluonts_on_every_named_dataset(data_dir, name, stand_in):
    """Of the two large downloads, a part stands in, under the named dataset's settings."""
    source = built("dataset", name)
    if stand_in:
        panel = read_panel(data_dir / f"lstnet/{stand_in}.csv.gz")[0].select(slice(20))
        dataset = hold_out(name, panel, source.horizon, source.windows)
    else:
        dataset = source.load(0)
    ours, theirs = both_scores(dataset, source.freq)
    assert ours == pytest.approx(theirs, rel=1e-5)


def test_seasonal_naive_has_the_published_scores_on_m4(data_dir):
    dataset = built("dataset", "m4_hourly").load(0)
    results = audit(
        "naive", SeasonalNaive().fit(dataset.train, FitSettings(48)), dataset, AuditSettings({}, checks=False)
    )
    assert results.value("rmse") == pytest.approx(1901.146, abs=5e-4)
    assert results.value("mase") == pytest.approx(1.1932, abs=5e-5)


def test_seasonal_naive_intervals_cover_a_seasonal_random_walk():
    values = noise(2000, 30, 4).cumsum(1).flatten(1)
    dataset = hold_out("walks", panel_of(values, Clock(season=4)), 12)
    results = audit(
        "naive", SeasonalNaive().fit(dataset.train, FitSettings(12)), dataset, AuditSettings({}, checks=False)
    )
    assert results.by_step.query("metric == 'coverage80'")["value"].to_numpy() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("condition", ["observational", "within_ts"])
def test_disagreement_follows_its_definition(dataset, results, condition):
    forecasts, size = means(results, condition), np.nanmean(dataset.train.with_gaps().abs().numpy(), 1)
    squares = np.mean([(one - other) ** 2 for one, other in combinations(forecasts, 2)], 0)
    rms = np.sqrt(squares.mean((1, 2)))
    assert results.value("disagreement_scaled", condition) == pytest.approx(np.median(rms / size))
    assert results.value("disagreement_mean", condition) == pytest.approx(rms.mean())
    assert results.value("disagreement", condition) == pytest.approx(np.sqrt(squares.mean()))
    assert results.value("causal_rmse_floor", condition) == pytest.approx(np.sqrt(forecasts.var(0).mean()))
    chosen = f"condition == '{condition}' and metric == 'disagreement_scaled'"
    by_step = np.median(np.sqrt(squares.mean(1)) / size[:, None], 0)
    np.testing.assert_allclose(results.by_step.query(chosen)["value"], by_step)
    np.testing.assert_allclose(results.by_series.query(chosen)["value"], rms / size)


def test_response_dose_and_width_follow_their_definitions(dataset, results):
    size = np.nanmean(dataset.train.with_gaps().abs().numpy(), 1)
    moved = means(results, "across_ts") - means(results, "observational")
    assert results.value("response", "across_ts") == pytest.approx(
        np.median(np.sqrt((moved**2).mean((0, 2, 3))) / size)
    )
    data, doses = dataset.panel.to_frame(), []
    for edit in results.edits.query("condition == 'across_ts'").itertuples():
        history = data[(data["unique_id"] == edit.unique_id) & (data["ds"] <= edit.ds)]["y"]
        doses.append(abs(edit.value - history.iloc[-1]) / history.std(ddof=0))
    assert len(doses) == SERIES * WINDOWS
    assert results.value("dose", "across_ts") == pytest.approx(np.median(doses))
    rows = results.forecasts.query("condition == 'across_ts'")
    assert results.value("width80", "across_ts") == pytest.approx((rows["q90"] - rows["q10"]).mean())


def test_missing_truth_is_left_out():
    values = torch.tensor([[1.0, 2, 4, 7, torch.nan], [1, 3, 5, 5, 9]])
    dataset = hold_out("gaps", panel_of(values), 2)
    results = audit("naive", SeasonalNaive().fit(dataset.train, FitSettings(2)), dataset, AuditSettings())
    assert results.value("rmse") == pytest.approx(((3**2 + 0 + 4**2) / 3) ** 0.5)
    assert results.value("mase") == pytest.approx((3 / 1.5 + 2 / 2) / 2)
