"""cfbench beside GluonTS's torch models with `cache_data=True`: time, peak memory and accuracy.

    python -m benchmarks.against_gluonts [DATASET ...] [--networks NAME ...] [--seeds SEED ...]
        [--accelerator gpu] [--summed] [--out DIR]

The protocol is two trainings, and 100 paths of every series under three conditions. Each side runs it at its
defaults with all cores, in a fresh process. On a CPU that takes GluonTS hours; with `--summed`, its time
and the published networks' are summed from a sample of steps and series instead, without start-up. `--out`
keeps the runs.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd

import cfbench
from benchmarks import datasets
from benchmarks.measure import python_cost, seconds, show
from cfbench import pool, progress
from cfbench.models.interface import FitSettings
from cfbench.randomness import Uniforms

WARM_STEPS, TIMED_STEPS, TIMED_SERIES = 50, 250, 96
GLUONTS_STEPS = 5000
PROTOCOL = [
    "intervention=[across_ts,within_ts]",
    "metric=[accuracy,width,disagreement,response]",
    "checks=false",
    "report=false",
]


def measured(dataset: str, folder: Path, *settings: str) -> dict[str, object]:
    out = folder / "-".join([dataset, *settings])
    if out.exists():
        raise SystemExit(f"{out} exists, and a finished run would take no time. Choose another --out.")
    cost = python_cost(
        ["-m", "cfbench", "train", *datasets.overrides(dataset), *PROTOCOL, *settings, f"out={out}"]
    )
    scores = pd.read_csv(out / "results.csv").query("condition == 'observational'").set_index("metric")
    return {**cost._asdict(), **scores["value"][["wql", "mase"]]}


def summed(name: str, model: str, sizes: list[str], accelerator: str) -> dict[str, object]:
    """Seconds for two trainings and six passes over every window. Ours train two replicas side by side."""
    dataset, stamps, at_once = datasets.load(name), [], 1 if "gluonts" in model else 2
    training = cfbench.Training(WARM_STEPS + TIMED_STEPS, accelerator=accelerator)
    query = dataset.query(0).select(slice(TIMED_SERIES))
    uniforms = Uniforms.keyed(0, 0, query.history.ids, 100)
    with (
        pool.workers(),
        progress.shown_on(lambda *_: nullcontext(lambda _: stamps.append(time.perf_counter()))),
    ):
        forecaster = datasets.built("model", f"model={model}", *sizes)
        replica = forecaster.fit(dataset.train, FitSettings(dataset.horizon, at_once, training=training))[0]
        sampling = (
            seconds(lambda: replica.forecast(query, uniforms)) * dataset.panel.series / query.history.series
        )
    steps = 2 * GLUONTS_STEPS / at_once
    return {"seconds": steps * np.diff(stamps[WARM_STEPS:]).mean() + 6 * dataset.windows * sampling}


def race(dataset: str, network: str, flags: argparse.Namespace, folder: Path) -> list[dict[str, object]]:
    """Means over the seeds. A shared machine's speed drifts, so the sides take turns."""
    # GluonTS's WaveNet misses the season of hourly data, and so sees only two horizons.
    layers = (2 * datasets.load(dataset).horizon - 1).bit_length()
    baseline, rows = f"gluonts_{network}", []
    sides = {
        network: [],
        baseline: [],
        f"{network}_published": [f"model.layers={layers}"] * (network == "wavenet"),
    }
    for seed in flags.seeds:
        for model, sizes in sides.items():
            settings = f"model={model}", *sizes, f"seed={seed}", f"trainer.accelerator={flags.accelerator}"
            if flags.summed and model != network:
                cost = summed(dataset, model, sizes, flags.accelerator)
            else:
                cost = measured(dataset, folder, *settings)
            rows.append({"model": model, **cost})
            print(f"{dataset}, seed {seed}: {model} took {cost['seconds']:.1f} s", file=sys.stderr)
    means = pd.DataFrame(rows).groupby("model", sort=False).mean()
    means["times_faster"] = means["seconds"][baseline] / means["seconds"]
    return means.reset_index().assign(dataset=dataset).to_dict("records")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("datasets", nargs="*", default=["m4_hourly", "electricity_subset"])
    parser.add_argument("--networks", nargs="+", default=["deepar", "wavenet"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--accelerator", default="cpu")
    parser.add_argument("--summed", action="store_true")
    parser.add_argument("--out", type=Path)
    flags = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        for dataset in flags.datasets:
            for network in flags.networks:
                show(race(dataset, network, flags, flags.out or Path(scratch)))


if __name__ == "__main__":
    main()
