"""An audit's finding in plain words: what was measured, how sure it is, and what it does not show."""

from __future__ import annotations

import math
from typing import Any

import pandas as pd

from cfbench.errors import some_of
from cfbench.evaluation.evidence import OBSERVATIONAL
from cfbench.evaluation.results import Results
from cfbench.report.effect_findings import effect_findings

HEADLINE = "disagreement_scaled"
UNMOVED_BELOW = 1e-9  # of a series' size: rounding


def findings(results: Results, replicas_differ_by: str = "training seed") -> list[str]:
    """A few sentences, the verdict first. Only `results.table` and `results.changes` are read."""
    if results.table.empty:
        return []
    values = {
        str(metric): rows.set_index("condition")["value"] for metric, rows in results.table.groupby("metric")
    }
    changes = results.changes[results.changes["metric"] == HEADLINE]
    if HEADLINE not in values:
        sentences = [
            "Disagreement was not measured: it takes two or more replicas and the disagreement metric."
        ]
    elif len(values[HEADLINE]) == 1:
        sentences = ["No intervention was made, so this audit says nothing about what-if questions."]
    elif not results.table.loc[results.table["metric"] == HEADLINE, ["value", "low"]].min(axis=1).any():
        sentences = ["The replicas show no disagreement clear of 0, with or without the interventions."]
    elif changes.empty:
        sentences = [_from_agreement(values[HEADLINE])]
    else:
        sentences = _verdict(changes, values[HEADLINE])
    sentences += _response(values.get("response")) + _error(values)
    if HEADLINE in values:
        sentences.append(
            f"The replicas differ by {replicas_differ_by}. Where they disagree, at least one is wrong; where "
            "they agree, they can still be wrong together, so agreement is no evidence of a right answer."
        )
    return [*effect_findings(results.table, results.by_step), *sentences]


def _verdict(changes: pd.DataFrame, headline: pd.Series) -> list[str]:
    rises, falls = changes[changes["low"] > 1], changes[changes["high"] < 1]
    worst = next((rises if len(rises) else changes).nlargest(1, "ratio").itertuples())
    measured = (
        f"under {worst.condition}, the replicas' forecasts lie {_figure(worst.ratio)} times as far apart as "
        f"without it{_interval(worst.low, worst.high)}: {_percent(headline[worst.condition])} of a typical "
        f"series' size, against {_percent(headline[OBSERVATIONAL])}"
    )
    if len(rises):
        sentences = [f"Intervening clearly raises disagreement. {_capital(measured)}.", *_for_kind(worst)]
    elif math.isnan(worst.low):
        sentences = [
            f"Without an interval, no change in disagreement can be told from chance. At most, {measured}."
        ]
    else:
        sentences = [f"No intervention raises disagreement clear of its interval. At most, {measured}."]
    others = changes[changes["condition"] != worst.condition]
    groups = {
        "also rises clearly under": others.index.isin(rises.index),
        "falls clearly under": others.index.isin(falls.index),
        "changes within its interval under": (others["low"] <= 1) & (others["high"] >= 1),
        "has no interval under": others["low"].isna(),
    }
    parts = [f"{what} {_names(others['condition'][rows])}" for what, rows in groups.items() if rows.any()]
    return [*sentences, f"Disagreement {'; it '.join(parts)}."] if parts else sentences


def _for_kind(change: Any) -> list[str]:
    if math.isnan(change.kind_low):
        return [
            "That holds for these replicas; a claim about this kind of model takes three or more that differ."
        ]
    holds = "should hold" if change.kind_low > 1 else "may not hold"
    return [
        f"The rise {holds} for other replicas of this kind{_interval(change.kind_low, change.kind_high)}."
    ]


def _from_agreement(headline: pd.Series) -> str:
    """There is no ratio to a disagreement of 0."""
    return (
        f"The replicas agree without an intervention. Under {headline.idxmax()} their forecasts lie "
        f"{_percent(headline.max())} of a typical series' size apart; a change from 0 has no interval."
    )


def _response(response: pd.Series | None) -> list[str]:
    if response is None:
        return []
    moved, unmoved = response[response >= UNMOVED_BELOW], response[response < UNMOVED_BELOW]
    sentences = []
    if len(moved):
        sentences.append(
            f"Forecasts move most under {moved.idxmax()}: {_percent(moved.max())} of a typical series' size."
        )
    if len(unmoved):
        sentences.append(
            f"A typical forecast does not measurably move under {_names(unmoved.index)}; a model that "
            "ignores an edit cannot disagree about it."
        )
    return sentences


def _error(values: dict[str, pd.Series]) -> list[str]:
    floor = values.get("causal_rmse_floor")
    if "causal_rmse" in values and len(true := values["causal_rmse"].drop(OBSERVATIONAL)):
        worst = true.idxmax()
        sentence = (
            f"The simulator's truth puts the RMSE under {worst} at {_figure(true[worst])}, against "
            f"{_figure(values['causal_rmse'][OBSERVATIONAL])} without an intervention"
        )
        return [
            sentence + ("." if floor is None else f"; disagreement alone reveals {_figure(floor[worst])}.")
        ]
    if (estimate := values.get("causal_rmse_estimate")) is not None:
        return [
            f"Under {estimate.idxmax()} the model's avoidable RMSE is about {_figure(estimate.max())}, "
            "judged by its distance from a reference that extrapolates well."
        ]
    if floor is not None and (floor := floor.drop(OBSERVATIONAL)).any():
        return [
            f"Whatever the truth under {floor.idxmax()}, the replicas' RMSE there is at least "
            f"{_figure(floor.max())}, and it may be many times that."
        ]
    return []


def _figure(value: Any) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def _percent(share: Any) -> str:
    return f"{_figure(100 * share)}%"


def _interval(low: Any, high: Any) -> str:
    return "" if math.isnan(low) else f" (95% interval {_figure(low)} to {_figure(high)})"


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def _names(conditions: pd.Series | pd.Index) -> str:
    return some_of(list(conditions)).replace("'", "")
