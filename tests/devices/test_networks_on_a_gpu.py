import pandas as pd
import pytest
import torch

import cfbench
from cfbench.models.interface import FitSettings
from cfbench.models.neural.training import checkpointing
from cfbench.models.neural.training.module import ForecastModule
from cfbench.randomness import Uniforms
from examples.own_network import GRU
from tests.cli.commands import numbers, train
from tests.support import PUBLISHED, built

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
NETWORKS = ["deepar", "wavenet", "transformer", *PUBLISHED]
DATA = cfbench.Demand(series=6, length=120)


def test_uniforms_are_the_same_on_both_devices():
    uniforms = Uniforms.keyed(0, 0, "abc", 50)
    assert (
        uniforms.by_step(7, 2, torch.device("cuda")).cpu().equal(uniforms.by_step(7, 2, torch.device("cpu")))
    )


@pytest.mark.parametrize(("saved_on", "opened_on"), [("gpu", "cpu"), ("cpu", "gpu")])
@pytest.mark.parametrize("name", [*NETWORKS, "own"])
def test_a_run_saved_on_one_device_opens_on_the_other(name, saved_on, opened_on, tmp_path):
    model = cfbench.Neural(GRU) if name == "own" else built("model", name)
    training = cfbench.Training(20, accelerator=saved_on)
    saved = cfbench.audit(model, DATA, training=training, checks=False, out=tmp_path)
    opened = cfbench.evaluate(tmp_path, accelerator=opened_on, checks=False, trust=[GRU])
    means = [run.forecasts.query("condition == 'observational'")["mean"] for run in (saved, opened)]
    # Rounding may move one sample to another bin.
    assert ((means[0] - means[1]).abs() / means[0].abs().mean()).quantile(0.9) < 5e-3


@pytest.mark.parametrize("name", NETWORKS)
def test_no_training_step_waits_for_the_host(name, monkeypatch):
    def starts(module, batch, index):
        torch.cuda.set_sync_debug_mode("error" if index else "default")

    def ends(module, *_):
        torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(ForecastModule, "on_train_batch_start", starts)
    monkeypatch.setattr(ForecastModule, "on_train_batch_end", ends)
    try:
        replicas = built("model", name).fit(
            DATA.load(0).train, FitSettings(7, training=cfbench.Training(150))
        )
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(weight.is_cuda for weight in replicas[0].model.parameters())


@pytest.mark.parametrize("name", NETWORKS)
def test_a_stopped_training_resumes_to_the_same_numbers(name, tmp_path, monkeypatch):
    job, pending, step = (
        [f"model={name}", "trainer.max_steps=12", "checks=false"],
        [7],
        ForecastModule.training_step,
    )

    def stopping(module, batch, index):
        if batch.number in pending:
            pending.clear()
            raise KeyboardInterrupt
        return step(module, batch, index)

    monkeypatch.setattr(ForecastModule, "training_step", stopping)
    monkeypatch.setattr(checkpointing, "CHECKPOINT_SECONDS", 0)
    assert train(*job, f"out={tmp_path / 'stopped'}") == 130
    assert len(pd.read_csv(tmp_path / "stopped/losses.csv")) == 2 * 7
    assert train(*job, f"out={tmp_path / 'stopped'}") == train(*job, f"out={tmp_path / 'whole'}") == 0
    assert numbers(tmp_path / "stopped") == numbers(tmp_path / "whole")
