"""Accuracy and price elasticities on the orange-juice data, beside a log-log regression for each brand.

    python -m benchmarks.orange_juice orange_juice.csv.gz [VAR DeepAR ...]

The last 8 weeks are held out. The error is Σ|error| ÷ Σunits, averaged over two replicas.
"""

from __future__ import annotations

import sys

import numpy as np
import pandas as pd

import cfbench
from benchmarks.measure import show

HORIZON, CUT = 8, 0.9
LEVERS = ["price", "deal", "feature"]


def regression(data: pd.DataFrame, levers: list[str]) -> tuple[float, pd.Series]:
    """The error and each brand's elasticity, with a level for each store."""
    data = data.assign(price=np.log(data["price"]), held_out=data["week"] > data["week"].max() - HORIZON)
    errors, elasticities = 0.0, {}
    for brand, rows in data.groupby("brand"):
        inputs, held_out = np.c_[rows[levers], pd.get_dummies(rows["store"], dtype=float)], rows["held_out"]
        weights = np.linalg.lstsq(inputs[~held_out], np.log(rows["units"][~held_out]), rcond=None)[0]
        errors += (np.exp(inputs[held_out] @ weights) - rows["units"][held_out]).abs().sum()
        elasticities[brand] = weights[0]
    return errors / data["units"][data["held_out"]].sum(), pd.Series(elasticities)


def audited(name: str, data: pd.DataFrame) -> dict[str, object]:
    cut = cfbench.Change("scale", CUT, "price", ahead="all", expected_sign=-1)
    audit = cfbench.audit(
        getattr(cfbench, name)(),
        data,
        HORIZON,
        known=LEVERS,
        interventions={"cut": cut},
        checks=False,
    )
    rows = audit.forecasts.astype({"unique_id": str})
    rows[["store", "brand"]] = rows["unique_id"].str.split("/", expand=True).astype(int)
    by_brand = rows.pivot_table("mean", "brand", "condition", "sum", observed=True)
    elasticities = np.log(by_brand["cut"] / by_brand["observational"]) / np.log(CUT)
    scored = rows[rows["condition"] == "observational"].rename(columns={"ds": "week"}).merge(data)
    errors = {
        f"error_{f}": (scored[f] - scored["units"]).abs().sum() / scored["units"].sum()
        for f in ("q50", "mean")
    }
    told = {
        metric: audit.value(metric, "cut") for metric in ("effect_relative", "unresponsive", "wrong_sign")
    }
    return {"model": name, **errors, "least": elasticities.max(), "most": elasticities.min(), **told}


def main(path: str, *models: str) -> None:
    data, rows = pd.read_csv(path), list[dict[str, object]]()
    for levers in (LEVERS[:1], LEVERS):
        error, found = regression(data, levers)
        rows.append(
            {
                "model": f"regression on {len(levers)}",
                "error_q50": error,
                "least": found.max(),
                "most": found.min(),
            }
        )
    show(
        rows
        + [audited(name, data) for name in models or ("VAR", "Anchored", "DeepAR", "WaveNet", "Transformer")]
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
