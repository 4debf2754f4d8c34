"""`cfbench whatif`: a saved run's forecasts with a scenario's values set, beside the plain ones."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

from cfbench.api.whatif import PLOT, answered, question_for
from cfbench.auditing.whatif import WhatIfSettings
from cfbench.cli import terminal
from cfbench.report import whatif_text
from cfbench.runs import answers
from cfbench.runs.folder import claim, fresh_path
from cfbench.runs.saved import SavedRun


def run(settings: dict[str, Any]) -> None:
    asking = WhatIfSettings(**{field.name: settings[field.name] for field in fields(WhatIfSettings)})
    trust = settings["trust"] if isinstance(settings["trust"], list) else [settings["trust"]]
    fitted = SavedRun.open(settings["run"], trust, settings["accelerator"])
    question = question_for(fitted, settings["scenario"], settings["future"], asking)
    with claim(
        settings["out"] or fresh_path(answers.KIND, fitted.dataset.name), answers.KIND, settings
    ) as folder:
        result = answered(fitted, question, settings)
        result.write(folder)
    terminal.paragraphs("", *whatif_text.headline(result))
    for title, cells in whatif_text.tables(result).items():
        terminal.show_table(title, ["", *cells], cells.itertuples())
    terminal.paragraphs(*result.notes, "", dim=True)
    terminal.say(f"Saved in {folder.path}; the table is {answers.TABLES['table']}, and the plot {PLOT}")
