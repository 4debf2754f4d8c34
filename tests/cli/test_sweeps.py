import json
import os
import signal
import sys

import filelock
import pandas as pd
import pytest
import yaml

from cfbench import pool
from cfbench.cli.execute import cpu_share
from cfbench.runs.folder import claim_sweep
from tests.cli.commands import (
    CFBENCH,
    QUICK,
    SMALL,
    contents,
    in_subprocess,
    numbers,
    numbers_of_jobs,
    own_project,
    started,
    train,
    wait_until,
)

OWN = ["--config-dir", "conf"]
TROUBLED = ["-m", *OWN, "model=troubled", "seed=0,1", "out=sweep"]
JOBLIB = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(own_project(tmp_path))
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


def configs(folder):
    return [yaml.safe_load(path.read_text()) for path in sorted(folder.glob("*-*/config.yaml"))]


def test_a_sweep_ends_with_a_report_and_its_jobs_equal_single_runs(project, capsys):
    assert train("model=var", "-m", "seed=0,1,1", "out=sweep") == 0
    assert train("model=var", "seed=1", "out=single") == 0
    jobs = sorted((project / "sweep").glob("var-seasonal_ar-seed?-*"))
    assert len(jobs) == 2 and numbers(jobs[1]) == numbers(project / "single") != numbers(jobs[0])
    assert {path.name for path in (project / "sweep").iterdir()} == {".lock", *(job.name for job in jobs)}
    assert train("model=var", "-m", "seed=0,1", "out=sweep", "report=true") == 0
    assert "Leaderboard on seasonal_ar" in capsys.readouterr().out
    assert all((folder / "report.html").exists() for folder in [*jobs, project / "sweep/report"])


def test_a_sweep_that_grows_skips_what_is_finished(project, capsys):
    assert train("-m", "model=seasonal_naive", "seed=1,2", "out=sweep") == 0
    before = contents(project / "sweep")
    capsys.readouterr()
    assert train("-m", "seed=0,1,2", "model=var,seasonal_naive", "out=sweep") == 0
    assert capsys.readouterr().out.count("already finished") == 2
    assert len(numbers_of_jobs(project / "sweep")) == 6
    assert before.items() <= contents(project / "sweep").items()


def test_failures_stop_no_other_job_and_are_listed_at_the_end(project, capsys):
    (project / "crash-0").touch()
    assert train(*TROUBLED, "dataset.windows=-1,1") == 1
    error = capsys.readouterr().err
    assert "Error executing job" not in error and error.count("Traceback") == 1  # for the user's own bug
    assert error[error.index("Error: 3 of 4") :].splitlines() == [
        "Error: 3 of 4 jobs failed.",
        "  seed=0 dataset.windows=-1: windows must be a whole number of at least 0, not -1.",
        "  seed=0 dataset.windows=1: ZeroDivisionError: a bug of the user's",
        "  seed=1 dataset.windows=-1: windows must be a whole number of at least 0, not -1.",
    ]
    assert len(numbers_of_jobs(project / "sweep")) == 1


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], [("seasonal_naive", 0), ("seasonal_naive", 1), ("var", 0), ("var", 1)]),
        (["-m", "model=var"], [("var", 0), ("var", 1)]),
        (["model=seasonal_naive", "seed=3,4"], [("seasonal_naive", 3), ("seasonal_naive", 4)]),
        (["model=var", "model.order=1", "seed=2"], [("var", 2)]),
    ],
)
def test_an_experiment_defines_a_sweep_whose_lists_can_be_replaced(project, arguments, expected):
    assert train(*OWN, "experiment=grid", "out=sweep", *arguments) == 0
    jobs = configs(project / "sweep")
    assert [(job["name"], job["seed"]) for job in jobs] == expected
    assert all(job["replicas"] == 3 for job in jobs)


def test_names_never_lead_out_of_the_sweeps_folder(project):
    before = set(project.iterdir())
    assert (
        train("-m", "model=seasonal_naive", f"name=../../up,/root,=1+1,{'語' * 200}", "dataset.name=../$x")
        == 0
    )
    [sweep] = (project / "outputs").iterdir()
    assert set(project.iterdir()) - before == {project / "outputs"}
    models = {pd.read_csv(path)["model"][0] for path in sweep.glob("*/results.csv")}
    assert models == {"../../up", "/root", "'=1+1", "語" * 200}


def test_a_second_sweep_on_a_folder_and_a_sweep_into_a_run_are_refused(project, capsys):
    with claim_sweep(project / "sweep"):
        assert train(*TROUBLED) == 1
    assert "Another process is writing" in capsys.readouterr().err
    assert train("model=seasonal_naive", "out=run") == 0
    assert train(*TROUBLED, "out=run") == 1 and "holds a single run" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cpus", "at_once", "slurm", "share"),
    [(16, 1, None, 16), (16, 5, None, 3), (2, 8, None, 1), (64, 1, "4", 4), (2, 1, "4", 2)],
)
def test_a_job_gets_its_share_of_the_cpus(cpus, at_once, slurm, share, monkeypatch):
    monkeypatch.delenv("SLURM_CPUS_ON_NODE", raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm or "")
    assert cpu_share(cpus, at_once) == share


@pytest.mark.parametrize("launcher", [JOBLIB, ["hydra/launcher=submitit_local"]], ids=["joblib", "submitit"])
def test_every_launcher_gives_the_same_numbers_for_a_users_own_network(project, launcher):
    sweep = ["-m", *OWN, "model=own,var", "trainer.max_steps=5"]
    done = in_subprocess(CFBENCH, "train", *SMALL, "report=false", *sweep, *launcher, "out=launched")
    assert done.returncode == 0, done.stderr
    assert train(*sweep, "out=serial") == 0
    serial = numbers_of_jobs(project / "serial")
    assert len(serial) == 2 and numbers_of_jobs(project / "launched") == serial
    assert {job["workers"] for job in configs(project / "launched")} == {max(pool.available_cpus() // 2, 1)}


def test_a_killed_worker_stops_the_sweep_and_the_same_command_resumes_it(project):
    (project / "kill-1").touch()
    done = in_subprocess(CFBENCH, "train", *QUICK, *TROUBLED, *JOBLIB)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "The sweep stopped" in done.stderr and "out=sweep" in done.stderr
    (project / "kill-1").unlink()
    assert train(*TROUBLED) == 0 and len(numbers_of_jobs(project / "sweep")) == 2


def is_free(folder):
    try:
        with filelock.FileLock(folder / ".lock", timeout=0):
            return True
    except filelock.Timeout:
        return False


@pytest.mark.parametrize("ending", ["ctrl-c", "kill"])
def test_workers_end_with_their_sweep(project, ending):
    for seed in (0, 1):
        (project / f"hang-{seed}").touch()
    with started(CFBENCH, "train", *QUICK, *TROUBLED, *JOBLIB, cwd=project) as sweep:
        wait_until(lambda: len(list(project.glob("hanging-*"))) == 2)
        jobs = list((project / "sweep").glob("troubled-*"))
        assert len(jobs) == 2 and not any(map(is_free, jobs))
        if ending == "ctrl-c":
            os.killpg(sweep.pid, signal.SIGINT)
            assert (
                sweep.communicate(timeout=30)[1]
                == "Interrupted. To continue, repeat the command with out=sweep\n"
            )
            assert sweep.returncode == 130
        else:
            sweep.kill()
        wait_until(lambda: all(map(is_free, jobs)), seconds=30)


def test_the_local_launcher_neither_hides_a_gpu_nor_ends_a_job_after_an_hour(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    done = in_subprocess(
        CFBENCH, "train", *QUICK, *OWN, "-m", "model=troubled", "hydra/launcher=submitit_local"
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads((project / "environment.json").read_text())
    assert seen["CUDA_VISIBLE_DEVICES"] == "3" and int(seen["SUBMITIT_LOCAL_TIMEOUT_S"]) > 30 * 86_400


def test_hydras_own_folder_settings_stand_for_out(project, capsys):
    assert train("model=seasonal_naive", "hydra.run.dir=${hydra:runtime.choices.model}") == 0
    assert train("-m", "model=seasonal_naive", "seed=0,1", "hydra.sweep.dir=2024_01") == 0
    assert (project / "seasonal_naive/results.csv").exists()
    assert len(list(project.glob("2024_01/*/results.csv"))) == 2
    assert train("hydra.run.dir=a", "out=b") == 1 and "two folders" in capsys.readouterr().err
    assert train("-m", "hydra.sweep.subdir=${seed}") == 1 and "subdir" in capsys.readouterr().err
