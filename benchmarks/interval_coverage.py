"""How often the headline's 95% intervals hold its true value: `python -m benchmarks.interval_coverage`."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

import cfbench
from benchmarks.measure import show

M4_SPREAD = 2.5  # the standard deviation of the logarithms of M4 Hourly's series' sizes
POPULATION, PANELS = 200_000, 500
HEADLINE = "disagreement_scaled"


def linear(weights: list[float], noise: float):
    """Forecasts a weighted sum of the last values; with `noise`, as 100 samples around it."""

    def forecast(history: np.ndarray, horizon: int) -> np.ndarray:
        mean = (history[:, -len(weights) :] @ weights[::-1])[:, None, None] * 0.8 ** np.arange(horizon)
        if not noise:
            return mean
        return mean + noise * history[:, :-1].std(1)[:, None, None] * np.random.randn(len(mean), 100, horizon)

    return forecast


def headline(series: int, spread: float, noise: float, seed: int) -> pd.DataFrame:
    """Value, low and high of the headline in each condition, and of its ratios to the observational."""
    forecasters = [linear([1.2, -0.4], noise), linear([0.8, 0.0], noise)]
    simulator = cfbench.NonlinearAR("momentum", series=series, length=40, horizon=4, spread=spread)
    dataset = replace(simulator.load(seed), oracle=None)
    audit = cfbench.audit(
        forecasters,
        dataset,
        seed=seed,
        interventions=["across_ts", "within_ts"],
        metrics=["disagreement"],
        checks=False,
    )
    values, ratios = (t[t["metric"] == HEADLINE].set_index("condition") for t in (audit.table, audit.changes))
    ratios = ratios.rename(columns={"ratio": "value"}, index="{} ratio".format)
    return pd.concat([values, ratios])[["value", "low", "high"]]


def coverage(series: int, spread: float, noise: float, panels: int, population: int) -> pd.Series:
    """The truth is the headline of the noise-free forecasters on one very large panel."""
    truth = headline(population, spread, 0, seed=panels)["value"]
    found = (headline(series, spread, noise, seed).reindex(truth.index) for seed in range(panels))
    return pd.DataFrame([(one["low"] <= truth) & (truth <= one["high"]) for one in found]).mean()


if __name__ == "__main__":
    cases = [*product((20, 414), (0, M4_SPREAD), [0]), (100, M4_SPREAD, 0.5)]
    names = ("series", "spread", "noise")
    show([{**dict(zip(names, case, strict=True)), **coverage(*case, PANELS, POPULATION)} for case in cases])
