"""The answer to a what-if question in words and small tables, for the terminal and for notebooks."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from cfbench.evaluation.answer import Answer
from cfbench.report import check_text
from cfbench.report.effect_findings import describe_peak, describe_shares, percent
from cfbench.report.summary import counted, number, with_interval

SERIES_LISTED, SERIES_BY_STEP, STEPS_LISTED = 8, 3, 14


def all_series(answer: Answer) -> str | None:
    """What the sum over series is called, where it is worth showing."""
    return f"all {answer.summed:,} series" if answer.summed > 1 else None


def interval_name(answer: Answer) -> str:
    return "95% interval" if answer.has_confidence else "replicas' range"


def featured(answer: Answer) -> dict[str, pd.DataFrame]:
    """The rows of the most moved series, by id."""
    ids = list(answer.history["unique_id"].unique())
    rows = answer.table[answer.table["unique_id"].isin(ids)]
    return {name: rows[rows["unique_id"] == name] for name in ids}


def headline(answer: Answer) -> list[str]:
    summary = answer.summary.set_index("metric")
    if "unresponsive" not in summary.index:
        return list(answer.warnings)
    sentences = []
    if answer.summed and "effect_relative" in summary.index:
        relative, low, high = summary.loc["effect_relative", ["value", "low", "high"]]
        interval = (
            ""
            if math.isnan(low)
            else f" ({interval_name(answer)} {percent(low, True)} to {percent(high, True)})"
        )
        peak = describe_peak(
            answer.by_step.set_index("step").reindex(columns=["relative"])["relative"], relative
        )
        sentences.append(
            f"Over {counted(len(answer.by_step), 'step')} and {answer.summed:,} series, {answer.target} "
            f"changes by {number(summary['value']['effect_total'])}, "
            f"or {percent(relative, True)}{interval}{peak}."
        )
    else:
        moved = answer.table.loc[answer.table["effect"] != 0, "unique_id"].nunique()
        sentences.append(f"The scenario moves the forecasts of {moved:,} of {len(answer.totals):,} series.")
    verdict = check_text.paragraphs(answer.checks, answer.check_details)
    return [" ".join([*sentences, describe_shares(summary["value"].to_dict())]), *verdict, *answer.warnings]


def tables(answer: Answer) -> dict[str, pd.DataFrame]:
    """Cells of text, by title."""
    listed = "" if len(answer.totals) <= SERIES_LISTED else f", for the {SERIES_LISTED} most moved series"
    return {f"Summed over the horizon{listed}": _totals(answer), "The effect, step by step": _steps(answer)}


def _effects(rows: pd.DataFrame) -> list[str]:
    # Where the replicas agree but for rounding, as on a forced value, there is no interval worth showing.
    low = rows["low"].where(rows["high"] - rows["low"] > 1e-9 * rows["intervened"].abs())
    return list(map(with_interval, rows["effect"], low, rows["high"]))


def _totals(answer: Answer) -> pd.DataFrame:
    rows = answer.totals.head(SERIES_LISTED).set_index("unique_id")
    if name := all_series(answer):
        summary = answer.summary.set_index("metric")
        total = summary.loc["effect_total"].rename({"value": "effect"}).to_dict()
        total |= answer.by_step[["plain", "intervened"]].sum().to_dict()
        total["relative"] = summary["value"].get("effect_relative", math.nan)
        rows = pd.concat([pd.DataFrame(total, [name]), rows])
    cells = rows[["plain", "intervened"]].map(number).assign(effect=_effects(rows))
    relative = rows["relative"].map(lambda share: "" if math.isnan(share) else percent(share, True))
    return cells.assign(relative=relative).rename_axis(None)


def _steps(answer: Answer) -> pd.DataFrame:
    columns = dict(list(featured(answer).items())[: SERIES_BY_STEP + (not all_series(answer))])
    dates = [rows["ds"].astype(str).tolist() for rows in columns.values()]
    labels = dates[0] if dates.count(dates[0]) == len(dates) else answer.by_step["step"].astype(str)
    if name := all_series(answer):
        columns = {name: answer.by_step, **columns}
    steps = len(answer.by_step)
    shown = (
        np.unique(np.geomspace(1, steps, STEPS_LISTED).round())
        if steps > STEPS_LISTED
        else range(1, steps + 1)
    )
    places = np.array(shown, int) - 1
    return pd.DataFrame(
        {n: _effects(rows.iloc[places]) for n, rows in columns.items()}, np.array(labels)[places]
    )
