"""The real datasets of the benchmarks, looked for under CFBENCH_DATA. Two are subsets."""

from __future__ import annotations

import os
from pathlib import Path

from cfbench import specs
from cfbench.cli.compose import compose_jobs, hydra_for, settings_of
from cfbench.cli.overrides import literal
from cfbench.data.dataset import Dataset

FILES = {
    "electricity_subset": ("lstnet/electricity_last_35_days.csv.gz", 7),
    "traffic_subset": ("lstnet/traffic_20_series.csv.gz", 7),
    "tourism": ("monash/tourism_monthly_dataset.tsf", 1),
}


def overrides(name: str) -> list[str]:
    if name not in FILES:
        return [f"dataset={name}", *["dataset.season=1"] * (name == "exchange_rate")]
    file, windows = FILES[name]
    path = literal(str(Path(os.environ["CFBENCH_DATA"], file)))
    return [
        "dataset=file",
        f"dataset.path={path}",
        f"dataset.name={name}",
        "dataset.horizon=24",
        f"dataset.windows={windows}",
    ]


def built(group: str, *lines: str) -> object:
    """What `cfbench train` builds for `group` from these settings."""
    with hydra_for("train") as hydra:
        return specs.build(settings_of(compose_jobs(hydra, "train", lines, sweeping=False)[0])[group])


def load(name: str) -> Dataset:
    return built("dataset", *overrides(name)).load(0)
