"""A sweep on a real Slurm. It needs root, so it runs only when named: `pytest tests/cli/slurm_check.py`."""

import sys
import tempfile
from pathlib import Path

import yaml

from tests.cli.commands import CFBENCH, SMALL, in_subprocess, numbers_of_jobs, own_project, train

CLUSTER = Path(__file__).with_name("one_node_slurm.sh")


def test_slurm_gives_the_same_numbers_and_lists_a_failed_job(tmp_path, monkeypatch):
    monkeypatch.chdir(own_project(tmp_path))
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "crash-0").touch()
    sweep = ["-m", "--config-dir", "conf", "model=own,troubled,var", "trainer.max_steps=5"]
    slurm = ["hydra/launcher=submitit_slurm", "hydra.launcher.cpus_per_task=1", "out=queued"]
    with tempfile.TemporaryDirectory() as cluster:  # a socket's path must be short
        done = in_subprocess("bash", CLUSTER, cluster, CFBENCH, "train", *SMALL, *sweep, *slurm)
        assert Path(cluster, "slurmd.log").read_text().count("Launching batch job") == 3, done.stderr
    assert done.returncode == 1
    assert "1 of 3 jobs failed.\n  model=troubled: ZeroDivisionError" in done.stderr
    assert (tmp_path / "queued/report/report.html").exists()

    assert train(*sweep, "out=serial") == 1
    serial = numbers_of_jobs(tmp_path / "serial")
    assert len(serial) == 2 and numbers_of_jobs(tmp_path / "queued") == serial
    configs = [yaml.safe_load((tmp_path / "queued" / name / "config.yaml").read_text()) for name in serial]
    assert [config["workers"] for config in configs] == [1, 1]
