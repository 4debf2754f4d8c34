"""`cfbench discover`: a causal graph and its coefficient paths."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

from cfbench import progress, specs
from cfbench.cli import terminal
from cfbench.data.panel import Panel
from cfbench.data.readers import read_panel
from cfbench.data.readers.file import FileSource
from cfbench.models.ssm.discovery import find
from cfbench.models.ssm.request import Request
from cfbench.report.discovery_summary import edge_cells, headline
from cfbench.runs import discovery
from cfbench.runs.folder import PAGE, claim, fresh_path
from cfbench.runs.saved import fingerprint


def run(settings: dict[str, Any]) -> None:
    given = {field.name: settings[field.name] for field in fields(Request) if field.name in settings}
    request = Request(**given, horizon=settings["dataset"]["horizon"])
    name, panel, notes = _load(specs.build(settings["dataset"]), request)
    data = request.prepare(panel)
    terminal.say(*notes, dim=True)
    config, out = discovery.config_of(settings), settings["out"] or fresh_path("discover", name)
    with claim(out, discovery.KIND, config, fingerprint(data.panel)) as folder:
        if folder.finished:
            terminal.say("This discovery is already finished.")
            findings = discovery.load_findings(folder)
        else:
            findings = find(name, data, request)
            discovery.save_findings(folder, findings)
        if len(findings.edges):
            cells = edge_cells(findings.edges)
            terminal.show_table(name, list(cells), cells.itertuples(index=False))
        terminal.say(headline(findings))
        terminal.say(*findings.notes, dim=True)
        if settings["report"] and not folder.has(PAGE):
            from cfbench.report.discovery_page import write_report  # matplotlib is slow to import

            with progress.task("Drawing", None):
                write_report(folder, findings)
    terminal.say(f"Saved in {folder.path}")


def _load(source: Any, request: Request) -> tuple[str, Panel, list[str]]:
    """All of the data: nothing is held out."""
    if isinstance(source, FileSource):
        layout = replace(source.layout, columns=request.columns or source.layout.columns)
        return source.name, *read_panel(source.path, layout)
    dataset = source.load(request.seed)
    return dataset.name, dataset.panel, list(dataset.notes)
