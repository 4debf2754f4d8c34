"""The few figures of an audit that a person needs, as text."""

from __future__ import annotations

import math

import pandas as pd

SHOWN = {
    "mase": "MASE",
    "wql": "wQL",
    "rmse": "RMSE",
    "coverage80": "80% coverage",
    "width80": "80% width",
    "disagreement_scaled": "disagreement (scaled)",
    "response": "response (scaled)",
    "effect_relative": "effect (share)",
    "effect_true": "true effect",
    "elasticity": "elasticity",
    "dose": "dose (deviations)",
    "causal_rmse_floor": "causal RMSE floor",
    "causal_rmse_estimate": "excess RMSE, estimated",
    "causal_rmse": "causal RMSE",
}
ACCURACY = ("mase", "wql", "rmse", "coverage80")


def number(value: float) -> str:
    """Three significant digits, without an exponent for everyday sizes."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:#.3g}".rstrip(".") if value else "0"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def with_and(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def with_deviation(mean: float, std: float) -> str:
    """The deviation has as many decimals as the mean."""
    shown = number(mean)
    spread = number(std) if "e" in shown else f"{std:,.{len(shown.partition('.')[2])}f}"
    return f"{shown} ± {spread}"


def with_interval(value: float, low: float, high: float) -> str:
    return number(value) if math.isnan(low) else f"{number(value)} [{number(low)}, {number(high)}]"


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """Metrics down, conditions across; empty where a metric does not apply."""
    cells = table.assign(text=list(map(with_interval, table["value"], table["low"], table["high"])))
    wide = cells.pivot(index="metric", columns="condition", values="text")
    shown = wide.reindex([name for name in SHOWN if name in wide.index], columns=table["condition"].unique())
    return shown.fillna("").rename(index=SHOWN).rename_axis(index=None, columns=None)
