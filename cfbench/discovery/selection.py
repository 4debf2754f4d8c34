"""The graph: the pairs that are more likely linked than not, each at its likeliest lags."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import networkx as nx
import torch
from torch import Tensor

from cfbench.discovery.adjustment import Adjusted
from cfbench.discovery.calibration import PairProbabilities, calibrated, probabilities_by_lag, search_features
from cfbench.discovery.evidence import PairEvidence
from cfbench.discovery.likelihood import Searched, search_where_it_fits
from cfbench.discovery.ordering import in_fixed_order
from cfbench.discovery.request import DiscoverySettings, usual_space
from cfbench.discovery.saem import saem
from cfbench.models.ssm.families import FamilyFit, fit_families
from cfbench.models.ssm.search import Graph
from cfbench.models.ssm.settings import Edge, GraphSpace
from cfbench.models.ssm.table import Family, LaggedTable


class FoundGraph(NamedTuple):
    fits: list[FamilyFit]  # of each variable's equation
    pairs: PairProbabilities
    lag_scores: Tensor  # [cause, effect, lag], higher for the likelier; −inf where forbidden
    own_lags: Tensor  # [variables, lag] the probability of each one's own lags
    fitting: Tensor  # [variables] bool: whose noise the model describes


def gather_evidence(
    data: Adjusted, space: GraphSpace, request: DiscoverySettings
) -> tuple[Searched, PairEvidence]:
    searched = search_where_it_fits(data, space, request)
    evidence = PairEvidence.of(data.table(max(space.lags, usual_space(*data.values.shape).lags)))
    return searched, evidence._replace(
        features=evidence.features | search_features(searched.graph, searched.fitting, space)
    )


def find_graph(data: Adjusted, space: GraphSpace, request: DiscoverySettings) -> FoundGraph:
    if request.estimator == "saem":
        return _by_saem(data, space, request)
    searched, evidence = gather_evidence(data, space, request)
    pairs = calibrated(evidence.features, searched.fitting, space)
    by_lag = probabilities_by_lag(searched.graph, space)
    # The search's probabilities decide between lags, and the t statistics where it gives none.
    lag_scores = by_lag + 1e-6 * evidence.by_lag[..., : space.lags + 1].asinh()
    for cause, effect, lag in space.forbidden:
        lag_scores[cause, effect, lag : lag + 1] = -torch.inf
    families = _families(searched, pairs, lag_scores, space)

    fits = searched.graph.fits
    changed = {
        family: fit.end
        for family, fit, fitting in zip(families, fits, searched.fitting, strict=True)
        if family != fit.family or not fitting
    }
    refits = {fit.family: fit for fit in fit_families(data.table(space.lags), changed, request.dynamics)}
    fits = [refits.get(family, fit) for family, fit in zip(families, fits, strict=True)]
    return FoundGraph(fits, pairs, lag_scores, by_lag.diagonal().T, searched.fitting)


def _by_saem(data: Adjusted, space: GraphSpace, request: DiscoverySettings) -> FoundGraph:
    """With its own probabilities and its own graph, as Huang et al. (2019) define them."""

    def estimator(table: LaggedTable, space: GraphSpace) -> Graph:
        return saem([table], space, request.dynamics, request.iterations, request.seed)[0]

    graph = in_fixed_order(estimator, data.values, data.scaling, space)
    by_lag = probabilities_by_lag(graph, space)
    pairs = PairProbabilities.of_search(by_lag)
    return FoundGraph(graph.fits, pairs, by_lag, by_lag.diagonal().T, torch.ones(space.variables).bool())


def _families(
    searched: Searched, pairs: PairProbabilities, lag_scores: Tensor, space: GraphSpace
) -> list[Family]:
    """The likeliest edges first. A same-period edge that would close a cycle takes its next lag."""
    found = [fit.family for fit in searched.graph.fits]
    families = [_given(family, searched.graph.probability, space) for family in found]
    order = nx.empty_graph(space.variables, nx.DiGraph)
    order.add_edges_from((parent, family.effect) for family in families for parent in family.parents)
    for cause, effect in _likely_edges(pairs):
        scores, cyclic = lag_scores[cause, effect], nx.has_path(order, effect, cause)
        ranked = [lag for lag in scores.argsort(descending=True).tolist() if scores[lag] > -torch.inf]
        open_lags = [lag for lag in ranked if lag or not cyclic]
        lags = [lag for lag in open_lags if (cause, lag) in found[effect].terms]
        if not lags and all(variable != cause for variable, _ in families[effect].causes):
            lags = open_lags[:1]
        for lag in lags:
            drifts = (cause, lag) in found[effect].drifting or (
                not lag and (effect, 0) in found[cause].drifting
            )
            families[effect] = families[effect].having((cause, lag), drifting=drifts)
            order.add_edges_from([] if lag else [(cause, effect)])
    return families


def _given(family: Family, probability: dict[Edge, float], space: GraphSpace) -> Family:
    """The required terms, and the variable's likely own lags."""
    effect, needed = family.effect, space.needs(family.effect)
    own = [(effect, lag) for _, lag in family.causes if probability.get((effect, effect, lag), 0) > 0.5]
    family = family.without(*(term for term in family.causes if term not in (*own, *needed)))
    return family.having(*(term for term in needed if term not in family.terms), drifting=False)


def _likely_edges(pairs: PairProbabilities) -> Iterator[tuple[int, int]]:
    """Of each likely link, the likelier direction; and both where feedback is likelier than not."""
    edge = pairs.edge
    ahead = (edge > edge.T) | ((edge == edge.T) & torch.ones_like(edge).triu().bool())
    feedback = edge + edge.T - pairs.link > 0.5 * pairs.link
    chosen = ((pairs.link > 0.5) & (ahead | feedback)).fill_diagonal_(False).nonzero()
    return ((cause, effect) for cause, effect in chosen[edge[*chosen.T].argsort(descending=True)].tolist())
