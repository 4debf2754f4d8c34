"""cfbench beside GluonTS's torch models, both with all cores: time, peak memory and accuracy.

    python -m benchmarks.against_gluonts [parts] [DATASET ...] [--seeds SEED ...] [--summed] [--out DIR]

`parts` times a training step and a sampling pass at GluonTS's network sizes. The others run the whole
protocol at each side's defaults, in a fresh process for each seed. That takes GluonTS hours; with
`--summed` its time is summed from its parts instead, without its start-up. `--out` keeps the runs.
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
from cfbench.data.task import Dataset
from cfbench.models.interface import FitSettings, Forecaster
from cfbench.randomness import Uniforms

# GluonTS 0.17's sizes on m4_hourly. Each side's windows hold this context and then 48 steps.
EQUAL_SIZES = {
    "DeepAR": cfbench.DeepAR(width=40, layers=2, dropout=0.1, context=48),
    "WaveNet": cfbench.WaveNet(width=24, skip_width=32, layers=7, bins=1024, context=128),
}
WARM_STEPS, TIMED_STEPS, TIMED_SERIES, ROUNDS = 8, 48, 96, 3
GLUONTS_STEPS = 5000
BASELINES = {"deepar": "gluonts_deepar", "wavenet": "gluonts_wavenet", "transformer": None, "anchored": None}
PROTOCOL = [
    "intervention=[across_ts,within_ts]",
    "metric=[accuracy,width,disagreement,response]",
    "report=false",
]


def part_times(model: Forecaster, replicas: int, dataset: Dataset) -> np.ndarray:
    """Seconds for one replica's training step, and for its 100 paths of every series."""
    plan, stamps = (
        FitSettings(dataset.horizon, replicas, training=cfbench.Training(WARM_STEPS + TIMED_STEPS)),
        [],
    )
    query = dataset.query(0).select(slice(TIMED_SERIES))
    uniforms = Uniforms.keyed(0, 0, query.history.ids, 100)
    with (
        pool.workers(),
        progress.shown_on(lambda *_: nullcontext(lambda _: stamps.append(time.perf_counter()))),
    ):
        replica = model.fit(dataset.train, plan)[0]
        sampling = seconds(lambda: replica.forecast(query, uniforms)) * dataset.panel.series / TIMED_SERIES
    return np.array([np.diff(stamps[WARM_STEPS:]).mean() / replicas, sampling])


def parts() -> None:
    """GluonTS trains one replica at a time on all cores; cfbench trains the protocol's two side by side.

    A shared machine's speed drifts, so the sides take turns, and the ratio is the median of the rounds'.
    """
    dataset, rows = datasets.load("m4_hourly"), []
    for name, model in EQUAL_SIZES.items():
        sides = ((cfbench.GluonTS(name), 1), (model, 2))
        rounds = np.array([[part_times(*side, dataset) for side in sides] for _ in range(ROUNDS)])
        for part, (theirs, ours) in zip(("training step", "sampling"), rounds.T, strict=True):
            times = {"gluonts_s": np.median(theirs), "cfbench_s": np.median(ours)}
            least, ratio, most = np.quantile(theirs / ours, [0, 0.5, 1])
            rows.append({"model": name, "part": part, **times, "ratio": ratio, "least": least, "most": most})
    show(rows)


def measured(model: str, dataset: str, seed: int, folder: Path) -> dict[str, object]:
    out = folder / f"{model}-{dataset}-{seed}"
    if out.exists():
        raise SystemExit(f"{out} exists, and a finished run would take no time. Choose another --out.")
    settings = [f"model={model}", *datasets.overrides(dataset), *PROTOCOL, f"seed={seed}", f"out={out}"]
    cost = python_cost(["-m", "cfbench", "train", *settings])
    scores = pd.read_csv(out / "results.csv").query("condition == 'observational'").set_index("metric")
    return {**cost._asdict(), **scores["value"][["wql", "mase", "coverage80"]]}


def summed(baseline: str, name: str) -> dict[str, object]:
    """Seconds for two trainings and six passes over every window."""
    dataset = datasets.load(name)
    times = part_times(datasets.built("model", f"model={baseline}"), 1, dataset)
    return {"seconds": float(times @ [2 * GLUONTS_STEPS, 6 * dataset.windows])}


def protocol(dataset: str, seeds: list[int], from_parts: bool, folder: Path) -> None:
    """Means over the seeds. A shared machine's speed drifts, so the sides take turns."""
    rows = []
    for seed in seeds:
        for model, baseline in BASELINES.items():
            rows.append({"model": model, **measured(model, dataset, seed, folder)})
            if baseline:
                theirs = (
                    summed(baseline, dataset) if from_parts else measured(baseline, dataset, seed, folder)
                )
                rows.append({"model": baseline, **theirs})
        print(f"Seed {seed} is done:", *(f"{row['seconds']:.0f} s" for row in rows), file=sys.stderr)
    means = pd.DataFrame(rows).groupby("model", sort=False).mean()
    means["times_faster"] = pd.Series(BASELINES).map(means["seconds"]) / means["seconds"]
    show(means.reset_index().assign(dataset=dataset, seeds=len(seeds)).to_dict("records"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["parts", "m4_hourly", "electricity_subset"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--summed", action="store_true")
    parser.add_argument("--out", type=Path)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in flags.parts:
            if part == "parts":
                parts()
            else:
                protocol(part, flags.seeds, flags.summed, flags.out or Path(scratch))
