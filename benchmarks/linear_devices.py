"""The CPU against a GPU, for the VAR, the anchored model, the SSM and the bounds study.

    python -m benchmarks.linear_devices [var] [anchored] [ssm] [bounds]

The models get simulated hourly series, and the study its default design.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable

import torch

import cfbench
from benchmarks.measure import show
from cfbench import pool
from cfbench.data.edits import Query
from cfbench.data.simulators.seasonal_ar import SeasonalAR
from cfbench.data.task import Dataset
from cfbench.models.interface import FitSettings, Forecaster, Training
from cfbench.randomness import Uniforms
from cfbench.studies import bounds
from cfbench.studies.bounds_design import Design

MODELS = {"var": cfbench.VAR, "anchored": cfbench.Anchored, "ssm": cfbench.SSM}
ACCELERATORS = ("cpu", "gpu")
SAMPLES = 100


def timed[Result](work: Callable[[], Result]) -> tuple[Result, float]:
    """Results end on the host, so no work is left pending on the GPU."""
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def stages(model: Forecaster, dataset: Dataset, accelerator: str) -> tuple[dict[str, float], torch.Tensor]:
    """Each stage's seconds, and the mean forecast."""
    train, horizon = dataset.train, dataset.horizon
    settings = FitSettings(horizon, training=Training(accelerator=accelerator))
    replicas, fit = timed(lambda: model.fit(train, settings))
    replica, uniforms = replicas[0].observing(train, {}), Uniforms.keyed(0, 0, train.ids, SAMPLES)
    answer, forecast = timed(lambda: replica.forecast(Query(train, horizon), uniforms))
    _, jackknife = timed(lambda: replicas[0].jackknife(train))
    return {"fit": fit, "forecast": forecast, "jackknife": jackknife}, answer.point


def panel(series: int, length: int) -> Dataset:
    return SeasonalAR(series=series, length=length).load(0)


def row(name: str, stage: str, cpu: float, gpu: float) -> dict[str, object]:
    return {"job": name, "stage": stage, "cpu_seconds": cpu, "gpu_seconds": gpu, "speedup": cpu / gpu}


def compare_model(name: str, series: int, length: int) -> None:
    for accelerator in ACCELERATORS:  # loads the kernels
        stages(MODELS[name](), panel(16, 200), accelerator)
    dataset = panel(series, length)
    (cpu, expected), (gpu, found) = (stages(MODELS[name](), dataset, one) for one in ACCELERATORS)
    show([row(name, stage, cpu[stage], gpu[stage]) for stage in cpu])
    apart = (found - expected).abs().amax(1) / dataset.train.values.std(1)
    print(
        f"Forecasts differ by {apart.median():.1e} of a series' deviation, and by {apart.max():.1e} at most."
    )


def compare_bounds() -> None:
    def seconds(accelerator: str) -> float:
        device = Training(accelerator=accelerator).named_device
        bounds.run(Design(100), device=device)
        return timed(lambda: bounds.run(Design(), device=device))[1]

    show([row("bounds", "main study", *map(seconds, ACCELERATORS))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=[*MODELS, "bounds"])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--series", type=int, default=2000)
    parser.add_argument("--length", type=int, default=1000)
    options = parser.parse_args()
    with pool.workers(options.workers):
        for job in options.jobs:
            if job == "bounds":
                compare_bounds()
            else:
                compare_model(job, options.series, options.length)


if __name__ == "__main__":
    main()
