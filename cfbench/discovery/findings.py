"""From prepared data to a graph, its paths and replicas that can answer what-if questions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
import torch

from cfbench import pool, progress
from cfbench.data.task import Dataset
from cfbench.discovery import tables
from cfbench.discovery.adjustment import Adjusted
from cfbench.discovery.misfit import misfit
from cfbench.discovery.posterior import sample_paths
from cfbench.discovery.request import DiscoveryData, DiscoverySettings
from cfbench.discovery.selection import find_graph
from cfbench.models.interface import Replica
from cfbench.models.ssm.block import Block
from cfbench.models.ssm.forecaster import SSM
from cfbench.models.ssm.replica import FittedSystem
from cfbench.preprocessing.levers import Levers


@dataclass(frozen=True, repr=False, eq=False)
class DiscoveryTables:
    """Coefficients, deviations and responses are in the data's units, after any transform."""

    edges: pd.DataFrame  # cause, effect, lag, presence, direction, drifts, mean, least, most, directed
    candidates: pd.DataFrame  # cause, effect, lag, probability, presence: of every ordered pair
    paths: pd.DataFrame  # t, ds, cause, effect, lag, mean, low, high
    volatility: pd.DataFrame  # t, ds, variable, mean, low, high
    responses: pd.DataFrame  # t, ds, cause, effect, step, mean, low, high
    warnings: Sequence[str]  # where the model fits badly
    notes: Sequence[str]
    dataset: Dataset
    replicas: Sequence[Replica]

    replicas_differ_by = SSM.replicas_differ_by


def find(name: str, data: DiscoveryData, request: DiscoverySettings) -> DiscoveryTables:
    names = data.panel.ids
    with pool.workers():
        adjusted = Adjusted.of(data.levels, data.differenced, data.panel.ticks()[0])
        graph, table = find_graph(adjusted, data.space, request), adjusted.table(data.space.lags)
        with progress.task("Sampling paths", None):
            paths, parameters = sample_paths(
                table, graph.fits, request.dynamics, request.seed, data.response_times
            )
        warnings = misfit(table, graph, request.dynamics, names)
    block = Block(torch.arange(data.panel.series), table.scaling, data.differenced, parameters)
    levers = Levers.learn(data.panel, data.transform)
    effects = levers.effects(data.panel, data.transform)
    system = FittedSystem.of(
        [block], data.transform, levers, effects, (), deterministic=adjusted.deterministic
    )
    posterior = tables.Posterior(names, data.dates, table.scaling.scale, graph, paths)
    edges = posterior.edges()
    return DiscoveryTables(
        edges,
        posterior.candidates(),
        posterior.coefficients(),
        posterior.volatility(),
        posterior.responses(data.response_times, request.horizon),
        warnings,
        [*data.notes, *adjusted.notes(names), *_cautions(edges)],
        Dataset(name, data.panel, request.horizon, windows=0),
        system.replicas(request.replicas, request.seed),
    )


def _cautions(edges: pd.DataFrame) -> list[str]:
    notes = []
    if not edges["directed"].all():
        notes.append(
            "The data do not tell which way an edge marked — points. Responses and what-if answers take it "
            "from left to right; if you know better, say so with required= or forbidden=."
        )
    if (edges["cause"] != edges["effect"]).any():
        notes.append("The graph assumes linear effects and no hidden common cause.")
    return notes
