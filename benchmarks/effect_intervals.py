"""How often the interval of `whatif` holds the true effect, and how wide it is beside the right regression's.

    python -m benchmarks.effect_intervals [PANELS] [VAR Anchored SSM] [LAW ...]
    python -m benchmarks.effect_intervals placebo [VAR Anchored SSM]

The scenario cuts prices by 10% for a week. The regression is generalised least squares with the true form and
autocorrelation, one a series; for the total its standard error is its true spread over the panels.
"""

from __future__ import annotations

import math
import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.signal import lfilter

import cfbench
from benchmarks import datasets
from benchmarks.measure import show
from cfbench.data.clock import Clock
from cfbench.data.panel import Covariate, Panel
from cfbench.data.windows import hold_out

MODELS = ("VAR", "Anchored", "SSM")
SERIES, LENGTH, HORIZON = 16, 280, 7
MEMORY, NOISE, PRICE_SPELL, CUT = 0.5, 0.1, 4, 0.9
PLACEBOS = 4  # of each kind


class Law(NamedTuple):
    common: float = 0.0  # the share of the variance of shocks, and of prices, that all series share
    differences: float = 0.0  # the standard deviation of the series' elasticities, around −2
    builds_up: bool = False  # whether the price acts through the autoregression
    linear: bool = False  # whether the price itself acts, in place of its logarithm


LAWS = {
    "independent": Law(),
    "common_shocks": Law(common=0.6),
    "different_effects": Law(common=0.3, differences=0.5),
    "building_effect": Law(common=0.3, builds_up=True),
    "linear_price": Law(common=0.6, linear=True),
}


def simulate(law: Law, seed: int) -> tuple[Panel, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The panel; the true mean and relative effect ahead; the regression's effect and its standard error."""
    random, steps = np.random.default_rng(seed), LENGTH + HORIZON

    def normal() -> np.ndarray:
        own, shared = random.normal(size=(SERIES, steps)), random.normal(size=steps)
        return math.sqrt(1 - law.common) * own + math.sqrt(law.common) * shared

    def remembered(drive: np.ndarray) -> np.ndarray:
        return lfilter([1], [1, -MEMORY], drive)

    log_price = 0.1 * normal()[:, np.arange(steps) // PRICE_SPELL]
    elasticity = -2 + law.differences * random.normal(size=(SERIES, 1))
    week = 4.6 + 0.15 * np.sin(2 * np.pi * np.arange(steps) / 7)
    lever = np.exp(log_price) if law.linear else log_price
    acting = remembered(lever) if law.builds_up else lever
    noise = remembered(NOISE * normal())
    logs = week + elasticity * acting + noise
    change = (CUT - 1) * lever[:, -1:] if law.linear else np.full((SERIES, 1), math.log(CUT))
    path = change * (remembered(np.ones(HORIZON)) if law.builds_up else np.ones(HORIZON))

    # The true mean ahead, with the last price held.
    fading = MEMORY ** np.arange(1, HORIZON + 1)
    held = lever[:, -1:] * (remembered(np.ones(HORIZON)) if law.builds_up else 1)
    ahead = week[-7:] + elasticity * (held + law.builds_up * fading * acting[:, -1:]) + fading * noise[:, -1:]
    plain = np.exp(ahead + NOISE**2 * np.cumsum((fading / MEMORY) ** 2) / 2)

    found = np.empty((2, SERIES))
    days = np.eye(7)[np.arange(1, LENGTH) % 7]
    for row, (y, x) in enumerate(zip(logs[:, :LENGTH], lever[:, :LENGTH], strict=True)):
        inputs = np.c_[x[1:], y[:-1], days] if law.builds_up else np.c_[x[1:] - MEMORY * x[:-1], days]
        target = y[1:] if law.builds_up else y[1:] - MEMORY * y[:-1]
        fit = np.linalg.lstsq(inputs, target, rcond=None)[0]
        draws = random.multivariate_normal(fit, NOISE**2 * np.linalg.inv(inputs.T @ inputs), 500)
        lasting = np.cumsum(draws[:, 1:2] ** np.arange(HORIZON), 1) if law.builds_up else 1
        effects = np.expm1(draws[:, :1] * lasting * change[row]).mean(1)
        found[:, row] = effects.mean(), effects.std()
    price = {"price": Covariate("known", torch.from_numpy(2 * np.exp(log_price)))}
    ids, clock = [f"s{row:02}" for row in range(SERIES)], Clock.of_dates("2024-01-01", "D")
    return (
        Panel.of(ids, torch.from_numpy(np.exp(logs)), clock, None, price),
        plain,
        np.expm1(elasticity * path),
        *found,
    )


def fitted(model: str, dataset: object, seed: int = 0) -> object:
    return cfbench.audit(
        getattr(cfbench, model)(), dataset, seed=seed, samples=2, interventions=[], metrics=[], checks=False
    )


def coverage(model: str, law: Law, panels: int) -> dict[str, float]:
    rows = []
    for seed in range(panels):
        panel, plain, truth, regression, errors = simulate(law, seed)
        run = fitted(model, hold_out("simulated", panel, HORIZON), seed)
        answer = cfbench.whatif(run, [{"column": "price", "op": "multiply", "value": CUT}])
        totals, whole = (
            answer.totals.sort_values("unique_id"),
            answer.summary.set_index("metric").loc["effect_total"],
        )
        effect = (truth * plain).sum(1)
        rows.append(
            {
                "series_covers": ((totals["low"] <= effect) & (effect <= totals["high"])).mean(),
                "series_width": ((totals["high"] - totals["low"]) / (3.92 * errors * plain.sum(1))).mean(),
                "total_covers": whole["low"] <= effect.sum() <= whole["high"],
                "total_width": (whole["high"] - whole["low"]) / plain.sum(),
                "miss": np.average(regression - truth.mean(1), weights=plain.sum(1)),
            }
        )
    table = pd.DataFrame(rows).astype(float)
    table["total_width"] /= 3.92 * table.pop("miss").std()
    return table.mean().to_dict()


def placebo(model: str, name: str, shared: bool) -> list[float]:
    """The share of series in which a column of noise, held for spells, has an interval without 0."""
    dataset, shares = datasets.load(name), []
    panel = dataset.panel
    for seed in range(PLACEBOS):
        draws = np.random.default_rng(seed).normal(size=(1 if shared else panel.series, panel.length))
        column = torch.from_numpy(draws[:, np.arange(panel.length) // PRICE_SPELL]).expand(panel.series, -1)
        covariates = {**panel.covariates, "placebo": Covariate("known", column)}
        run = fitted(model, replace(dataset, panel=replace(panel, covariates=covariates), windows=1))
        totals = cfbench.whatif(run, [{"column": "placebo", "op": "add", "value": 1}]).totals
        shares.append(((totals["low"] > 0) | (totals["high"] < 0)).mean())
    return shares


def main(*arguments: str) -> None:
    models = [model for model in MODELS if model in arguments] or MODELS
    if "placebo" in arguments:
        for name in ("orange_juice", "electricity_subset"):
            found = {(m, shared): placebo(m, name, shared) for m in models for shared in (False, True)}
            show(
                [
                    {"data": name, "model": m, "one_for_all": s, "mean": np.mean(v), "most": max(v)}
                    for (m, s), v in found.items()
                ]
            )
        return
    panels = next((int(word) for word in arguments if word.isdigit()), 200)
    for name in [name for name in LAWS if name in arguments] or LAWS:
        show([{"law": name, "model": model, **coverage(model, LAWS[name], panels)} for model in models])


if __name__ == "__main__":
    main(*sys.argv[1:])
