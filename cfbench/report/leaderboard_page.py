"""The page of a leaderboard."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import pandas as pd

from cfbench.report import leaderboard_text as text
from cfbench.report.exports import ReportTable
from cfbench.report.leaderboard_figure import skills
from cfbench.report.page import Picture, Report, Section
from cfbench.suite.signals import LARGE_ERROR, errors_by_verdict
from cfbench.suite.standings import Standings
from cfbench.suite.tasks import GROUPS


def leaderboard_report(standings: Standings, left_out: Sequence[str] = ()) -> Report:
    numbers = standings.table[standings.table["task"] == standings.headline]
    ranking = ReportTable("leaderboard", "Leaderboard", text.SCALE, text.ranking(standings), 1, numbers)
    picture = Picture(
        "skills",
        "Accuracy against causal skill, with their intervals. Equal distances are equal ratios of errors.",
        partial(skills, standings.of("accuracy_skill"), standings.of("causal_skill")),
    )
    by_task = [
        _by_task(
            standings, "effect_error", "The effect's error", "0 is the truth, and 1 is predicting none."
        ),
        _by_task(standings, "relative_mase", "Plain error", "MASE ÷ seasonal naive's."),
        _by_task(standings, "mase_intervened", "Error under intervention", "MASE against the true outcome."),
        _by_task(standings, "coverage80_intervened", "Coverage under intervention", "Of the 80% interval."),
    ]
    sections = [
        Section("Leaderboard", blocks=[ranking, picture]),
        Section("By kind of task", blocks=[_by_group(standings)]),
        Section("What predicts causal skill", blocks=_signals(standings)),
        Section("Win rates", blocks=_wins(standings), folded=True),
        Section("Each task", blocks=by_task, folded=True),
        Section("Notes", points=text.notes(standings)),
    ]
    findings = [" ".join(part) for part in (text.findings(standings), text.what_predicts(standings)) if part]
    return Report("What-if leaderboard", text.subtitle(standings), findings, sections, left_out)


def _wide(numbers: pd.DataFrame, down: str, across: str) -> pd.DataFrame:
    """Values as text, in the order in which they come."""
    wide = numbers.pivot(index=down, columns=across, values="value").map(text.figure)
    wide = wide.reindex(index=numbers[down].unique(), columns=numbers[across].unique())
    return wide.rename_axis(index=down, columns=None).reset_index(allow_duplicates=True)


def _by_group(standings: Standings) -> ReportTable:
    numbers = standings.table[standings.table["metric"] == "causal_skill"]
    caption = (
        "Models may be tuned on the development half, and not on the test half. "
        "Tasks with a hidden cause count in no other column, as the data alone cannot answer them."
    )
    cells = _wide(numbers, "model", "task").rename(columns=lambda name: name.replace("_", " "))
    return ReportTable("groups", "Causal skill", caption, cells, 1, numbers)


def _by_task(standings: Standings, metric: str, title: str, caption: str) -> ReportTable:
    table = standings.table
    numbers = table[(table["metric"] == metric) & ~table["task"].isin(GROUPS)]
    return ReportTable(metric, title, caption, _wide(numbers, "task", "model"), 1, numbers)


def _wins(standings: Standings) -> list[ReportTable]:
    numbers, models = standings.win_rates.query("metric == 'effect_error'"), standings.models
    if numbers.empty:
        return []
    wide = numbers.pivot(index="model", columns="rival", values="value").loc[models, models].map(text.percent)
    caption = "The share of tasks on which the row's model errs less on the effect than the column's."
    cells = wide.rename_axis(columns=None).reset_index(allow_duplicates=True)
    return [ReportTable("win_rates", "Win rates", caption, cells, 1, numbers)]


def _signals(standings: Standings) -> list[ReportTable]:
    found, verdicts = standings.predictors, errors_by_verdict(standings.scores)
    correlations = {
        "signal": found["signal"].map(text.SIGNALS),
        "models": found["models"].astype(str),
        "on one task": list(map(text.figure, found["on_a_task"], found["low"], found["high"])),
        "over the suite": found["over_the_suite"].map(text.figure),
    }
    errors = {
        "verdict": verdicts["verdict"],
        "cases": verdicts["cases"].astype(str),
        "median error": verdicts["median_error"].map(text.figure),
        f"errors over {LARGE_ERROR:g}": verdicts["large_errors"].map(text.percent),
    }
    tables = [
        ReportTable(
            "predictors",
            "Signals that need no truth",
            "Spearman's correlation over models: at 1, the signal ranks them as their causal skill does. "
            "Disagreement is compared only between replicas that differ in the same way.",
            pd.DataFrame(correlations),
            1,
            found,
        ),
        ReportTable(
            "verdicts",
            "The effect's error, by the audit's verdict",
            "A case is one model on one task. The verdict comes from the data alone.",
            pd.DataFrame(errors),
            1,
            verdicts,
        ),
    ]
    return [table for table in tables if len(table.numbers)]
