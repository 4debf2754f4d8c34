"""`cfbench train experiment=NAME` for an experiment that is a study rather than one model's audit."""

from __future__ import annotations

from typing import Any

from cfbench import specs
from cfbench.cli import terminal
from cfbench.errors import InputError
from cfbench.report import style
from cfbench.report.summary import number
from cfbench.runs.files import read_table, write_table
from cfbench.runs.folder import claim, fresh_path

SHOWN_TABLE = "summary.csv"


def run(settings: dict[str, Any]) -> None:
    """`study.run(seed)` gives tables by file name, and `figures(tables)` gives figures by name."""
    if settings["logger"]:
        raise InputError(
            f"A logger follows one model's audit, and {settings['name']} is a study. Leave out logger=."
        )
    config = {key: settings[key] for key in ("name", "study", "figures", "seed", "out")}
    study, draw = specs.build(config["study"]), specs.build(config["figures"])
    with claim(config["out"] or fresh_path(config["name"]), "study", config) as folder:
        if not folder.finished:
            tables = study.run(config["seed"])
            for name, table in tables.items():
                write_table(folder, name, table)
            for name, figure in draw(tables).items() if draw else ():
                for kind in ("png", "pdf"):
                    folder.write(f"figures/{name}.{kind}", style.render(figure, kind))
            folder.finish()
    table = read_table(folder, SHOWN_TABLE)
    cells = table.map(lambda cell: number(cell) if isinstance(cell, float) else str(cell), na_action="ignore")
    terminal.show_table(config["name"], list(table), cells.fillna("").itertuples(index=False))
    terminal.say(f"Saved in {folder.path}")
