"""`cfbench discover`: a causal graph and its coefficient paths."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

from cfbench import specs
from cfbench.api.discover import Discovery, discover
from cfbench.cli import terminal
from cfbench.cli.arguments import output
from cfbench.discovery.request import DiscoverySettings
from cfbench.report.discovery_summary import edge_cells, headline


def run(settings: dict[str, Any]) -> None:
    given = {
        field.name: settings[field.name] for field in fields(DiscoverySettings) if field.name in settings
    }
    data, horizon = specs.build(settings["dataset"]), settings["dataset"]["horizon"]
    result = discover(data, **given, horizon=horizon, out=output(settings, _show))
    terminal.say(f"Saved in {result.path}")


def _show(found: Discovery) -> None:
    terminal.paragraphs(headline(found), *found.warnings)
    if len(found.edges):
        cells = edge_cells(found.edges)
        terminal.show_table(found.dataset.name, list(cells), cells.itertuples(index=False))
    terminal.paragraphs(*found.notes, dim=True)
