"""Every model's test accuracy at default settings: `python -m benchmarks.accuracy [DATASET|MODEL ...]`."""

from __future__ import annotations

import sys

import cfbench
from benchmarks import datasets
from benchmarks.measure import show

DATASETS = ("m4_hourly", "electricity_subset", "traffic_subset", "tourism", "exchange_rate")
MODELS = ("seasonal_naive", "var", "ssm", "anchored", "deepar", "wavenet", "transformer")


def main(*chosen: str) -> None:
    for name in [name for name in DATASETS if name in chosen] or DATASETS:
        dataset, rows = datasets.load(name), []
        for model in [model for model in MODELS if model in chosen] or MODELS:
            forecaster = datasets.built("model", f"model={model}")
            audit = cfbench.audit(forecaster, dataset, interventions=[], metrics=["accuracy"], checks=False)
            rows.append({"dataset": name, "model": model, **audit.table.set_index("metric")["value"]})
        show(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
