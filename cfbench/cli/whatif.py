"""`cfbench whatif`: a saved run's forecasts with a scenario's values set, beside the plain ones."""

from __future__ import annotations

from typing import Any

from cfbench.api.whatif import PLOT, whatif
from cfbench.cli import terminal
from cfbench.cli.arguments import listed, output
from cfbench.report import whatif_text
from cfbench.runs import answers

PASSED_ON = (
    "run",
    "scenario",
    "future",
    "horizon",
    "samples",
    "seed",
    "expected_sign",
    "doses",
    "accelerator",
)


def run(settings: dict[str, Any]) -> None:
    result = whatif(
        **{key: settings[key] for key in PASSED_ON}, trust=listed(settings["trust"]), out=output(settings)
    )
    terminal.paragraphs("", *whatif_text.headline(result))
    for title, cells in whatif_text.tables(result).items():
        terminal.show_table(title, ["", *cells], cells.itertuples())
    terminal.paragraphs(*result.notes, "", dim=True)
    terminal.say(f"Saved in {result.path}; the table is {answers.TABLES['table']}, and the plot {PLOT}")
