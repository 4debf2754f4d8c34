"""From prepared data to a graph, its paths and replicas that can answer what-if questions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd
import torch
from torch import Tensor

from cfbench import pool, progress
from cfbench.data.task import Dataset
from cfbench.discovery import tables
from cfbench.discovery.posterior import sample_paths
from cfbench.discovery.request import DiscoveryData, DiscoverySettings
from cfbench.discovery.saem import saem
from cfbench.models.interface import Replica
from cfbench.models.ssm.block import Block
from cfbench.models.ssm.families import FamilyFit
from cfbench.models.ssm.forecaster import SSM
from cfbench.models.ssm.replica import FittedSystem
from cfbench.models.ssm.search import Graph, search
from cfbench.models.ssm.settings import Edge, GraphSpace
from cfbench.models.ssm.table import INTERCEPT, LaggedTable, Scaling, Term
from cfbench.preprocessing.levers import Levers
from cfbench.randomness import stream


@dataclass(frozen=True, repr=False, eq=False)
class DiscoveryTables:
    """Coefficients, deviations and responses are in the data's units, after any transform."""

    edges: pd.DataFrame  # cause, effect, lag, presence, direction, drifts, mean, least, most
    candidates: pd.DataFrame  # cause, effect, lag, probability: also of edges that were left out
    paths: pd.DataFrame  # t, ds, cause, effect, lag, mean, low, high
    volatility: pd.DataFrame  # t, ds, variable, mean, low, high
    responses: pd.DataFrame  # t, ds, cause, effect, step, mean, low, high
    notes: Sequence[str]
    dataset: Dataset
    replicas: Sequence[Replica]

    replicas_differ_by = SSM.replicas_differ_by


def find(name: str, data: DiscoveryData, request: DiscoverySettings) -> DiscoveryTables:
    with pool.workers():
        graph, table = (
            find_graph(data.values, data.space, request),
            LaggedTable.whole(data.values, request.lags),
        )
        with progress.task("Sampling paths", None):
            paths, parameters = sample_paths(
                table, graph.fits, request.dynamics, request.seed, data.response_times
            )
    block = Block(torch.arange(data.panel.series), table.scaling, data.differenced, parameters)
    levers = Levers.learn(data.panel, data.transform)
    system = FittedSystem.of([block], data.transform, levers, levers.effects(data.panel, data.transform), ())
    posterior = tables.Posterior(data.panel.ids, data.dates, table.scaling.scale, graph, paths)
    edges = posterior.edges()
    return DiscoveryTables(
        edges,
        posterior.candidates(),
        posterior.coefficients(),
        posterior.volatility(),
        posterior.responses(data.response_times, request.horizon),
        [*data.notes, *_cautions(edges, table, data.panel.ids)],
        Dataset(name, data.panel, request.horizon, windows=0),
        system.replicas(request.replicas, request.seed),
    )


def find_graph(values: Tensor, space: GraphSpace, request: DiscoverySettings) -> Graph:
    """The estimator sees the variables in an order that their values fix, so names break no ties."""
    scaling = Scaling.of(values)
    sizes = ((values - scaling.loc) / scaling.scale).abs().nan_to_num(0.0)
    order = (torch.randn(len(values), generator=stream("order"), dtype=torch.float64) @ sizes).argsort()
    place = order.argsort().tolist()
    required, forbidden = (
        frozenset(_moved(edge, place) for edge in edges) for edges in (space.required, space.forbidden)
    )
    table, space = (
        LaggedTable.whole(values[:, order], space.lags),
        replace(space, required=required, forbidden=forbidden),
    )
    if request.estimator == "saem":
        (graph,) = saem([table], space, request.dynamics, request.iterations, request.seed)
    else:
        graph = search(table, space, request.dynamics, request.seed)
    labels = order.tolist()
    probability = {_moved(edge, labels): value for edge, value in graph.probability.items()}
    return Graph([_relabelled(graph.fits[at], labels) for at in place], probability)


def _moved(edge: Edge, labels: list[int]) -> Edge:
    return labels[edge[0]], labels[edge[1]], edge[2]


def _relabelled(fit: FamilyFit, labels: list[int]) -> FamilyFit:
    def label(term: Term) -> Term:
        return term if term == INTERCEPT else (labels[term[0]], term[1])

    shapes = {label(term): shape for term, shape in fit.end.shapes.items()}
    end = replace(fit.end, shapes=shapes, sizes={label(term): size for term, size in fit.end.sizes.items()})
    return replace(
        fit, family=fit.family.relabelled(label), end=end, support={}, drift_support={}, screen=None
    )


def _cautions(edges: pd.DataFrame, table: LaggedTable, names: Sequence[str]) -> list[str]:
    notes = []
    if unsure := int((edges["direction"] < 0.9).sum()):
        notes.append(
            f"The data leave the direction of {unsure} edge(s) in doubt. Responses and what-if answers take "
            "each edge as listed; if you know better, say so with required= or forbidden=."
        )
    if slow := [name for name, kept in zip(names, table.scaling.persistence, strict=True) if kept > 0.995]:
        notes.append(f"{len(slow)} variable(s) barely move from step to step; try transform=difference too.")
    return [*notes, "The graph assumes linear effects and no hidden common cause."]
