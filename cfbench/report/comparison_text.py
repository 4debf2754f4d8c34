"""What a comparison of runs shows, in sentences."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import pandas as pd

from cfbench.evaluation.checks.verdicts import AGREES, UNDECIDED
from cfbench.evaluation.evidence import OBSERVATIONAL
from cfbench.report.comparison import Comparison, select
from cfbench.report.findings import HEADLINE
from cfbench.report.summary import number, with_and

MODELS_NAMED, COLUMNS_NAMED = 5, 3
SEVERALFOLD = 2.0
LEAST_COVERAGE = 0.6  # of an 80% interval
CLAUSES = {
    "wrong_sign": "has the wrong sign in {}",
    "understates": "is understated by {}",
    "overstates": "is overstated by {}",
    AGREES: "agrees with the data in {}",
    UNDECIDED: "cannot be judged for {}",
}


def headline(comparison: Comparison) -> list[str]:
    texts = [text for dataset in comparison.datasets for text in _on_one_dataset(comparison.on(dataset))]
    return texts + ["Low disagreement proves nothing: replicas can be wrong together."] * comparison.has(
        HEADLINE
    )


def _on_one_dataset(part: Comparison) -> Iterator[str]:
    """What the runs on one dataset show: the checks, gross differences, disagreement, and who does best."""
    dataset, lead = part.datasets[0], part.lead
    yield from filter(None, [*_checked(part), " ".join([*_unlike_effects(part), *_missing_intervals(part)])])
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
    ranked = select(part.values, HEADLINE, lead)
    for making, peers in ranked[~ranked["model"].isin(part.unresponsive)].groupby("replicas_differ_by"):
        best.append(
            _lowest(peers, f"Where replicas differ by {making}, the lowest disagreement under {lead}")
        )
    if sentences := " ".join(filter(None, best)):
        yield sentences


def _effect_of(column: object) -> str:
    return f"the effect of {'the last value' if column == 'y' else column}"


def _checked(part: Comparison) -> Iterator[str]:
    for column, rows in list(part.decisive_checks.groupby("column", sort=False))[:COLUMNS_NAMED]:
        rows = rows.assign(value=rows["ratio"].where(rows["verdict"] != UNDECIDED))
        groups = {text: rows[rows["verdict"] == verdict] for verdict, text in CLAUSES.items()}
        clauses = [text.format(_listed(own)) for text, own in groups.items() if len(own)]
        yield f"On {part.datasets[0]}, {_effect_of(column)} {'; it '.join(clauses)}."


def _unlike_effects(part: Comparison) -> Iterator[str]:
    """Of the first column that was checked, and under the first chosen change."""
    first = part.checks[part.checks["step"] == "1"].rename(columns={"modelled": "value"})
    checked = [(_effect_of(key[0]), rows) for key, rows in first.groupby(["column", "source"], sort=False)]
    chosen = select(part.values, "effect_relative").groupby("condition", sort=False)
    for name, rows in [*checked[:1], *[(f"the effect of {key}", rows) for key, rows in chosen][:1]]:
        if len(rows := rows.dropna(subset="value").sort_values("value")) > 1:
            low, high = rows["value"].iloc[[0, -1]]
            least, most = sorted([abs(low), abs(high)])
            if low * high < 0 or most > SEVERALFOLD * least:
                ends = " to ".join(f"{number(r.value)} ({r.model})" for r in rows.iloc[[0, -1]].itertuples())
                how = "in sign" if low * high < 0 else "severalfold"
                yield f"The models differ {how} on {name}: from {ends}."


def _missing_intervals(part: Comparison) -> Iterator[str]:
    for condition in dict.fromkeys([OBSERVATIONAL, part.lead]):
        rows = select(part.values, "coverage80", condition)
        if len(rows := rows[rows["value"] < LEAST_COVERAGE]):
            where = "" if condition == OBSERVATIONAL else f" under {condition}"
            yield f"The 80% intervals miss badly{where} for {_listed(rows, 'covers {:.0%}'.format)}."


def _listed(ratios: pd.DataFrame, shown: Callable[[float], str] = lambda ratio: f"×{number(ratio)}") -> str:
    named = [
        f"{row.model} ({shown(row.value)})" if pd.notna(row.value) else str(row.model)
        for row in ratios[:MODELS_NAMED].itertuples()
    ]
    named += [f"{len(ratios) - MODELS_NAMED:,} more"] * (len(ratios) > MODELS_NAMED)
    return with_and(named)


def _lowest(rows: pd.DataFrame, what: str) -> str:
    if len(rows) < 2:
        return ""
    first, second = rows.sort_values("value", kind="stable")[:2].itertuples()
    close = f", though the interval of {second.model} overlaps" if first.high >= second.low else ""
    return f"{what} is {number(first.value)}, by {first.model}{close}."
