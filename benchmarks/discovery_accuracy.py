"""How well `discover` finds simulated graphs, and how the estimator of Huang et al. (2019) compares.

    python -m benchmarks.discovery_accuracy PART [systems]

five, twenty: F1 at 1,000 rows. short: F1 and calibration at 200 rows. ceiling: what knowing the true
parameters would allow. independent: the share of empty graphs. spoiled: one flaw of real data at a time.
saem: the two estimators side by side. Nothing was fitted to these seeds. Times are CPU seconds on one thread.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import torch
from scipy.signal import lfilter

from benchmarks.known_graphs import Case
from benchmarks.measure import show
from cfbench import pool
from cfbench.data.simulators.drifting_graph import DriftingSystem, RandomSystems
from cfbench.data.simulators.spoiled import FLAWS, SpoiledSystems
from cfbench.discovery.adjustment import Adjusted
from cfbench.discovery.request import DiscoverySettings, usual_space
from cfbench.discovery.saem import saem
from cfbench.discovery.selection import FoundGraph, find_graph
from cfbench.inference import kalman
from cfbench.inference.drift import Drift
from cfbench.models.ssm.search import Graph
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


def case_of(system: DriftingSystem) -> Case:
    edges = np.zeros((system.values.shape[1],) * 2, dtype=bool)
    for cause, effect, _ in system.paths():
        edges[cause, effect] = True
    return Case("clean", system.values.numpy(), edges)


def timed[Result](work: Callable[..., Result], *arguments: object) -> tuple[Result, float]:
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def graph_of(values: torch.Tensor, request: DiscoverySettings = DEFAULT) -> FoundGraph:
    steps, count = values.shape
    data = Adjusted.of(values, torch.zeros(count, dtype=torch.bool), torch.arange(steps))
    space = usual_space(steps, count) if request.lags is None else GraphSpace(count, request.lags)
    return find_graph(data, space, request)


def sure(edges: list[np.ndarray], graphs: list[FoundGraph]) -> dict[str, float]:
    """Of the edges given 90% or more."""
    true = np.concatenate([one[~np.eye(len(one), dtype=bool)] for one in edges])
    stated = (
        np.concatenate([graph.pairs.edge[~np.eye(len(graph.fits), dtype=bool)] for graph in graphs]) >= 0.9
    )
    return {"at 90%": stated.sum(), "of them true": true[stated].mean(), "of the true": stated[true].mean()}


def same_period(graph: Graph | FoundGraph) -> set[Edge]:
    return {edge for edge in edges_of(graph) if edge[2] == 0}


def scores(systems: list[DriftingSystem], graphs: list[Graph | FoundGraph]) -> dict[str, object]:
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


def accuracy(count: int, variables: int, steps: int = 1000) -> tuple[list[DriftingSystem], list[FoundGraph]]:
    systems = list(fresh(count, variables, steps))
    graphs, seconds = map(list, zip(*(timed(graph_of, system.values) for system in systems), strict=True))
    show(
        [
            scores(systems[:n], graphs[:n])
            | sure([case_of(one).edges for one in systems[:n]], graphs[:n])
            | {"seconds": np.mean(seconds[:n])}
            for n in sorted({min(20, count), count})
        ]
    )
    return systems, graphs


def short(count: int) -> None:
    stated = []
    for system, graph in zip(*accuracy(count, 5, 200), strict=True):
        true = case_of(system).edges
        for cause, effect in torch.combinations(torch.arange(5)).tolist():
            linked, is_linked = (
                float(graph.pairs.link[cause, effect]),
                true[cause, effect] | true[effect, cause],
            )
            stated.append(("presence", linked, is_linked))
            way = max((cause, effect), (effect, cause), key=graph.pairs.edge.__getitem__)
            if is_linked and linked > 0.5:
                stated.append(("direction", float(graph.pairs.edge[way]) / linked, true[way]))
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
        "a shared season": partial(_unlinked, "season"),
        "a shared trend": partial(_unlinked, "trend"),
        "rounded random walks": lambda random: (random.standard_normal((1000, 5)).cumsum(0) / 3).round(),
        "rare counts": lambda random: random.poisson(0.2, (1000, 5)).astype(float),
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


def _unlinked(flaw: str, random: np.random.Generator) -> np.ndarray:
    return SpoiledSystems([flaw], edge_probability=0).draw(int(random.integers(2**32))).values.numpy()


def spoiled(count: int) -> None:
    """Edges at any lag. A third of the systems drift, and a third have feedback."""
    rows = []
    for flaw in ("none", *FLAWS):
        ranges = [
            SpoiledSystems({flaw} - {"none"}, drifting=index % 3 == 2, feedback=0.3 * (index % 3 == 1))
            for index in range(count)
        ]
        systems = [one.draw("fresh", flaw, index) for index, one in enumerate(ranges)]
        graphs = [graph_of(system.values) for system in systems]
        terms = [
            f1_terms(
                {edge[:2] for edge in edges_of(graph) if edge[0] != edge[1]},
                set(map(tuple, system.edges.nonzero().tolist())),
            )
            for system, graph in zip(systems, graphs, strict=True)
        ]
        stated = sure([one.edges.numpy() for one in systems], graphs)
        rows.append({"flaw": flaw, "F1": pooled(np.array(terms))[0], **stated})
    show(rows)


def both_estimators(count: int) -> None:
    """On the model of Huang et al.: no lags, Gaussian noise. The times are of the first system alone."""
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
    "spoiled": (spoiled, 18),
    "saem": (both_estimators, 20),
}

if __name__ == "__main__":
    part, usual = PARTS[sys.argv[1]]
    with pool.workers(1):
        part(int(sys.argv[2]) if len(sys.argv) > 2 else usual)
