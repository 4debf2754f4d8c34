"""A small made-up retailer, for the questions that users ask of a fitted run."""

import numpy as np
import pandas as pd

import cfbench

DATES, HORIZON = pd.date_range("2024-01-01", periods=200), 4
COSTS = {"acme": 1.0, "zest": 1.5}
CUT = [{"column": "price", "op": "multiply", "value": 0.9}]


def sales(stores=("north", "south", "west")):
    """units = 900 ÷ price² in the first store, with a little noise."""
    generator = np.random.default_rng(0)
    table = pd.MultiIndex.from_product([stores, COSTS, DATES], names=["store", "brand", "date"]).to_frame(
        index=False
    )
    table["price"] = generator.uniform(1.5, 4, len(table)).round(2)
    table["cost"] = table["brand"].map(COSTS)
    size = table["store"].map(dict(zip(stores, (1, 2, 4), strict=True)))
    return table.assign(units=size * 900 / table["price"] ** 2 * generator.lognormal(0, 0.03, len(table)))


def fitted(model, data, **options):
    quiet = {"interventions": [], "metrics": [], "checks": False, "known": "price", "static": "cost"}
    return cfbench.audit(model, data, HORIZON, **quiet | options)


def plan(price):
    return pd.DataFrame({"date": pd.date_range(DATES[-1], periods=HORIZON + 1)[1:], "price": price})
