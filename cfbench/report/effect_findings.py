"""Effects in plain words."""

from __future__ import annotations

import math
from collections.abc import Mapping

import pandas as pd


def percent(share: float, signed: bool = False) -> str:
    digits = 0 if share == 0 or abs(share) >= 1 else 1 if abs(share) >= 0.01 else 2
    if 0 < abs(share) < 1e-3:  # a small effect must not read as none
        digits = min(-math.floor(math.log10(abs(share))) - 1, 8)
    return f"{share:{'+' if signed and share else ''},.{digits}%}"


def describe_shares(values: Mapping[str, float]) -> str:
    """From the rows `unresponsive` and, if a sign was expected, `wrong_sign`."""
    wrong = (
        f", and {percent(values['wrong_sign'])} go against the expected sign"
        if "wrong_sign" in values
        else ""
    )
    return f"Of the series changed, {percent(values['unresponsive'])} do not respond{wrong}."


def describe_peak(by_step: pd.Series, overall: float) -> str:
    """A clause on the step that moves most, where the share over all steps would hide it."""
    if not by_step.abs().max() > 2 * abs(overall):
        return ""
    step = by_step.abs().idxmax()
    return f"; step {step} moves most, by {percent(by_step[step], True)}"


def effect_findings(table: pd.DataFrame, by_step: pd.DataFrame) -> list[str]:
    """An audit's effects in words. Of a dose-response curve, only the largest effect is told."""
    rows = table.astype({"condition": str}).pivot(index="condition", columns="metric", values="value")
    if "unresponsive" not in rows or "effect_relative" not in rows:
        return []
    rows = rows.dropna(subset=["unresponsive", "effect_relative"])
    family = rows.index.str.rpartition("=", expand=False).map(lambda parts: parts[0] or parts[2])
    sentences = []
    for condition in rows["effect_relative"].abs().groupby(family).idxmax():
        values = rows.loc[condition].dropna().to_dict()
        told = f"Under {condition} the forecasts change by {percent(values['effect_relative'], True)} in all"
        if "effect_spread" in values:
            told += f", give or take {100 * values['effect_spread']:.2g} points between replicas"
        if "effect_true" in values:
            told += f"; the true effect is {percent(values['effect_true'], True)}"
        steps = by_step[(by_step["condition"] == condition) & (by_step["metric"] == "effect_relative")]
        told += describe_peak(steps.set_index("step")["value"], values["effect_relative"])
        sentences.append(f"{told}. {describe_shares(values)}")
    return sentences
