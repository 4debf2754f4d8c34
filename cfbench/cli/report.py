"""`cfbench report`: one report over all the runs under a folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from cfbench.cli import terminal
from cfbench.errors import InputError, require_choice
from cfbench.report import style
from cfbench.report.comparison_page import LEADERBOARD, comparison_report
from cfbench.report.page import Report
from cfbench.runs.collection import collect
from cfbench.runs.folder import PAGE, claim

DEFAULT_FOLDER = "report"
NOT_PRINTED = ("wQL", "disagreement, observational")


def run(settings: dict[str, Any]) -> None:
    root = Path(str(settings["runs"])).expanduser()
    out = Path(settings["out"]).expanduser() if settings["out"] else root / DEFAULT_FOLDER
    formats = settings["formats"] if isinstance(settings["formats"], list) else [settings["formats"]]
    for format in formats:
        require_choice("formats", format, style.FORMATS)
    runs, left_out = collect(root)
    if not runs:
        raise InputError("\n  ".join([f"{root} holds no finished run of train or evaluate.", *left_out]))
    # A report is made from the runs alone, so a later one over the same folder replaces it.
    with claim(out, "report", {"runs": os.path.relpath(root, out)}) as folder:
        report = comparison_report(runs, left_out, out)
        folder.replace_outputs(report.files(formats))
        folder.finish()
    _show(report)
    terminal.say(f"The report is {out / PAGE}, with its tables and figures beside it.")


def _show(report: Report) -> None:
    terminal.heading(f"{report.title}: {report.subtitle}")
    terminal.paragraphs(*report.findings)
    boards = [table for table in report.tables if table.name.startswith(LEADERBOARD)]
    for board in boards:
        cells = board.cells.drop(columns=list(NOT_PRINTED), errors="ignore")
        terminal.show_table(board.title, list(cells), cells.itertuples(index=False))
    terminal.paragraphs(*dict.fromkeys(board.caption for board in boards), dim=True)
    terminal.say(*(f"Left out: {reason}" for reason in report.left_out))
