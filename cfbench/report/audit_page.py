"""The report of one audit."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd
import yaml
from matplotlib.figure import Figure

from cfbench.data.task import Dataset
from cfbench.evaluation.results import Results
from cfbench.models.interface import Forecaster
from cfbench.report import audit_figures as figures
from cfbench.report import audit_tables, check_text, sections
from cfbench.report.check_figures import check_section
from cfbench.report.comparison import Comparison, Scores
from cfbench.report.effect_figures import effects_section
from cfbench.report.findings import findings
from cfbench.report.page import Picture, Report, Section
from cfbench.report.series import Ranking
from cfbench.report.summary import counted
from cfbench.runs.checkpoints import LOSSES
from cfbench.runs.files import read_table
from cfbench.runs.folder import Folder


def audit_report(
    results: Results,
    dataset: Dataset,
    replicas_differ_by: str = Forecaster.replicas_differ_by,
    losses: pd.DataFrame | None = None,
    config: Mapping[str, Any] | None = None,
) -> Report:
    model, replicas = results.table["model"].iloc[0], int(results.forecasts["replica"].max()) + 1
    scores = Scores(
        dataset.name,
        model,
        replicas_differ_by,
        results.table,
        results.changes,
        results.by_step,
        results.checks,
    )
    comparison = Comparison.of([scores])
    ranking = Ranking.of(results, dataset, comparison.lead)
    facts = [
        f"{dataset.panel.series:,} series",
        f"{counted(dataset.windows, 'test window')} of {counted(dataset.horizon, 'step')}",
        f"{replicas} replicas, which differ by {replicas_differ_by}" if replicas > 1 else "one replica",
    ]
    caption = "Each line is one replica's loss on its training batches."
    curves = [] if losses is None else [Picture("loss", caption, partial(figures.training_loss, losses))]
    settings = yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True) if config else ""
    verdict = check_text.paragraphs(results.checks, results.check_details)
    detail = findings(results, replicas_differ_by)
    parts = [
        check_section({"": comparison}),
        Section("Summary", " ".join(detail) * bool(verdict), [audit_tables.results(comparison)]),
        effects_section({"": comparison}),
        sections.example({"": ranking}),
        sections.disagreement(comparison, [comparison]),
        sections.width(comparison),
        sections.by_step({"": comparison}),
        sections.doses({"": comparison}),
        sections.worst({"": ranking}),
        Section("Training", blocks=curves),
        Section("Notes", points=results.notes),
        sections.TERMS,
        sections.every_metric(comparison),
        Section("Settings", code=settings, folded=True),
    ]
    title, sentences = f"{model} on {dataset.name}", verdict or detail
    return Report(title, " · ".join(facts), sentences, parts, footnote=sections.FOOTNOTE)


def audit_figures(results: Results, dataset: Dataset) -> dict[str, Callable[[], Figure]]:
    """What draws each of the page's figures, by name."""
    return {picture.name: picture.draw for picture in audit_report(results, dataset).pictures}


def folder_report(folder: Folder, results: Results, dataset: Dataset) -> Report:
    losses = read_table(folder, LOSSES) if folder.has(LOSSES) else None
    return audit_report(results, dataset, folder.manifest["replicas_differ_by"], losses, folder.config())


def write_report(folder: Folder, results: Results, dataset: Dataset) -> None:
    """report.html and tables/, into a run's own folder."""
    for name, content in folder_report(folder, results, dataset).files():
        folder.write(name, content)
