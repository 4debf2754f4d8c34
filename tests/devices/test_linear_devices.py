"""The VAR, the anchored model, the SSM and the bounds study give on a GPU what they give on the CPU."""

import math
from contextlib import contextmanager
from dataclasses import replace

import pandas as pd
import pytest
import torch

import cfbench
from cfbench.api.output import Output
from cfbench.cli.main import main
from cfbench.data.clock import Clock
from cfbench.data.edits import Query
from cfbench.data.panel import Covariate
from cfbench.inference.placement import HOST
from cfbench.inference.regression import fit_var
from cfbench.models.interface import FitSettings, Training
from cfbench.randomness import Uniforms
from cfbench.studies import bounds
from cfbench.studies.bounds_design import Design, Theorem
from tests.support import built, noise, panel_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

HORIZON, STEPS = 6, 240
DAILY = Clock.of_dates("2020-01-06", "D")
# Relative to the data's deviation. Paths are in single precision, and so is the SSM's filter.
TOLERANCES = {"var": 1e-8, "anchored": 1e-4, "ssm": 1e-3}


def autoregression(series, steps=STEPS, link=0.0):
    """The first series drives the second by `link`."""
    values = noise(series, steps + HORIZON)
    for step in range(1, values.shape[1]):
        values[:, step] += 0.6 * values[:, step - 1]
        values[1, step] += link * values[0, step - 1]
    return values


def weekly(series):
    season = (2 * math.pi / 7 * torch.arange(STEPS + HORIZON)).sin()
    return autoregression(series) + 3 * season


def with_gaps():
    values = weekly(5).where(noise(5, STEPS + HORIZON, seed=1) < 1.5, torch.nan)
    values[0, :90] = torch.nan
    return panel_of(values, DAILY)


def with_covariates():
    price, visits = (noise(5, STEPS + HORIZON, seed=seed) for seed in (1, 2))
    covariates = {
        "price": Covariate("known", price),
        "visits": Covariate("past", visits),
        "size": Covariate("static", noise(5, 1, seed=3)),
    }
    values = weekly(5) - 2 * price + price.roll(1, 1) + visits.roll(1, 1)
    return panel_of(values, DAILY, covariates=covariates)


def with_unit_roots():
    return panel_of(noise(3, 1100).cumsum(1))


def nonlinear():
    return cfbench.NonlinearAR(law="threshold", series=20, length=200).load(0).panel


# Each gives a panel, and the settings of any model that needs some to meet the case.
CASES = {
    "seasonal": lambda: (panel_of(weekly(14), DAILY), {"var": {"hedge": 0.2}, "ssm": {"hedge": 0.2}}),
    "gaps": lambda: (with_gaps(), {"anchored": {"harmonics": True, "recent_noise": True}}),
    "logs": lambda: (panel_of((weekly(14) / 4).exp(), DAILY), {name: {"log": True} for name in TOLERANCES}),
    "covariates": lambda: (with_covariates(), {}),
    "linked": lambda: (panel_of(autoregression(4, link=0.8)), {"ssm": {"order": 2, "volatility_order": 2}}),
    "walks": lambda: (with_unit_roots(), {"var": {"difference": 1}, "ssm": {"graph": False}}),
    "nonlinear": lambda: (nonlinear(), {}),
}


@contextmanager
def using(accelerator):
    """Fails unless the block allocates memory on the GPU just when it is named."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    yield Training(accelerator=accelerator)
    assert (torch.cuda.max_memory_allocated() > before + 2048) == (accelerator == "gpu")


def tensors_in(tree):
    if isinstance(tree, dict | tuple | list):
        parts = tree.values() if isinstance(tree, dict) else tree
        return [tensor for part in parts for tensor in tensors_in(part)]
    return [tree] if isinstance(tree, torch.Tensor) else []


def answers(model, panel, accelerator):
    """What the fit chose, and forecasts: free, forced, of a restored replica, and of two refits."""
    train = panel.until(panel.length - HORIZON)
    future = {name: c.values[:, -HORIZON:] for name, c in panel.covariates.items() if c.role == "known"}
    free, forced = Query(train, HORIZON, future), torch.full((train.series, HORIZON), torch.nan).double()
    forced[0, 1] = train.values[0].max()
    uniforms = Uniforms.keyed(0, 0, train.ids, 20)

    with using(accelerator) as training:
        replicas = model.fit(train, FitSettings(HORIZON, training=training))
    state = replicas[0].state()
    assert {tensor.device for tensor in tensors_in(state)} == {HOST}
    with using(accelerator):
        refits = replicas[0].jackknife(train)
    asked = [(replica, free) for replica in (*replicas, model.restore(state, training), *refits[:2])]
    forecasts = []
    for replica, query in [*asked, (replicas[0], replace(free, forced=forced))]:
        with using(accelerator):
            forecasts.append(replica.forecast(query, uniforms)[:2])
    return replicas[0].chosen, forecasts


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", TOLERANCES)
def test_a_model_forecasts_alike_on_both_devices(name, case):
    panel, settings = CASES[case]()
    model = built("model", name, **settings.get(name, {}))
    (chosen, expected), (chosen_on_gpu, found) = (answers(model, panel, one) for one in ("auto", "gpu"))
    assert chosen_on_gpu == chosen
    assert {(tensor.device, tensor.dtype) for tensor in tensors_in(found)} == {(HOST, torch.float64)}
    torch.testing.assert_close(found, expected, rtol=0, atol=TOLERANCES[name] * float(panel.values.std()))
    if (name, case) == ("anchored", "nonlinear"):
        assert chosen["model"]["units"]
    if (name, case) == ("var", "linked"):
        assert chosen["model"]["links"]


@pytest.mark.parametrize("name", TOLERANCES)
def test_a_gpu_repeats_its_own_bits(name):
    first, second = (answers(built("model", name), with_covariates(), "gpu")[1] for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize(("saved_on", "opened_on"), [("gpu", "cpu"), ("cpu", "gpu")])
@pytest.mark.parametrize("name", TOLERANCES)
def test_a_run_saved_on_one_device_answers_on_the_other(name, saved_on, opened_on, tmp_path):
    frame = panel_of(autoregression(4, steps=80) + 10, DAILY).to_frame()
    old, run = frame[frame["unique_id"] != "s0003"], tmp_path / "run"
    output = Output(run, report=False)
    with using(saved_on) as training:
        audit = cfbench.audit(built("model", name), old, HORIZON, training=training, out=output)
    day = frame["ds"].max() + pd.Timedelta(days=1)
    scenario = [{"unique_id": "s0000", "column": "y", "start": day, "end": day, "op": "set", "value": 15}]
    with using(saved_on):
        expected = cfbench.whatif(run, scenario, data=frame, accelerator=saved_on)
    with using(opened_on):
        answer = cfbench.whatif(run, scenario, data=frame, accelerator=opened_on)
    with using(opened_on):
        again = cfbench.evaluate(run, accelerator=opened_on)
    pd.testing.assert_frame_equal(answer.table, expected.table, rtol=1e-3, atol=1e-3)
    pd.testing.assert_frame_equal(again.table, audit.table, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "design",
    [
        Design(1200, 7, omega=[1, 3], intervene=[[0], "all"]),  # several chunks
        Design(100, 2, dimension=2, hidden=1, fitted_order=3, theorem=Theorem(mixing_rate=0.5)),
        Design(100, 3, estimators="ols", theorem=Theorem("authors")),
    ],
)
def test_the_bounds_study_gives_the_same_rows(design):
    with using("gpu") as training:
        rows = bounds.run(design, device=training.named_device)
    pd.testing.assert_frame_equal(rows, bounds.run(design), rtol=1e-5, atol=1e-8)


def test_least_squares_takes_collinear_lags():
    series, device = torch.ones(3, 30, 1).double(), Training(accelerator="gpu").named_device
    weights = fit_var(series.to(device), order=2).coefficients.cpu()
    torch.testing.assert_close(weights, torch.full_like(weights, 0.5))


def test_the_bounds_command_takes_an_accelerator(tmp_path):
    for accelerator in ("auto", "gpu"):
        options = f"processes=50 orders=3 appendix=none formats=[] accelerator={accelerator}"
        with using(accelerator):
            assert main(["bounds", *options.split(), f"out={tmp_path / accelerator}"]) == 0
    pd.testing.assert_frame_equal(*(pd.read_csv(tmp_path / one / "summary.csv") for one in ("auto", "gpu")))
