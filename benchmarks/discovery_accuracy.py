"""How well `discover` finds simulated graphs, and how the poster's estimator compares.

    python -m benchmarks.discovery_accuracy PART [systems]

five, twenty: F1 at 1,000 rows. short: F1 and calibration at 200 rows. ceiling: what knowing the true
parameters would allow. independent: the share of empty graphs. poster: the two estimators side by side.
No default was chosen on these seeds. Times are CPU seconds on one thread.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import torch
from scipy.signal import lfilter

from benchmarks.measure import show
from cfbench import pool
from cfbench.data.simulators.drifting_graph import DriftingSystem, RandomSystems
from cfbench.discovery.findings import find_graph
from cfbench.discovery.request import DiscoverySettings
from cfbench.discovery.saem import saem
from cfbench.inference import kalman
from cfbench.inference.drift import Drift
from cfbench.models.ssm.search import Graph, presence
from cfbench.models.ssm.settings import Edge, GraphSpace
from cfbench.models.ssm.table import LaggedTable
from cfbench.randomness import numpy_stream
from cfbench.studies.discovery import edges_of, f1_terms, pooled

DEFAULT = DiscoverySettings()


def fresh(
    count: int, variables: int = 5, steps: int = 1000, drifting: bool = True
) -> Iterator[DriftingSystem]:
    """Every other one has changing variances."""
    for index in range(count):
        ranges = RandomSystems(variables, steps, drifting=drifting, changing_variances=index % 2 == 1)
        yield ranges.draw("fresh", variables, steps, index)


def timed[Result](work: Callable[..., Result], *arguments: object) -> tuple[Result, float]:
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def graph_of(values: torch.Tensor, request: DiscoverySettings = DEFAULT) -> Graph:
    return find_graph(values, GraphSpace(values.shape[1], request.lags), request)


def same_period(graph: Graph) -> set[Edge]:
    return {edge for edge in edges_of(graph) if edge[2] == 0}


def scores(systems: list[DriftingSystem], graphs: list[Graph]) -> dict[str, object]:
    pairs = [(same_period(graph), set(system.paths())) for system, graph in zip(systems, graphs, strict=True)]
    f1, low, high = pooled(np.array([f1_terms(*pair) for pair in pairs]))
    hits, found, true = np.sum([(len(a & b), len(a), len(b)) for a, b in pairs], 0)
    return {
        "systems": len(systems),
        "F1": f1,
        "low": low,
        "high": high,
        "mean F1": np.mean([2 * len(a & b) / (len(a) + len(b)) if a | b else 1 for a, b in pairs]),
        "precision": hits / found,
        "recall": hits / true,
        "false lagged": sum(len(edges_of(graph) - same_period(graph)) for graph in graphs),
    }


def accuracy(count: int, variables: int, steps: int = 1000) -> tuple[list[DriftingSystem], list[Graph]]:
    systems = list(fresh(count, variables, steps))
    graphs, seconds = map(list, zip(*(timed(graph_of, system.values) for system in systems), strict=True))
    show(
        [
            scores(systems[:n], graphs[:n]) | {"seconds": np.mean(seconds[:n])}
            for n in sorted({min(20, count), count})
        ]
    )
    return systems, graphs


def short(count: int) -> None:
    stated = []
    for system, graph in zip(*accuracy(count, 5, 200), strict=True):
        true = system.paths()
        for cause, effect in torch.combinations(torch.arange(5)).tolist():
            ways = [(cause, effect, 0), (effect, cause, 0)]
            linked, is_linked = presence(ways[0], graph.probability), any(way in true for way in ways)
            stated.append(("presence", linked, is_linked))
            for way in set(ways) & edges_of(graph) if is_linked else ():
                stated.append(("direction", graph.probability[way] / linked, way in true))
    table = pd.DataFrame(stated, columns=["of", "stated", "true"])
    bins = pd.cut(table["stated"], [-1, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 2]).rename("bin")
    summary = table.groupby(["of", bins], observed=True).agg(
        cases=("true", "size"), stated=("stated", "mean"), true=("true", "mean")
    )
    show(summary.reset_index().to_dict("records"))


def ceiling(count: int) -> None:
    """Each true edge's log likelihood ratio, given every true parameter, variance and other edge."""
    rows = []
    for variables in (5, 20):
        ratios = torch.cat(
            [_likelihood_ratios(system) for system in fresh(count, variables) if system.paths()]
        )
        recall = float((ratios > 2).double().mean())
        rows.append(
            {"variables": variables, "edges": len(ratios), "above 2": recall, "F1": 2 * recall / (1 + recall)}
        )
    show(rows)


def _likelihood_ratios(system: DriftingSystem) -> torch.Tensor:
    slots, effects = (system.structure.cause >= 0).nonzero().T
    loadings, each = system.values[:, system.structure.cause[:, effects]], torch.arange(len(slots))
    columns = system.values[:, None, effects] * torch.tensor([[1.0], [0.0]])
    variance, noise = system.drift.variance[:, effects], system.log_variances.exp()[:, effects]

    def likelihood() -> torch.Tensor:
        drift = Drift(variance, system.drift.partial[..., effects])
        return kalman.regress(kalman.kalman_filter(columns, loadings, noise, drift)).log_likelihood

    with_edge = likelihood()
    # Without the edge, the noise takes over its variance.
    noise += variance[slots, each] * loadings[:, slots, each].square().mean(0)
    variance[slots, each] = 0
    return with_edge - likelihood()


def independent(count: int) -> None:
    kinds: dict[str, Callable[[np.random.Generator], np.ndarray]] = {
        "white noise": lambda random: random.standard_normal((1000, 5)),
        "Student t(3)": lambda random: random.standard_t(3, (1000, 5)),
        "AR(1), 0.8": lambda random: lfilter([1], [1, -0.8], random.standard_normal((1000, 5)), axis=0),
        "random walks": lambda random: random.standard_normal((1000, 5)).cumsum(0),
        "changing variances": lambda random: (
            RandomSystems(edge_probability=0, changing_variances=True)
            .draw(int(random.integers(2**32)))
            .values.numpy()
        ),
    }
    rows = []
    for kind, draw in kinds.items():
        graphs = [graph_of(torch.tensor(draw(numpy_stream("fresh", kind, index)))) for index in range(count)]
        empty = sum(all(cause == effect for cause, effect, _ in edges_of(graph)) for graph in graphs)
        rows.append({"series": kind, "sets": count, "empty": empty})
    show(rows)


def poster(count: int) -> None:
    """Both on the poster's model: no lags, Gaussian noise. The times are of the first system alone."""
    systems, default = list(fresh(count)), DiscoverySettings(lags=0, noise="gaussian")
    theirs = DiscoverySettings(lags=0, noise="gaussian", estimator="saem")
    graphs = [graph_of(system.values, default) for system in systems]
    rows = [
        {
            "estimator": "kalman",
            **scores(systems, graphs),
            "seconds": timed(graph_of, systems[0].values, default)[1],
        }
    ]
    tables = [LaggedTable(system.values, 0) for system in systems]
    graphs = saem(tables, GraphSpace(5, 0), theirs.dynamics, theirs.iterations)
    rows.append(
        {
            "estimator": "saem",
            **scores(systems, graphs),
            "seconds": timed(graph_of, systems[0].values, theirs)[1],
        }
    )
    show(rows)


PARTS: dict[str, tuple[Callable[[int], object], int]] = {
    "five": (lambda count: accuracy(count, 5), 120),
    "twenty": (lambda count: accuracy(count, 20), 20),
    "short": (short, 150),
    "ceiling": (ceiling, 120),
    "independent": (independent, 20),
    "poster": (poster, 20),
}

if __name__ == "__main__":
    part, usual = PARTS[sys.argv[1]]
    with pool.workers(1):
        part(int(sys.argv[2]) if len(sys.argv) > 2 else usual)
