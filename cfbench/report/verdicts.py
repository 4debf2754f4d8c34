"""What a comparison of runs shows, in sentences."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from cfbench.evaluation.evidence import OBSERVATIONAL
from cfbench.report.comparison import Comparison, select
from cfbench.report.findings import HEADLINE
from cfbench.report.summary import number

MODELS_NAMED = 5


def verdicts(comparison: Comparison) -> list[str]:
    texts = [text for dataset in comparison.datasets for text in _on_one_dataset(comparison.on(dataset))]
    return texts + ["Low disagreement proves nothing: replicas can be wrong together."] * comparison.has(
        HEADLINE
    )


def _on_one_dataset(part: Comparison) -> Iterator[str]:
    """What the runs on one dataset show: first the change in disagreement, then who does best."""
    dataset, lead = part.datasets[0], part.lead
    ratios = select(part.ratios, HEADLINE, lead).sort_values("value", ascending=False)
    verdicts = {
        "rises for {}": ratios["low"] > 1,
        "falls for {}": ratios["high"] < 1,
        "shows no clear change for {}": (ratios["low"] <= 1) & (ratios["high"] >= 1),
        "has no interval to be judged by for {}": ratios["low"].isna(),
    }
    if clauses := [text.format(_listed(ratios[rows])) for text, rows in verdicts.items() if rows.any()]:
        yield f"On {dataset}, disagreement under {lead} {'; it '.join(clauses)}."
    else:
        yield f"On {dataset}, nothing is known of disagreement under an intervention."

    best = [_lowest(select(part.values, "mase", OBSERVATIONAL), "The lowest MASE")]
    best.append(_lowest(select(part.values, "causal_rmse", lead), f"The lowest true error under {lead}"))
    for making, peers in select(part.values, HEADLINE, lead).groupby("replicas_differ_by"):
        best.append(
            _lowest(peers, f"Where replicas differ by {making}, the lowest disagreement under {lead}")
        )
    if sentences := " ".join(filter(None, best)):
        yield sentences


def _listed(ratios: pd.DataFrame) -> str:
    named = [f"{row.model} (×{number(row.value)})" for row in ratios[:MODELS_NAMED].itertuples()]
    named += [f"{len(ratios) - MODELS_NAMED:,} more"] * (len(ratios) > MODELS_NAMED)
    return " and ".join(filter(None, [", ".join(named[:-1]), named[-1]]))


def _lowest(rows: pd.DataFrame, what: str) -> str:
    if len(rows) < 2:
        return ""
    first, second = rows.sort_values("value", kind="stable")[:2].itertuples()
    close = f", though the interval of {second.model} overlaps" if first.high >= second.low else ""
    return f"{what} is {number(first.value)}, by {first.model}{close}."
