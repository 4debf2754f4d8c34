from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.linalg import toeplitz
from statsmodels.tsa.stattools import acf

from cfbench import theory
from cfbench.data.clock import Clock
from cfbench.data.panel import Panel
from cfbench.data.simulators.linear import LinearOracle
from cfbench.data.simulators.seasonal_ar import SeasonalAR
from cfbench.data.windows import hold_out
from cfbench.evaluation import linear_windows
from cfbench.evaluation.audit import AuditSettings, audit
from cfbench.evaluation.metrics import Bounds
from cfbench.inference.linear_system import System
from cfbench.models.interface import FitSettings
from cfbench.models.linear.var.forecaster import VAR
from cfbench.models.naive import SeasonalNaive

CLOCK = Clock(pd.Timestamp("2024-01-01"), "D", 1)
PLAIN = {"difference": 0, "penalty": 0.02, "log": False}


def audited(dataset, model, replicas=1):
    fitted = model.fit(dataset.train, FitSettings(dataset.horizon, replicas))
    return audit("model", fitted, dataset, AuditSettings(metrics={"bounds": Bounds()})), fitted


def dataset_of(values, oracle=None):
    ids = [f"s{row:03}" for row in range(len(values))]
    return hold_out("data", Panel.of(ids, torch.as_tensor(values), CLOCK), 1, 1, oracle)


def coupled_truth():
    """Two systems of three series, with lags 1 and 3, correlated noise, and different levels and scales."""
    random = np.random.default_rng(0)
    weights = torch.from_numpy(random.uniform(-0.15, 0.15, (2, 3, 2, 3)))
    weights[:, :, 0] += 0.55 * torch.eye(3)
    shocks = torch.from_numpy(np.tril(random.uniform(0.5, 1.5, (2, 3, 3))))
    intercept = torch.from_numpy(random.normal(0, 1, (2, 3)))
    return System(torch.tensor([1, 3]), weights, intercept, torch.empty(2, 3, 0), shocks)


def simulated(system, length, seed=0):
    oracle, values = LinearOracle.simulate(system, length, 200, torch.Generator().manual_seed(seed))
    return dataset_of(values, oracle)


def one_step(system, window):
    """[series, time] from windows [series, time, lags], newest first."""
    lagged = window[..., system.lags - 1].unflatten(0, system.intercept.shape)
    return (torch.einsum("gilj,gjtl->git", system.weights, lagged) + system.intercept[..., None]).flatten(
        0, 1
    )


@pytest.mark.parametrize("grouping", [{"cross": False}, {"cross": True, "group_size": 2}])
def test_exact_rows_agree_with_simulating_the_truth_and_the_fit(grouping):
    truth = coupled_truth()
    dataset = simulated(truth, 60)
    results, (replica,) = audited(dataset, VAR(order=4, **PLAIN, **grouping))
    copies = truth.select(torch.arange(1000) % 2)
    runs = LinearOracle.simulate(copies, 500, 200, torch.Generator().manual_seed(1))[1].view(500, 6, 500)
    windows = runs.transpose(0, 1).unfold(2, 4, 1).flip(-1).flatten(1, 2)
    random = np.random.default_rng(0)
    loc, unit = replica.transform.loc[:, None], replica.transform.scale[:, None]

    def risk(newest):
        window = torch.cat([newest[..., None], windows[..., 1:]], -1)
        forecast = loc + unit * one_step(replica.system, (window - loc[..., None]) / unit[..., None])
        squares = (one_step(truth, window) - forecast).square().mean(1) + truth.shocks.square().sum(
            -1
        ).flatten()
        return squares / windows[..., 0].var(1)

    count, train = windows.shape[1], dataset.train.values
    donors = (np.arange(6)[:, None] + random.integers(1, 6, (6, count))) % 6
    mean, std = train.mean(1, keepdim=True), train.std(1, keepdim=True, correction=0)
    newest = {
        "within_ts": torch.from_numpy(random.permuted(windows[..., 0].numpy(), axis=1)),
        "across_ts": train[:, -1][donors],
        "across_ts_scaled": mean + std * ((train - mean) / std)[:, -1][donors],
    }
    statistical = results.value("statistical_risk_exact")
    plain = risk(windows[..., 0])
    assert statistical == pytest.approx(plain.mean().item(), rel=0.01)
    for condition, values in newest.items():
        gaps = risk(values) - plain
        size = gaps.abs().mean().item()
        assert results.value("gap_exact", condition) == pytest.approx(size, rel=0.03)
        signed = results.value("causal_risk_exact", condition) - statistical
        assert signed == pytest.approx(gaps.mean().item(), abs=0.03 * size)
        assert results.value("gap_exact", condition) < results.value("sharp_bound_exact", condition)
    assert results.value("sharp_bound_exact", "within_ts") < results.value("paper_bound_exact", "within_ts")
    assert not results.table["metric"].str.endswith("plugin").any()


def test_plug_in_rows_come_from_the_sample_toeplitz_matrix():
    values = theory.simulate(theory.stationary([0.6, 0.3]), 300, np.random.default_rng(0)).T
    results, _ = audited(dataset_of(values), VAR(order=3, **PLAIN))
    correlation = toeplitz(acf(values[0, :-1], nlags=7))
    assert results.value("kappa") == pytest.approx(np.linalg.cond(correlation))
    window = correlation[:3, :3]
    r = np.sqrt(1 - 1 / np.linalg.inv(window)[0, 0])
    assert results.value("sharp_factor_plugin", "within_ts") == pytest.approx(r / (1 - r))
    assert results.value("paper_factor_plugin", "within_ts") == pytest.approx(2 * np.linalg.cond(window) - 1)
    statistical = results.value("statistical_risk_plugin")
    assert statistical == pytest.approx(1 - r**2, rel=0.1)
    assert results.value("sharp_bound_plugin", "within_ts") == pytest.approx(statistical * r / (1 - r))
    assert any("plug-in" in note for note in results.notes)


def test_plug_in_factors_approach_the_exact_ones():
    dataset = simulated(coupled_truth(), 4000)
    model = VAR(order=3, cross=True, group_size=3, **PLAIN)
    exact, estimated = (audited(data, model)[0] for data in (dataset, replace(dataset, oracle=None)))
    for condition in ("within_ts", "across_ts", "across_ts_scaled"):
        expected = exact.value("sharp_factor_exact", condition)
        assert estimated.value("sharp_factor_plugin", condition) == pytest.approx(expected, rel=0.2)


def test_an_unstable_fit_gets_an_uninformative_estimate_not_an_error():
    values = 1.01 ** np.arange(300) * 50 + np.random.default_rng(0).normal(size=(4, 300)).cumsum(1)
    results, (replica, _) = audited(dataset_of(values), VAR(order=2, difference=1, cross=False, log=False), 2)
    assert theory.spectral_radius(replica.system.weights.transpose(1, 2)).min() > 1 - 1e-9
    assert results.value("sharp_factor_plugin", "within_ts") > 10
    assert any("uninformative" in note for note in results.notes)


def test_constant_series_and_gaps_leave_the_others_bounds_alone():
    values = np.random.default_rng(0).normal(size=(1, 200)).cumsum(1)
    values[0, 50:55] = np.nan
    model = VAR(order=2, cross=False, **PLAIN)
    alone, mixed = (
        audited(dataset_of(v), model)[0] for v in (values, np.vstack([values, np.full((2, 200), 0.1)]))
    )
    for row in (("kappa",), ("sharp_factor_plugin", "within_ts")):
        assert mixed.value(*row) == pytest.approx(alone.value(*row))
    constant, _ = audited(dataset_of(np.ones((2, 50))), model)
    assert constant.table.empty
    assert any("constant" in note for note in constant.notes)


def test_a_var_on_logs_is_never_called_exact():
    results, _ = audited(SeasonalAR(series=4, length=200).load(0), VAR(order=2, **PLAIN | {"log": True}))
    assert results.table["metric"].str.fullmatch("kappa|.*_plugin").all()
    assert any("model.log=false" in note for note in results.notes)


def test_other_models_get_only_the_condition_number():
    results, _ = audited(SeasonalAR(series=4, length=200).load(0), SeasonalNaive())
    assert results.table[["condition", "metric"]].values.tolist() == [["observational", "kappa"]]


def test_large_inputs_are_sampled_or_left_out_with_a_note(monkeypatch):
    dataset, model = SeasonalAR(series=9, length=200).load(0), VAR(order=2, cross=False, **PLAIN)
    monkeypatch.setattr(linear_windows, "MOST_SERIES", 3)
    assert "The bounds use 3 of the series, evenly spread." in audited(dataset, model)[0].notes
    monkeypatch.setattr(linear_windows, "MOST_ENTRIES", 1)
    assert audited(dataset, model)[0].table["metric"].tolist() == ["kappa"]
