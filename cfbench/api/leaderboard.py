"""`cfbench.leaderboard`: the benchmark's runs under a folder, as one result."""

from __future__ import annotations

import html
import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from cfbench.errors import InputError
from cfbench.report import leaderboard_text as text
from cfbench.runs import benchmarks
from cfbench.runs.files import write_table
from cfbench.runs.folder import Folder, claim
from cfbench.suite.standings import Standings

if TYPE_CHECKING:
    from cfbench.report.page import Report

DEFAULT_FOLDER = "leaderboard"


@dataclass(frozen=True, repr=False, eq=False)
class Leaderboard(Standings):
    """`table` holds the rows of leaderboard.csv, and `scores` one for each model, task and seed."""

    path: Path | None = None
    left_out: Sequence[str] = ()

    @property
    def causal_skill(self) -> float:
        """Of the best model, over all tasks."""
        return float(self.of("causal_skill")["value"].iloc[0])

    @property
    def accuracy_skill(self) -> float:
        """Of that same model."""
        return float(self.of("accuracy_skill")["value"].iloc[0])

    @cached_property
    def report(self) -> Report:
        from cfbench.report.leaderboard_page import leaderboard_report  # matplotlib is slow to import

        return leaderboard_report(self, self.left_out)

    def write_tables(self, folder: Folder) -> None:
        write_table(folder, benchmarks.SCORES, self.scores)
        write_table(folder, "leaderboard.csv", self.table)
        if len(self.models) > 1:
            write_table(folder, "win_rates.csv", self.win_rates)

    @property
    def _prose(self) -> list[str]:
        parts = (
            text.findings(self),
            [*text.what_predicts(self), text.SCALE, *text.notes(self), *self.left_out],
        )
        return [" ".join(part) for part in parts]

    def __repr__(self) -> str:
        finding, notes = (textwrap.fill(part, 100) for part in self._prose)
        return "\n\n".join([text.subtitle(self), finding, text.ranking(self).to_string(index=False), notes])

    def _repr_html_(self) -> str:
        title, finding, notes = map(html.escape, [text.subtitle(self), *self._prose])
        table = text.ranking(self).to_html(index=False)
        return f"<h4>{title}</h4><p>{finding}</p>{table}<p><small>{notes}</small></p>"


def leaderboard(
    runs: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, formats: Sequence[str] = ("pdf",)
) -> Leaderboard:
    """Merge the runs of `cfbench bench` under a folder, if they ran the same tasks.

    The tables and the page go to `out`, by default the subfolder leaderboard/. `formats` are the figure's.
    """
    from cfbench.report import style

    root = Path(runs).expanduser()
    path = Path(out).expanduser() if out else root / DEFAULT_FOLDER
    style.require_formats(formats)
    found, left_out = benchmarks.bench_runs(root)
    if not found:
        raise InputError("\n  ".join([f"{root} holds no finished run of bench.", *left_out]))
    scores, repeats = benchmarks.merged(found)
    board = Leaderboard(found[0].folder.manifest["suite"], scores, path, [*left_out, *repeats])
    # It is made from the runs alone, so a later one over the same folder replaces it.
    with claim(path, "leaderboard", {"runs": os.path.relpath(root, path)}) as folder:
        folder.remove("win_rates.csv")
        board.write_tables(folder)
        folder.replace_outputs(board.report.files(formats))
        folder.finish()
    return board
