"""`cfbench report`: one report over all the runs under a folder."""

from __future__ import annotations

from typing import Any

from cfbench.api.compare import compare
from cfbench.cli import terminal
from cfbench.cli.arguments import listed
from cfbench.report.comparison_page import LEADERBOARD
from cfbench.report.page import Report
from cfbench.runs.folder import PAGE

NOT_PRINTED = ("wQL", "disagreement, observational")


def run(settings: dict[str, Any]) -> None:
    report, out = compare(str(settings["runs"]), settings["out"], listed(settings["formats"]))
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
