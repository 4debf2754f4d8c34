"""Accuracy and the effect of price cuts on the orange-juice data, beside a log-log regression for each brand.

    python -m benchmarks.orange_juice orange_juice.csv.gz [MODEL ...]

The error is Σ|error| ÷ Σunits of the median, averaged over the replicas: on the last 8 weeks, and as a mean
over the three stretches of 8 weeks before them, on which a model is chosen.
"""

from __future__ import annotations

import sys

import numpy as np
import pandas as pd

import cfbench
from benchmarks import datasets
from benchmarks.measure import show

HORIZON, CUT, EARLIER = 8, 0.9, (3, 2, 1)
LEVERS = ["price", "deal", "feature"]
MODELS = ("anchored", "var", "ridge", "lightgbm", "deepar", "chronos2")


def regression(data: pd.DataFrame) -> float:
    """With a level for each store."""
    data = data.assign(price=np.log(data["price"]), held_out=data["week"] > data["week"].max() - HORIZON)
    errors = 0.0
    for _, rows in data.groupby("brand"):
        inputs, held_out = np.c_[rows[LEVERS], pd.get_dummies(rows["store"], dtype=float)], rows["held_out"]
        weights = np.linalg.lstsq(inputs[~held_out], np.log(rows["units"][~held_out]), rcond=None)[0]
        errors += (np.exp(inputs[held_out] @ weights) - rows["units"][held_out]).abs().sum()
    return errors / data["units"][data["held_out"]].sum()


def audited(name: str, data: pd.DataFrame) -> tuple[float, float]:
    """The error, and the effect of cutting all prices."""
    cut = {"cut": cfbench.Change("scale", CUT, "price")}
    model = datasets.built("model", f"model={name}")
    audit = cfbench.audit(
        model, data, HORIZON, known=LEVERS, interventions=cut, metrics=["effect"], checks=False
    )
    rows = audit.forecasts.query("condition == 'observational'").astype({"unique_id": str})
    rows[["store", "brand"]] = rows["unique_id"].str.split("/", expand=True).astype(int)
    scored = rows.rename(columns={"ds": "week"}).merge(data)
    return (scored["q50"] - scored["units"]).abs().sum() / scored["units"].sum(), audit.value(
        "effect_relative", "cut"
    )


def main(path: str, *models: str) -> None:
    data = pd.read_csv(path)
    earlier = [data[data["week"] <= data["week"].max() - back * HORIZON] for back in EARLIER]
    show(
        [
            {
                "model": "regression",
                "earlier": np.mean(list(map(regression, earlier))),
                "last": regression(data),
            }
        ]
    )
    for name in models or MODELS:
        error, effect = audited(name, data)
        before = np.mean([audited(name, part)[0] for part in earlier])
        show([{"model": name, "earlier": before, "last": error, "all prices cut": effect}])


if __name__ == "__main__":
    main(*sys.argv[1:])
