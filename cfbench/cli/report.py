"""`cfbench report`: one report over all the runs under a folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from cfbench.api.compare import compare
from cfbench.api.leaderboard import leaderboard
from cfbench.cli import bench, terminal
from cfbench.cli.arguments import listed
from cfbench.report.comparison_page import LEADERBOARD
from cfbench.report.page import Report
from cfbench.runs import benchmarks
from cfbench.runs.collection import kinds_under
from cfbench.runs.folder import PAGE

NOT_PRINTED = ("wQL", "disagreement, observational")


def run(settings: dict[str, Any]) -> None:
    root, formats = Path(str(settings["runs"])).expanduser(), listed(settings["formats"])
    kinds = kinds_under(root)
    if benchmarks.KIND in kinds and "audit" not in kinds:
        board = leaderboard(root, settings["out"], formats)
        bench.show(board)
        out = Path(str(board.path))
    else:
        report, out = compare(root, settings["out"], formats)
        _show(report)
        if benchmarks.KIND in kinds:
            terminal.say(
                "Left out: the runs of bench. For their leaderboard, set runs= to a folder of just those."
            )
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
