"""The real datasets of the benchmarks, looked for under CFBENCH_DATA. Some are subsets."""

from __future__ import annotations

import os
from pathlib import Path

from cfbench import specs
from cfbench.cli.compose import compose_jobs, hydra_for, settings_of
from cfbench.cli.overrides import literal
from cfbench.data.task import Dataset

# Each file, and its dataset.* settings.
FILES = {
    "electricity_subset": ("lstnet/electricity_last_35_days.csv.gz", "horizon=24 windows=7"),
    "traffic_subset": ("lstnet/traffic_20_series.csv.gz", "horizon=24 windows=7"),
    "tourism": ("monash/tourism_monthly_dataset.tsf", "horizon=24"),
    "web_traffic": ("monash/web_traffic_1000.tsf", "horizon=28 windows=2"),
    "electricity_prices": ("epf/prices.csv.gz", "horizon=24 windows=10 known=[Exogenous1,Exogenous2]"),
    "orange_juice": ("retail/orange_juice.csv.gz", "horizon=8 known=[price,deal,feature]"),
    "pendulum": (
        "pendulum/pendulum.csv.gz",
        "horizon=10 windows=20 id=episode time=step value=arm_angle known=[voltage] past=[pendulum_angle]",
    ),
    "macro": ("macro/us_macro_quarterly.csv", "horizon=4 windows=8"),
    "rivers": ("rivers/flood.csv", "horizon=24 windows=10"),
    "storm": ("storm/metrics.csv", "horizon=10 windows=10"),
}


def path_of(name: str) -> Path:
    return Path(os.environ["CFBENCH_DATA"], FILES[name][0])


def overrides(name: str) -> list[str]:
    if name not in FILES:
        return [f"dataset={name}"]
    path, settings = literal(str(path_of(name))), FILES[name][1]
    return [
        "dataset=file",
        *(f"dataset.{one}" for one in (f"path={path}", f"name={name}", *settings.split())),
    ]


def built(group: str, *lines: str) -> object:
    """What `cfbench train` builds for `group` from these settings."""
    with hydra_for("train"):
        return specs.build(settings_of(compose_jobs("train", lines, sweeping=False)[0])[group])


def load(name: str) -> Dataset:
    return built("dataset", *overrides(name)).load(0)
