"""With the real client, offline."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest

from cfbench.cli.main import main
from cfbench.models.neural.training import checkpointing
from cfbench.models.neural.training.module import ForecastModule
from tests.cli.commands import CFBENCH, QUICK, in_subprocess, train
from tests.suite.suites import write_suite

LOGGED = ["logger=wandb", "logger.mode=offline", "trainer.max_steps=6", "intervention=[within_ts]"]


@pytest.fixture(scope="module", autouse=True)
def offline(tmp_path_factory):
    home = str(tmp_path_factory.mktemp("wandb"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, home)
        yield
        import wandb

        wandb.teardown()


def records(run):
    """The run's log as W&B's own tool reads it, by kind."""
    printed = in_subprocess(Path(CFBENCH).with_name("wandb"), "leet", "inspect", "--json", run).stdout
    by_kind = {}
    for record in map(json.loads, printed.splitlines()):
        by_kind.setdefault(record["type"], []).append(record[record["type"]])
    return by_kind


def logged_losses(log):
    rows = [row["item"] for row in log["history"] if "loss/replica_0" in row["item"]]
    return [(row["step"], row["loss/replica_0"]) for row in rows]


def test_each_job_of_a_sweep_is_one_run_of_a_group(tmp_path):
    sweep = ["-m", "model=deepar,seasonal_naive", *LOGGED, f"out={tmp_path / 'trial'}"]
    assert train(*sweep) == train(*sweep) == 0
    deepar, naive = sorted(tmp_path.glob("trial/*/wandb/offline-run-*"))
    log, job = records(deepar), deepar.parents[1]
    run, other = log["run"][0], records(naive)["run"][0]
    assert run["run_group"] == other["run_group"] == "trial" and run["run_id"] != other["run_id"]
    assert run["config"]["update"]["trainer"]["max_steps"] == 6 and log["exit"][0]["exit_code"] == 0

    losses = pd.read_csv(job / "losses.csv").query("replica == 0")
    assert logged_losses(log) == [(row.step, pytest.approx(row.loss)) for row in losses.itertuples()]
    # Lightning's WandbLogger writes to the same run.
    means = [row["item"]["train_loss_epoch"] for row in log["history"] if "train_loss_epoch" in row["item"]]
    curves = pd.read_csv(job / "losses.csv")
    assert means == pytest.approx(list(curves.groupby((curves["step"] - 1) // 2)["loss"].mean()))
    results = pd.read_csv(job / "results.csv")
    [table] = (json.loads(path.read_text()) for path in deepar.glob("files/media/table/*.json"))
    assert table["columns"] == list(results)
    assert [row[4] for row in table["data"]] == pytest.approx(list(results["value"]))
    summary = {key: value for change in log["summary"] for key, value in change["update"].items()}
    assert summary["rmse/observational"] == pytest.approx(results["value"][0])
    figures = {path.name.rsplit("_", 2)[0] for path in deepar.glob("files/media/images/figures/*.png")}
    assert figures == {"check", "example", "disagreement", "by_step", "worst_series", "loss"}
    # No code, console, package list or facts about the machine.
    assert [path.name for path in (deepar / "files").iterdir()] == ["media"]
    assert not {"stats", "environment", "output_raw"} & log.keys()


def test_losses_are_sent_during_training_and_a_resumed_job_keeps_its_run(tmp_path, monkeypatch):
    forward = ForecastModule.forward

    def stopping(module, batch):
        if batch.number == 3:
            raise KeyboardInterrupt
        return forward(module, batch)

    with monkeypatch.context() as patch:
        patch.setattr(checkpointing, "CHECKPOINT_SECONDS", 0)
        patch.setattr(ForecastModule, "forward", stopping)
        assert train(*LOGGED, f"out={tmp_path}") == 130
    [stopped] = map(records, tmp_path.glob("wandb/offline-run-*"))
    assert len(logged_losses(stopped)) == 3 and stopped["exit"][0]["exit_code"] == 1
    assert train(*LOGGED, f"out={tmp_path}") == 0
    resumed = records(max(tmp_path.glob("wandb/offline-run-*")))
    assert resumed["run"][0]["run_id"] == stopped["run"][0]["run_id"]
    assert [step for step, _ in logged_losses(resumed)] == [1, 2, 3, 4, 5, 6]


def test_it_is_off_by_default_and_its_absence_is_told_before_training(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert train("model=seasonal_naive", f"out={tmp_path / 'plain'}") == 0
    assert train(*LOGGED, f"out={tmp_path / 'logged'}") == 1
    assert "pip install wandb" in capsys.readouterr().err
    assert not (tmp_path / "logged/losses.csv").exists()


def test_a_run_under_disabled_mode_can_still_be_logged_later(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    done = in_subprocess(CFBENCH, "train", *QUICK, "model=seasonal_naive", "logger=wandb", f"out={tmp_path}")
    assert "nothing is logged" in done.stdout
    assert not json.loads((tmp_path / "run.json").read_text()).get("wandb_finished")


def test_a_benchmark_logs_its_skills(tmp_path):
    job = [
        "model=seasonal_naive",
        "logger=wandb",
        "logger.mode=offline",
        "checks=false",
        f"out={tmp_path / 'run'}",
    ]
    assert main(["bench", f"suite={write_suite(tmp_path)}", *job]) == 0
    (run,) = tmp_path.glob("run/wandb/offline-run-*")
    summary = {key: value for record in records(run)["summary"] for key, value in record["update"].items()}
    skills = pd.read_csv(tmp_path / "run/leaderboard.csv").query("task == 'all'").set_index("metric")["value"]
    assert summary["causal_skill/all"] == pytest.approx(skills["causal_skill"])
