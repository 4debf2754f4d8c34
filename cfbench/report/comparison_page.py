"""One report over many runs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from cfbench.report import audit_figures, audit_tables, sections
from cfbench.report.check_figures import check_section
from cfbench.report.comparison import Comparison, Scores, select
from cfbench.report.comparison_text import headline
from cfbench.report.effect_figures import effects_section
from cfbench.report.exports import ReportTable
from cfbench.report.findings import HEADLINE
from cfbench.report.page import Picture, Report, Section
from cfbench.report.series import Ranking
from cfbench.report.summary import counted
from cfbench.runs.collection import CollectedRun
from cfbench.runs.folder import PAGE, slug
from cfbench.runs.saved import SavedRun

# Tables hold every run. Figures of more than these would be neither readable nor quick.
DATASETS_DRAWN, MODELS_DRAWN = 6, 7
LEADERBOARD = "leaderboard"


def comparison_report(runs: Sequence[CollectedRun], left_out: Sequence[str], place: Path) -> Report:
    """`place` is the folder that the page will be in, for the links to the runs' own pages."""
    comparison = Comparison.of(
        [
            Scores(run.dataset, run.model, run.folder.manifest["replicas_differ_by"], **run.tables)
            for run in runs
        ]
    )
    datasets = comparison.datasets
    whole = {ending: comparison.on(dataset) for ending, dataset in _endings(datasets).items()}
    parts = {
        ending: part.on(part.datasets[0], part.models[:MODELS_DRAWN])
        for ending, part in list(whole.items())[:DATASETS_DRAWN]
    }
    rankings = {ending: _ranking(part, runs) for ending, part in parts.items()}
    board: list[ReportTable | Picture] = []
    for ending, part in whole.items():
        board.append(audit_tables.leaderboard(part, f"{LEADERBOARD}{ending}"))
        if (
            ending in parts
            and part.has("mase")
            and len(select(parts[ending].values, HEADLINE, part.lead)) > 1
        ):
            caption = (
                f"Accuracy beside disagreement on {part.datasets[0]}, with 95% intervals. "
                "A model that does not respond also disagrees little."
            )
            draw = partial(audit_figures.accuracy_and_robustness, parts[ending])
            board.append(Picture(f"{LEADERBOARD}{ending}", caption, draw))
    all_drawn = sum(len(part.values) for part in parts.values()) == len(comparison.values)
    limit = f"Figures show up to {DATASETS_DRAWN} datasets, with their {MODELS_DRAWN} most accurate models."
    links = {
        f"{run.model} on {run.dataset}, seed {run.seed}": Path(
            os.path.relpath(run.folder.path, place), PAGE
        ).as_posix()
        for run in runs
        if run.folder.has(PAGE)
    }
    page = [
        check_section(parts),
        Section("Leaderboard", "" if all_drawn else f"{limit} Tables hold them all.", board),
        effects_section(parts),
        sections.example(rankings),
        sections.disagreement(comparison, list(parts.values())),
        sections.width(comparison),
        sections.by_step(parts),
        sections.doses(parts),
        sections.worst(rankings),
        sections.TERMS,
        sections.every_metric(comparison),
        Section("Each run's report", links=links, folded=True),
    ]
    models = comparison.models[0] if len(comparison.models) == 1 else f"{len(comparison.models):,} models"
    title = f"{models} on {datasets[0] if len(datasets) == 1 else f'{len(datasets):,} datasets'}"
    subtitle = f"{counted(len(runs), 'run')} · {counted(len({run.seed for run in runs}), 'seed')}"
    return Report(title, subtitle, headline(comparison), page, left_out, sections.FOOTNOTE)


def _endings(datasets: Sequence[str]) -> dict[str, str]:
    """Each dataset by the ending of its files' names."""
    names = [slug(dataset).lower() for dataset in datasets]
    if len(set(names)) < len(names):
        names = [f"{index}-{name}" for index, name in enumerate(names, 1)]
    return {f"-{name}" * (len(names) > 1): dataset for name, dataset in zip(names, datasets, strict=True)}


def _ranking(part: Comparison, runs: Sequence[CollectedRun]) -> Ranking | None:
    """The series of one run: the first seed of the most accurate model that has replicas."""
    model = [*select(part.values, HEADLINE)["model"], *part.models][0]
    run = next(run for run in runs if (run.dataset, run.model) == (part.datasets[0], model))
    saved = SavedRun(run.folder)
    results = replace(saved.results, table=saved.results.table.assign(model=f"{model}, seed {run.seed},"))
    return Ranking.of(results, replace(saved.dataset, name=run.dataset), part.lead)
