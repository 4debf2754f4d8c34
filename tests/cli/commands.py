"""Running the command line from tests."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd

from cfbench.cli.main import main

ROOT = Path(__file__).parents[2]
CFBENCH = str(Path(sys.executable).with_name("cfbench"))  # unlike `python -m`, it does not search the cwd
SMALL = ["dataset.series=4", "dataset.length=90", "dataset.horizon=4", "dataset.season=6", "samples=8"]
QUICK = [*SMALL, "report=false", "workers=1"]
TABLES = ("results.csv", "changes.csv", "by_step.csv", "losses.csv", "forecasts.parquet", "by_series.parquet")


def train(*arguments):
    return main(["train", *QUICK, *map(str, arguments)])


def own_project(folder):
    """A user's working directory: classes in own_models.py, and YAML files under conf/."""
    return shutil.copytree(Path(__file__).with_name("own_project"), folder, dirs_exist_ok=True)


def in_subprocess(*command, cwd=None):
    return subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=120)


@contextmanager
def started(*command, cwd):
    """In a process group of its own, as in a terminal; whatever is left of the group is ended afterwards."""
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), cwd=cwd, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, 9)


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def numbers(folder):
    """Every table of a run, bit for bit."""
    return {name: (folder / name).read_bytes() for name in TABLES if (folder / name).exists()}


def numbers_of_jobs(folder):
    return {path.parent.name: numbers(path.parent) for path in folder.glob("*/results.csv")}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_sales(path, ids=("a", "b", "c"), seed=0, days=70):
    """Made-up daily data, in a long table."""
    values = (
        10
        + np.sin(np.arange(days) * 2 * np.pi / 7)
        + np.random.default_rng(seed).normal(size=(len(ids), days))
    )
    index = pd.MultiIndex.from_product(
        [ids, pd.date_range("2024-01-01", periods=days)], names=["unique_id", "ds"]
    )
    pd.DataFrame({"y": values.ravel().round(3)}, index).to_csv(path)
    return path


def train_on(path, *arguments):
    return main(
        [
            "train",
            "dataset=file",
            f"dataset.path={path}",
            "dataset.horizon=5",
            "workers=1",
            *map(str, arguments),
        ]
    )
