"""A discovery in a table and a sentence."""

from __future__ import annotations

import pandas as pd

from cfbench.discovery.findings import DiscoveryTables
from cfbench.report.summary import counted, number


def edge_cells(edges: pd.DataFrame) -> pd.DataFrame:
    """The edges as text. A coefficient that drifts shows its range."""
    rows = [
        (
            f"{edge.cause} → {edge.effect}",
            str(edge.lag),
            _percent(edge.presence),
            "" if edge.lag else _percent(edge.direction),
            f"{number(edge.least)} to {number(edge.most)}" if edge.drifts else number(edge.mean),
        )
        for edge in edges.itertuples()
    ]
    return pd.DataFrame(rows, columns=["edge", "lag", "presence", "direction", "coefficient"])


def headline(findings: DiscoveryTables) -> str:
    panel, edges = findings.dataset.panel, findings.edges
    between = edges[edges["cause"] != edges["effect"]]
    size = f"{panel.series} variables over {counted(panel.length, 'step')}"
    if between.empty:
        return f"No edge was found between the {size}."
    same, drifting = int((between["lag"] == 0).sum()), int(between["drifts"].sum())
    return f"{counted(len(between), 'edge')} between {size}: {same} in the same period, {drifting} drifting."


def _percent(probability: float) -> str:
    return ">99%" if probability > 0.99 else f"{probability:.0%}"
