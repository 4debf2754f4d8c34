"""Real series whose graph is known, from under CFBENCH_DATA, in a development half and a test half.

The rivers' test half is gauge 175 with all that drains into it without passing gauge 176: 19 of the 42.
NetSim's panels alternate between the halves. The one IT panel is in both.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from cfbench.randomness import numpy_stream


class Case(NamedTuple):
    source: str
    values: np.ndarray  # [time, variables], with NaN in gaps
    edges: np.ndarray  # [cause, effect] bool
    directed: bool = True  # otherwise `edges` holds each link both ways


def _read(name: str, **options: object) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["CFBENCH_DATA"], name), **options)


def _case(source: str, data: pd.DataFrame, graph: nx.Graph) -> Case:
    return Case(source, data.to_numpy(float), nx.to_numpy_array(graph, list(data)) > 0, graph.is_directed())


def rivers(half: str, parts: int, gauges: int | None = 5) -> list[Case]:
    """Distinct connected parts, each grown from a random gauge by random neighbours. None is all gauges."""
    data, graph = (
        _read("rivers/flood.csv", index_col=0),
        nx.DiGraph(_read("rivers/edges.csv", dtype=str).values.tolist()),
    )
    test = (nx.ancestors(graph, "175") | {"175"}) - nx.ancestors(graph, "176") - {"176"}
    names = sorted({"test": test, "development": set(graph) - test, "both": set(graph)}[half])
    if gauges is None:
        return [_case(f"rivers, {len(names)} gauges", data[names], graph)]
    linked, random, found = graph.subgraph(names).to_undirected(), numpy_stream("rivers", half, gauges), {}
    while len(found) < parts:
        part = {str(random.choice(names))}
        while len(part) < gauges and (border := sorted(nx.node_boundary(linked, part))):
            part.add(str(random.choice(border)))
        if len(part) == gauges:
            found[frozenset(part)] = _case(f"rivers, {gauges} gauges", data[sorted(part)], graph)
    return list(found.values())


def netsim(half: str) -> list[Case]:
    panels = list(_read("netsim/links.csv").groupby("sim"))[half == "test" :: 2]
    return [
        _case("NetSim", _read(f"netsim/sim{number}.csv"), nx.Graph(links[["one", "other"]].values.tolist()))
        for number, links in panels
    ]


def it_metrics() -> list[Case]:
    graph = nx.DiGraph(_read("storm/edges.csv").values.tolist())
    return [_case("IT metrics", _read("storm/metrics.csv", index_col=0), graph)]
