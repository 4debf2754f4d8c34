"""A discovery's report."""

from __future__ import annotations

from functools import partial

from cfbench.discovery.findings import DiscoveryTables
from cfbench.report import discovery_figures as draw
from cfbench.report.discovery_summary import edge_cells, headline
from cfbench.report.exports import ReportTable
from cfbench.report.page import Picture, Report, Section
from cfbench.runs.folder import Folder


def discovery_report(findings: DiscoveryTables) -> Report:
    edges, names = findings.edges, findings.dataset.panel.ids
    table = ReportTable(
        "edges",
        "Edges",
        "Presence is the probability that the two are linked, and direction that the link points "
        "this way. A coefficient that drifts shows the range of its path.",
        edge_cells(edges),
        labels=2,
        numbers=edges,
    )
    graph = Picture(
        "graph",
        "Causes stand left of their same-period effects. A line without a head has no known direction.",
        partial(draw.graph, names, edges),
    )
    paths = Picture(
        "paths",
        f"Posterior means with 95% bands, of up to {draw.MOST_PANELS} edges: the drifting ones first.",
        partial(draw.paths, findings.paths, edges),
    )
    volatility = Picture(
        "volatility",
        f"The standard deviation of each variable's noise, for up to {draw.MOST_PANELS} that change most.",
        partial(draw.volatility, findings.volatility),
    )
    responses = Picture(
        "responses",
        "The response to a shock of one unit, were the coefficients to stay as they stood at each date.",
        partial(draw.responses, findings.responses, edges),
    )
    sections = [
        Section("The graph", blocks=[graph, table] if len(edges) else [graph]),
        Section("Coefficients", blocks=[paths] if len(edges) else []),
        Section("Noise", blocks=[volatility]),
        Section("Impulse responses", blocks=[responses] if len(findings.responses) else []),
        Section("Notes", points=findings.notes),
    ]
    return Report(
        f"Causal graph of {findings.dataset.name}",
        "Time-varying state-space model",
        [headline(findings), *findings.warnings],
        sections,
    )


def write_report(folder: Folder, findings: DiscoveryTables) -> None:
    for name, content in discovery_report(findings).files(["png"]):
        folder.write(name, content)
