"""The answer to a what-if question in words and small tables, for the terminal and for notebooks."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from cfbench.evaluation.answer import Answer
from cfbench.report import check_text
from cfbench.report.effect_findings import describe_peak, describe_shares, percent
from cfbench.report.summary import counted, number, with_interval

SERIES_LISTED, GROUPS_LISTED, SERIES_BY_STEP, STEPS_LISTED = 8, 20, 3, 14


def signed(share: float) -> str:
    return percent(share, True)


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
    first = [_overall(answer, summary), _own_and_others(answer, summary), _shares(summary)]
    verdict = check_text.paragraphs(answer.checks, answer.check_details)
    return list(filter(None, [" ".join(filter(None, first)), best(answer), *verdict, *answer.warnings]))


def _overall(answer: Answer, summary: pd.DataFrame) -> str:
    if not answer.summed or "effect_relative" not in summary.index:
        moved = answer.table.loc[answer.table["effect"] != 0, "unique_id"].nunique()
        return f"The scenario moves the forecasts of {moved:,} of {len(answer.totals):,} series."
    steps = counted(len(answer.by_step), "step")
    span = f"Over {steps} and {answer.summed:,} series, {answer.target} changes by"
    if answer.averaged:  # a share of a temperature means no more than its sum
        return f"{span} {_figure(summary.loc['effect_mean'], answer, number, ' on average')}."
    by_step = answer.by_step.set_index("step").reindex(columns=["relative"])["relative"]
    peak = describe_peak(by_step, summary["value"]["effect_relative"])
    total = number(summary["value"]["effect_total"])
    return f"{span} {total}, or {_figure(summary.loc['effect_relative'], answer)}{peak}."


def _figure(row: pd.Series, answer: Answer, shown: Callable[[float], str] = signed, unit: str = "") -> str:
    interval = (
        ""
        if math.isnan(row["low"])
        else f" ({interval_name(answer)} {shown(row['low'])} to {shown(row['high'])})"
    )
    return f"{shown(row['value'])}{unit}{interval}"


def _own_and_others(answer: Answer, summary: pd.DataFrame) -> str:
    if not {"own_relative", "others_relative"} <= set(summary.index):
        return ""

    def told(part: str, series: int) -> str:
        total = summary["value"][f"{part}_total"]
        if answer.averaged:
            return f"{number(total / series / len(answer.by_step))} on average"
        return f"{number(total)} ({signed(summary['value'][f'{part}_relative'])})"

    others = answer.summed - answer.changed
    return (
        f"That is the net of {told('own', answer.changed)} in the {answer.changed:,} series changed, and "
        f"{told('others', others)} in the other {others:,}."
    )


def _shares(summary: pd.DataFrame) -> str:
    values = summary["value"].to_dict()
    return describe_shares(values) if values["unresponsive"] or "wrong_sign" in values else ""


def best(answer: Answer) -> str:
    values = answer.summary.set_index("metric")["value"]
    if "best_dose" not in values:
        return ""
    dose, low, high = values[["best_dose", "lowest_dose", "highest_dose"]]
    change = f" ({answer.best_change})" * bool(answer.best_change)
    edge = " That is the edge of the range, so the data cannot say whether going further does better." * (
        not low < dose < high
    )
    return (
        f"The training data supports {low + 0.0:.2g} to {high + 0.0:.2g} times the scenario's change. "
        f"The best of those is {dose + 0.0:.2g} times{change}, which changes {answer.target} by "
        f"{signed(values['best_effect_relative'])}.{edge}"
    )


def tables(answer: Answer, listed: int = SERIES_LISTED) -> dict[str, pd.DataFrame]:
    """Cells of text, by title."""
    over = f"{'Averaged' if answer.averaged else 'Summed'} over the horizon"
    some = "" if len(answer.totals) <= listed else f", for the {listed} most moved series"
    groups = {}
    if len(answer.by_group):
        rows = listed_groups(answer)
        most = f", for the {len(rows)} most moved" * (len(rows) < len(answer.by_group))
        groups[f"{over}, by {rows.index.name}{most}"] = amounts(rows)
    return groups | {over + some: _totals(answer, listed), "The effect, step by step": _steps(answer)}


def listed_groups(answer: Answer) -> pd.DataFrame:
    """The most moved, in their order and indexed by their labels."""
    labels = answer.by_group.loc[:, :"series"].iloc[:, :-1].fillna("").astype(str)
    rows = answer.by_group.set_index(labels.agg("/".join, axis=1).rename("/".join(labels)))
    return rows[rows["effect"].abs().rank(method="first", ascending=False) <= GROUPS_LISTED]


def amounts(rows: pd.DataFrame) -> pd.DataFrame:
    cells = rows[["plain", "intervened"]].map(number).assign(effect=_effects(rows))
    relative = rows["relative"].map(lambda share: "" if math.isnan(share) else signed(share))
    return cells.assign(relative=relative).rename_axis(None)


def overall(answer: Answer) -> dict[str, float]:
    """A row as in `totals`, over all the series that are changed or move."""
    summary, by_step = answer.summary.set_index("metric"), answer.by_step[["plain", "intervened"]]
    effect = summary.reindex(["effect_mean" if answer.averaged else "effect_total"]).iloc[0]
    row = (by_step.mean() if answer.averaged else by_step.sum()).to_dict()
    row |= effect[["value", "low", "high"]].rename({"value": "effect"}).to_dict()
    return row | {"relative": summary["value"].get("effect_relative", math.nan)}


def _effects(rows: pd.DataFrame) -> list[str]:
    # Where the replicas agree but for rounding, as on a forced value, there is no interval worth showing.
    low = rows["low"].where(rows["high"] - rows["low"] > 1e-9 * rows["intervened"].abs())
    return list(map(with_interval, rows["effect"], low, rows["high"]))


def _totals(answer: Answer, listed: int) -> pd.DataFrame:
    rows = answer.totals.head(listed).set_index("unique_id")
    if name := all_series(answer):
        rows = pd.concat([pd.DataFrame(overall(answer), [name]), rows])
    return amounts(rows)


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
