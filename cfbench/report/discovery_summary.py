"""A discovery in a table and a sentence."""

from __future__ import annotations

import pandas as pd

from cfbench.discovery.findings import DiscoveryTables
from cfbench.discovery.tables import is_directed
from cfbench.report.summary import counted, number


def edge_cells(edges: pd.DataFrame) -> pd.DataFrame:
    """The edges as text. A coefficient that drifts shows its range."""
    rows = [
        (
            f"{edge.cause} {'→' if edge.directed else '—'} {edge.effect}",
            str(edge.lag),
            _percent(edge.presence),
            "" if edge.cause == edge.effect else _percent(edge.direction),
            f"{number(edge.least)} to {number(edge.most)}" if edge.drifts else number(edge.mean),
        )
        for edge in edges.assign(directed=is_directed(edges)).itertuples()
    ]
    return pd.DataFrame(rows, columns=["edge", "lag", "presence", "direction", "coefficient"])


def headline(findings: DiscoveryTables) -> str:
    panel, edges = findings.dataset.panel, findings.edges
    between = edges[edges["cause"] != edges["effect"]]
    size = f"{panel.series} variables over {counted(panel.length, 'step')}"
    if between.empty:
        return f"No edge was found between the {size}."
    pairs = between.assign(undirected=~is_directed(between)).groupby(["cause", "effect"])
    kinds = pairs.agg({"presence": "max", "direction": "max", "undirected": "any", "drifts": "any"})
    counts = {
        "with a probability of 90% or more": (kinds["presence"] * kinds["direction"] >= 0.9).sum(),
        "of unknown direction": kinds["undirected"].sum(),
        "drifting": kinds["drifts"].sum(),
    }
    listed = [f"{count or 'none'} {kind}" for kind, count in counts.items() if count or "90%" in kind]
    return f"{counted(len(kinds), 'edge')} between {size}: {', '.join(listed)}."


def _percent(probability: float) -> str:
    return ">99%" if probability > 0.99 else f"{probability:.0%}"
