"""An estimator sees the variables in an order that their values fix, so that names break no ties."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from cfbench.models.ssm.families import FamilyFit
from cfbench.models.ssm.search import Graph
from cfbench.models.ssm.settings import Edge, GraphSpace
from cfbench.models.ssm.table import INTERCEPT, LaggedTable, Scaling, Term
from cfbench.randomness import stream


def in_fixed_order(
    estimator: Callable[[LaggedTable, GraphSpace], Graph], values: Tensor, scaling: Scaling, space: GraphSpace
) -> Graph:
    """`values` is [time, variables]. The graph comes back in the caller's numbering."""
    sizes = ((values - scaling.loc) / scaling.scale).abs().nan_to_num(0.0)
    order = (torch.randn(len(values), generator=stream("order"), dtype=torch.float64) @ sizes).argsort()
    place, labels = order.argsort().tolist(), order.tolist()
    required, forbidden = (
        frozenset(_moved(edge, place) for edge in edges) for edges in (space.required, space.forbidden)
    )
    table = LaggedTable.whole(values[:, order], space.lags, Scaling(*(part[order] for part in scaling)))
    graph = estimator(table, replace(space, required=required, forbidden=forbidden))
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
