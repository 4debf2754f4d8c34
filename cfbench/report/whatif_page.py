"""The report of a what-if question, for someone who did not ask it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import pandas as pd

from cfbench.evaluation.answer import Answer
from cfbench.report import check_figures, whatif_comparison, whatif_figure, whatif_text
from cfbench.report.exports import ReportTable
from cfbench.report.page import Picture, Report, Section

SERIES_LISTED = 20
FORECASTS = "Mean forecasts without the scenario (plain) and with it (intervened), and their difference."


def whatif_report(answer: Answer, model: str) -> Report:
    """Its first picture is the forecasts'."""
    scenario, *notes = answer.notes
    cells = whatif_text.tables(answer, SERIES_LISTED)
    numbers = [
        *[answer.by_group] * bool(len(answer.by_group)),
        answer.totals.head(SERIES_LISTED),
        answer.by_step,
    ]
    pictures = [Picture("whatif", FORECASTS, partial(whatif_figure.whatif, answer))]
    if len(answer.by_group):
        pictures.append(
            Picture("by_group", "The effect in each group.", partial(whatif_figure.by_group, answer))
        )
    sections = [
        Section("The forecasts", blocks=pictures),
        Section("The figures", blocks=_tables(cells, numbers, answer)),
        _check_section({("", ""): answer}, model),
        Section("Notes", points=notes),
    ]
    by_model = f" By the model {model}." * bool(model)
    return Report(
        f"What happens to {answer.target}?", scenario + by_model, whatif_text.headline(answer), sections
    )


def comparison_report(answers: whatif_comparison.Answers, rows: pd.DataFrame) -> Report:
    first = next(iter(answers.values()))
    picture = Picture(
        "side_by_side", "Each answer, with its interval.", partial(whatif_figure.side_by_side, rows)
    )
    scenarios = dict.fromkeys(f"{name}. {answer.notes[0]}" for (_, name), answer in answers.items())
    each = [
        Section(label, points=whatif_text.headline(answer), folded=True)
        for label, answer in zip(whatif_comparison.labels(rows), answers.values(), strict=True)
    ]
    sections = [
        Section("Side by side", blocks=[picture, *_tables(whatif_comparison.tables(rows), [rows], first)]),
        Section("The scenarios", points=list(scenarios)),
        _check_section(answers),
        *each,
    ]
    title = f"What happens to {first.target}?"
    return Report(
        title, f"{len(rows)} answers side by side", whatif_comparison.headline(answers, rows), sections
    )


def _tables(
    cells: Mapping[str, pd.DataFrame], numbers: list[pd.DataFrame], answer: Answer
) -> list[ReportTable]:
    caption = f"In brackets, the effect's {whatif_text.interval_name(answer)}."
    return [
        ReportTable(
            f"table_{at}",
            title,
            caption,
            shown.reset_index(names="", allow_duplicates=True).astype(str),
            1,
            exact,
        )
        for at, ((title, shown), exact) in enumerate(zip(cells.items(), numbers, strict=True), 1)
    ]


def _check_section(answers: whatif_comparison.Answers, unnamed: str = "") -> Section:
    parts = [
        answer.checks.assign(model=model or unnamed or "the model") for (model, _), answer in answers.items()
    ]
    checks = pd.concat([part for part in parts if len(part)] or parts).dropna(subset="measured")
    checks = checks.drop_duplicates(["model", "column", "source", "step"])
    picture = Picture(
        "check", check_figures.CAPTION.format("this data"), partial(check_figures.by_step, checks)
    )
    return Section("Is the model's effect right?", blocks=[picture] * bool(len(checks)))
