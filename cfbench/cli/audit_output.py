"""What `train` and `evaluate` share: the protocol from the settings, and showing the results."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from cfbench import specs
from cfbench.auditing.engine import Protocol
from cfbench.auditing.results import Results
from cfbench.cli import terminal
from cfbench.report.summary import summary
from cfbench.runs.folder import Folder


def protocol_of(settings: dict[str, Any], trusted: Collection[Any] | None = None) -> Protocol:
    interventions, metrics = (
        specs.build(settings.get(group, {}), trusted) for group in ("intervention", "metric")
    )
    return Protocol(interventions, metrics, settings["samples"], settings["seed"])


def show(results: Results, folder: Folder, already_said: Collection[str] = ()) -> None:
    if len(results.table):
        table, first = summary(results.table), results.table.iloc[0]
        terminal.show_table(f"{first['model']} on {first['dataset']}", ["", *table], table.itertuples())
    terminal.say(*(note for note in results.notes if note not in already_said), dim=True)
    terminal.say(f"Saved in {folder.path}")
