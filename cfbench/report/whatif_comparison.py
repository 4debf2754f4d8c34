"""Several scenarios and models side by side, in a table and in words."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd

from cfbench.evaluation.answer import Answer
from cfbench.evaluation.checks.verdicts import AGREES, FLAGS, UNDECIDED
from cfbench.report import check_text, whatif_text
from cfbench.report.summary import number, with_and

type Answers = Mapping[tuple[str, str], Answer]  # by model and scenario
WORST_FIRST = (*FLAGS, UNDECIDED, AGREES)


def table(answers: Answers) -> pd.DataFrame:
    """A verdict is the worst on the columns that the scenario moves."""
    rows = []
    for (model, scenario), answer in answers.items():
        verdicts = [one.verdict for one in check_text.judgements(answer.checks, answer.check_details)]
        verdict = min(verdicts, key=WORST_FIRST.index, default="unchecked")
        rows.append({"model": model, "scenario": scenario, **whatif_text.overall(answer), "verdict": verdict})
    return pd.DataFrame(rows)


def headline(answers: Answers, rows: pd.DataFrame) -> list[str]:
    """Models whose response the data contradicts do not count, unless all are such."""
    target, flagged = next(iter(answers.values())).target, rows["verdict"].isin(FLAGS)
    usable = rows if flagged.all() else rows[~flagged]
    effects = usable.groupby("scenario", sort=False)["effect"].agg(["min", "max", "mean"]).dropna()

    def size(low: float, high: float) -> str:
        return number(low) if number(low) == number(high) else f"{number(low)} to {number(high)}"

    ranked = effects.sort_values("mean", ascending=False)
    told = [f"{size(low, high)} under {name}" for name, low, high, _ in ranked.itertuples()]
    by_model = " across the models" * (usable["model"].nunique() > 1)
    sentences = (
        [f"The effect on {target}{by_model} is {with_and(told)}."]
        if told
        else ["No scenario changes anything."]
    )
    for model, own in rows[flagged].groupby("model", sort=False):
        left_out = "" if flagged.all() else ", so it is not counted above"
        sentences.append(
            f"The data contradicts the response of {model} to {with_and(list(own['scenario']))}{left_out}."
        )
    warnings = {f"{scenario}: {text}" for (_, scenario), one in answers.items() for text in one.warnings}
    best = [
        f"{model}, {scenario}: {text}"
        for (model, scenario), one in answers.items()
        if (text := whatif_text.best(one))
    ]
    return [" ".join(sentences), *best, *sorted(warnings)]


def labels(rows: pd.DataFrame) -> pd.Series:
    """What tells the rows apart."""
    names = [name for name in ("scenario", "model") if rows[name].nunique() > 1] or ["model"]
    return rows[names].agg(", ".join, axis=1)


def tables(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    rows = rows.set_index(labels(rows))
    return {"Side by side": whatif_text.amounts(rows).assign(verdict=rows["verdict"].str.replace("_", " "))}
