"""`cfbench whatif`: a saved run's forecasts with a scenario's values set, beside the plain ones."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

from cfbench.api.whatif import whatif
from cfbench.api.whatif_result import COMPARISON, PLOT, WhatIf
from cfbench.cli import terminal
from cfbench.cli.arguments import listed, output
from cfbench.evaluation.whatif import WhatIfSettings
from cfbench.report import whatif_comparison, whatif_text
from cfbench.runs import answers
from cfbench.runs.folder import PAGE

INPUTS = ("run", "scenario", "future", "data", "origin", "accelerator")


def run(settings: dict[str, Any]) -> None:
    arguments = {key: settings[key] for key in (*INPUTS, *(field.name for field in fields(WhatIfSettings)))}
    result = whatif(**arguments, trust=listed(settings["trust"]), out=output(settings))
    if isinstance(result, WhatIf):
        headline, tables, notes = whatif_text.headline(result), whatif_text.tables(result), result.notes
        files = f"the table is {answers.TABLES['table']}, the plot {PLOT}"
    else:
        headline, tables = (
            whatif_comparison.headline(result.answers, result.table),
            whatif_comparison.tables(result.table),
        )
        notes, files = (), f"the table is {COMPARISON}"
    terminal.paragraphs("", *headline)
    for title, cells in tables.items():
        terminal.show_table(title, ["", *cells], cells.itertuples())
    terminal.paragraphs(*notes, "", dim=True)
    terminal.say(f"Saved in {result.path}; {files}" + f", and the report {PAGE}" * settings["report"])
