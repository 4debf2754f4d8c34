"""`cfbench bench`: score a model on the suite of tasks with a known answer."""

from __future__ import annotations

from typing import Any

from cfbench import specs
from cfbench.api.bench import bench
from cfbench.api.leaderboard import Leaderboard
from cfbench.cli import terminal
from cfbench.cli.arguments import output, training
from cfbench.report import leaderboard_text as text
from cfbench.runs.folder import PAGE


def run(settings: dict[str, Any]) -> None:
    given = {key: settings[key] for key in ("name", "seed", "replicas", "samples", "correct", "checks")}
    model, suite = specs.build(settings["model"]), str(settings["suite"])
    board = bench(model, suite, **given, training=training(settings), out=output(settings, show))
    terminal.say(f"Saved in {board.path}{f', with {PAGE}' * settings['report']}")


def show(board: Leaderboard) -> None:
    terminal.heading(f"What-if leaderboard, {text.subtitle(board)}")
    terminal.paragraphs(" ".join(text.findings(board)), "")
    cells = text.ranking(board)
    terminal.show_table("", list(cells), cells.itertuples(index=False))
    terminal.paragraphs(*text.what_predicts(board))
    terminal.paragraphs(text.SCALE, *text.notes(board), dim=True)
    terminal.say(*(f"Left out: {reason}" for reason in board.left_out))
