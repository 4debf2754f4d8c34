import resource
import signal
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

from cfbench.cli.main import main
from cfbench.models.neural.training import checkpointing
from cfbench.models.neural.training.module import ForecastModule
from tests.cli.commands import QUICK, in_subprocess, numbers, train

JOB = ["model=deepar", "trainer.max_steps=12"]
CHECKPOINT = "checkpoints/training.ckpt"


def signalled(name, stage, out):
    script = Path(__file__).with_name("signal_at.py")
    return in_subprocess(sys.executable, script, name, stage, *QUICK, *JOB, f"out={out}")


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    assert train(*JOB, f"out={folder}") == 0
    return numbers(folder)


@pytest.fixture
def steps(monkeypatch):
    """The training steps taken in this process. `steps.at` maps a step to something to do, once, at it."""

    class Steps(list):
        at = {}  # noqa: RUF012

    taken, training_step = Steps(), ForecastModule.training_step

    def watched(module, batch, batch_idx):
        taken.at.pop(batch.number, lambda: None)()
        taken.append(batch.number)
        return training_step(module, batch, batch_idx)

    monkeypatch.setattr(ForecastModule, "training_step", watched)
    monkeypatch.setattr(checkpointing, "CHECKPOINT_SECONDS", 0)
    return taken


def ctrl_c():
    raise KeyboardInterrupt


def test_sigkill_in_training_then_sampling_then_writing(tmp_path, uninterrupted, steps):
    assert signalled("SIGKILL", "training", tmp_path).returncode == -signal.SIGKILL
    assert torch.load(tmp_path / CHECKPOINT, weights_only=True)["global_step"] == 7
    assert pd.read_csv(tmp_path / "losses.csv")["step"].max() == 7
    assert signalled("SIGKILL", "sampling", tmp_path).returncode == -signal.SIGKILL
    assert not (tmp_path / "results.csv").exists()
    assert signalled("SIGKILL", "writing", tmp_path).returncode == -signal.SIGKILL
    assert (tmp_path / "forecasts.parquet.partial").exists()
    assert train(*JOB, f"out={tmp_path}") == 0
    assert numbers(tmp_path) == uninterrupted and "losses.csv" in uninterrupted
    assert steps == [] and not list(tmp_path.rglob("*.partial"))


def test_ctrl_c_says_how_to_continue_without_a_traceback(tmp_path, uninterrupted, steps):
    done = signalled("SIGINT", "training", tmp_path)
    assert done.returncode == 130 and "Traceback" not in done.stderr
    assert done.stderr.endswith(f"Interrupted. To continue, repeat the command with out={tmp_path}\n")
    assert train(*JOB, "workers=2", f"out={tmp_path}") == 0
    assert steps == [7, 8, 9, 10, 11] and numbers(tmp_path) == uninterrupted


def test_sigterm_is_not_left_to_lightning_which_would_exit_with_success(tmp_path, steps):
    handlers = [signal.getsignal(signal.SIGTERM)]
    steps.at[1] = lambda: handlers.append(signal.getsignal(signal.SIGTERM))
    assert train(*JOB, f"out={tmp_path}") == 0
    assert handlers[1] == handlers[0]


def test_ctrl_c_still_works_after_it_has_stopped_one_training(tmp_path, steps):
    handler, steps.at[1] = signal.getsignal(signal.SIGINT), ctrl_c
    assert train(*JOB, f"out={tmp_path}") == 130
    assert signal.getsignal(signal.SIGINT) == handler


@pytest.mark.parametrize("model", ["deepar model.dropout=0.2", "wavenet", "transformer model.dropout=0.2"])
def test_a_training_stopped_twice_equals_one_never_stopped(model, tmp_path, steps):
    # On so little data these steps are enough for the best weights to be picked on validation windows.
    job = [*f"model={model}".split(), "trainer.max_steps=12", "trainer.batch_size=128"]
    steps.at.update({4: ctrl_c, 11: ctrl_c})
    assert train(*job, f"out={tmp_path / 'stopped'}") == 130
    best = torch.load(tmp_path / "stopped" / CHECKPOINT, weights_only=True)["state_dict"]["best_losses"]
    assert best.isfinite().all()
    assert [train(*job, f"out={tmp_path / 'stopped'}") for _ in range(2)] == [130, 0]
    assert steps == [0, 1, 2, 3, *range(3, 12)]  # the end of an epoch is not saved
    assert train(*job, f"out={tmp_path / 'whole'}") == 0
    assert numbers(tmp_path / "stopped") == numbers(tmp_path / "whole")


@pytest.mark.parametrize(
    "job",
    [
        "model=deepar_published scheduler=plateau scheduler.patience=0",
        "callbacks=[early_stopping,model_checkpoint] trainer.learning_rate=0.1",
        "trainer.val_check_interval=2 trainer.batch_size=128",
        "trainer.accumulate_grad_batches=2 optimizer=sgd scheduler=cosine",
    ],
)
def test_stops_within_and_between_epochs_change_nothing(job, tmp_path, steps):
    job = [*job.split(), "trainer.max_epochs=20", "trainer.limit_train_batches=4", "checks=false"]
    steps.at.update({4: ctrl_c, 7: ctrl_c, 14: ctrl_c})
    assert [train(*job, f"out={tmp_path / 'stopped'}") for _ in range(4)] == [130, 130, 130, 0]
    assert steps.count(0) == 1
    assert train(*job, f"out={tmp_path / 'whole'}") == 0
    assert numbers(tmp_path / "stopped") == numbers(tmp_path / "whole")


def test_a_stop_between_the_last_step_and_saving_repeats_only_that_step(
    tmp_path, uninterrupted, steps, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr("cfbench.runs.saved.save_fit", lambda *_: ctrl_c())
        assert train(*JOB, f"out={tmp_path}") == 130
    assert train(*JOB, f"out={tmp_path}") == 0
    assert steps == [*range(12), 11] and numbers(tmp_path) == uninterrupted


def test_checkpoints_are_at_most_15_seconds_apart(tmp_path, monkeypatch):
    now, saved_at, training_step = [0], [0], ForecastModule.training_step

    def slow(module, batch, batch_idx):
        now[0] += 4
        return training_step(module, batch, batch_idx)

    monkeypatch.setattr(ForecastModule, "training_step", slow)
    monkeypatch.setattr(checkpointing, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(
        "cfbench.runs.checkpoints.FolderCheckpointStore.save_checkpoint", lambda *_: saved_at.append(now[0])
    )
    assert train(*JOB, f"out={tmp_path}") == 0
    assert pd.Series([*saved_at, *now]).diff().max() <= 15


def test_a_write_that_fails_midway_leaves_the_last_good_checkpoint(tmp_path, uninterrupted, steps, capsys):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    steps.at[5] = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        status = train(*JOB, f"out={tmp_path}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and f"Cannot write {tmp_path / CHECKPOINT}: File too large" in capsys.readouterr().err
    assert torch.load(tmp_path / CHECKPOINT, weights_only=True)["global_step"] == 5
    assert not list(tmp_path.rglob("*.partial"))
    assert train(*JOB, f"out={tmp_path}") == 0 and numbers(tmp_path) == uninterrupted


def test_an_unfinished_run_refuses_other_settings_evaluation_and_a_damaged_checkpoint(
    tmp_path, steps, capsys
):

    steps.at[3] = ctrl_c
    assert train(*JOB, f"out={tmp_path}") == 130
    assert train("model=deepar", "trainer.max_steps=13", f"out={tmp_path}") == 1
    assert "trainer.max_steps" in capsys.readouterr().err
    assert main(["evaluate", f"run={tmp_path}"]) == 1 and "unfinished" in capsys.readouterr().err
    (tmp_path / CHECKPOINT).write_bytes(b"PK")
    assert train(*JOB, f"out={tmp_path}") == 1 and "Delete it" in capsys.readouterr().err
