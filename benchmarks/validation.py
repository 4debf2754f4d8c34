"""Accuracy and time on validation windows of all the development data. No test window is read.

python -m benchmarks.validation OUT.csv [DATASET|MODEL|model.KEY=VALUE ...]  # measure
python -m benchmarks.validation OUT.csv --against EARLIER.csv  # geometric means of the ratios
"""

from __future__ import annotations

import sys
import time
from functools import cache

import pandas as pd
from scipy.stats import gmean

import cfbench
from benchmarks import datasets
from benchmarks.measure import show
from cfbench.data.task import Dataset
from cfbench.data.windows import hold_out

DATASETS = ("m4_hourly", "exchange_rate", *datasets.FILES)
MODELS = ("seasonal_naive", "var", "anchored", "ssm", "deepar", "wavenet", "transformer")
COMPARED = ["mase", "wql", "rmse", "seconds"]


@cache
def validation_split(name: str) -> Dataset:
    """The training data, with its own last windows held out."""
    whole = datasets.load(name)
    return hold_out(name, whole.train, whole.horizon, whole.windows)


def measure(out: str, *chosen: str) -> None:
    rows, settings = [], [one for one in chosen if "=" in one]
    for name in [name for name in DATASETS if name in chosen] or DATASETS:
        dataset = validation_split(name)
        for model in [model for model in MODELS if model in chosen] or MODELS:
            forecaster, start = datasets.built("model", f"model={model}", *settings), time.perf_counter()
            audit = cfbench.audit(forecaster, dataset, interventions=[], metrics=["accuracy"], checks=False)
            scores = audit.table.set_index("metric")["value"]
            rows.append({"dataset": name, "model": model, **scores, "seconds": time.perf_counter() - start})
            pd.DataFrame(rows).to_csv(out, index=False)
    show(rows)


def compare(now: str, earlier: str) -> None:
    new, old = (pd.read_csv(path, index_col=["model", "dataset"])[COMPARED] for path in (now, earlier))
    ratios = (new / old).dropna()
    show(ratios.reset_index().to_dict("records"))
    show(ratios.groupby("model").agg(gmean).reset_index().to_dict("records"))


if __name__ == "__main__":
    if sys.argv[2:3] == ["--against"]:
        compare(sys.argv[1], sys.argv[3])
    else:
        measure(*sys.argv[1:])
