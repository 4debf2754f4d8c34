"""`cfbench train experiment=NAME` for an experiment that is a study rather than one model's audit."""

from __future__ import annotations

from typing import Any

from cfbench import specs
from cfbench.api.studies import run_study
from cfbench.cli import terminal
from cfbench.cli.arguments import output
from cfbench.errors import InputError
from cfbench.report.summary import number
from cfbench.runs.files import read_table

SHOWN_TABLE = "summary.csv"


def run(settings: dict[str, Any]) -> None:
    if settings["logger"]:
        raise InputError(
            f"A logger follows one model's audit, and {settings['name']} is a study. Leave out logger=."
        )
    config = {key: settings[key] for key in ("name", "study", "figures", "seed", "out")}
    study, draw = specs.build(config["study"]), specs.build(config["figures"])
    folder = run_study(config["name"], study, draw, config["seed"], output(config))
    table = read_table(folder, SHOWN_TABLE)
    cells = table.map(lambda cell: number(cell) if isinstance(cell, float) else str(cell), na_action="ignore")
    terminal.show_table(config["name"], list(table), cells.fillna("").itertuples(index=False))
    terminal.say(f"Saved in {folder.path}")
