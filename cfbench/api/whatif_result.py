"""What `cfbench.whatif` returns: one answer, or several side by side. They show themselves, and save."""

from __future__ import annotations

import html
import os
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from cfbench.evaluation.answer import Answer
from cfbench.report import whatif_comparison, whatif_text
from cfbench.runs import answers
from cfbench.runs.files import write_table
from cfbench.runs.folder import PAGE, Folder, claim, fresh_path, slug

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOT, COMPARISON_KIND, COMPARISON = "whatif.png", "whatifs", "comparison.csv"


@dataclass(frozen=True, repr=False, eq=False)
class WhatIf(Answer):
    """`table` holds the rows of whatif.csv."""

    config: dict[str, Any]
    model: str = ""
    path: Path | None = None  # the folder of `out=`

    def plot(self) -> Figure:
        from cfbench.report import style, whatif_figure  # matplotlib is slow to import

        return style.for_notebooks(whatif_figure.whatif(self))

    def save(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write the command line's tables, plot and report: by default to a new folder under outputs/."""
        with claim(fresh_path(answers.KIND) if path is None else path, answers.KIND, self.config) as folder:
            self.write(folder)
        return folder.path

    def write(self, folder: Folder, report: bool = True) -> None:
        answers.write_once(folder, self.table, partial(self._write, report=report))

    def _write(self, folder: Folder, report: bool) -> None:
        from cfbench.report.whatif_page import whatif_report

        page = whatif_report(self, self.model)
        answers.save_answer(folder, self)
        folder.record(model=self.model)
        folder.write(PLOT, page.pictures[0].render("png"))
        if report:
            folder.write(PAGE, page.html())

    def __repr__(self) -> str:
        return _text(whatif_text.headline(self), whatif_text.tables(self), self.notes)

    def _repr_html_(self) -> str:
        return _html(whatif_text.headline(self), whatif_text.tables(self), self.notes)


@dataclass(frozen=True, repr=False, eq=False)
class WhatIfComparison:
    answers: Mapping[tuple[str, str], WhatIf]  # by model and scenario
    config: dict[str, Any]
    path: Path | None = None

    @cached_property
    def table(self) -> pd.DataFrame:
        """The rows of comparison.csv."""
        return whatif_comparison.table(self.answers)

    def plot(self) -> Figure:
        from cfbench.report import style, whatif_figure

        return style.for_notebooks(whatif_figure.side_by_side(self.table))

    def save(self, path: str | os.PathLike[str] | None = None) -> Path:
        """The table and the report, with a folder for each answer."""
        with claim(
            fresh_path(answers.KIND) if path is None else path, COMPARISON_KIND, self.config
        ) as folder:
            self.write(folder)
        return folder.path

    def write(self, folder: Folder, report: bool = True) -> None:
        answers.write_once(folder, self.table, partial(self._write, report=report))

    def _write(self, folder: Folder, report: bool) -> None:
        from cfbench.report.whatif_page import comparison_report

        for number, (names, one) in enumerate(self.answers.items(), 1):
            with claim(folder.path / slug(number, *names), answers.KIND, one.config) as own:
                one.write(own, report)
        write_table(folder, COMPARISON, self.table)
        if report:
            folder.write(PAGE, comparison_report(self.answers, self.table).html())

    def __repr__(self) -> str:
        return _text(
            whatif_comparison.headline(self.answers, self.table), whatif_comparison.tables(self.table), ()
        )

    def _repr_html_(self) -> str:
        return _html(
            whatif_comparison.headline(self.answers, self.table), whatif_comparison.tables(self.table), ()
        )


def _text(headline: Sequence[str], tables: Mapping[str, pd.DataFrame], notes: Sequence[str]) -> str:
    *paragraphs, last = (textwrap.fill(text, 100) for text in (*headline, " ".join(notes)))
    shown = [f"{title}\n{cells.to_string()}" for title, cells in tables.items()]
    return "\n\n".join(filter(None, [*paragraphs, *shown, last]))


def _html(headline: Sequence[str], tables: Mapping[str, pd.DataFrame], notes: Sequence[str]) -> str:
    paragraphs = "".join(f"<p>{html.escape(text)}</p>" for text in headline)
    shown = "".join(f"<h4>{html.escape(title)}</h4>{cells.to_html()}" for title, cells in tables.items())
    return f"{paragraphs}{shown}<p><small>{html.escape(' '.join(notes))}</small></p>"
