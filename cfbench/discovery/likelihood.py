"""The state-space model's own answer, for the variables whose noise it can describe."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

from torch import Tensor

from cfbench.discovery.adjustment import Adjusted
from cfbench.discovery.ordering import in_fixed_order
from cfbench.discovery.request import RESTART, DiscoverySettings
from cfbench.models.ssm import scoring
from cfbench.models.ssm.families import FamilyFit, WarmStart, as_fitted, fit_families
from cfbench.models.ssm.search import Effort, Graph, search
from cfbench.models.ssm.settings import Dynamics, Edge, GraphSpace
from cfbench.models.ssm.table import Family, LaggedTable

_PROBE, _PROBE_LAGS = Dynamics(restart=RESTART), 2
_STALLED = 10.0  # log likelihood that a fit still promises, and cannot reach


class Searched(NamedTuple):
    graph: Graph
    fitting: Tensor  # [variables] bool: whose noise the model describes; only their causes were weighed


def search_where_it_fits(data: Adjusted, space: GraphSpace, request: DiscoverySettings) -> Searched:
    """Parent sets differ by a few nats. Where fits stall far short of that, their ranking would be noise."""
    table = data.table(_PROBE_LAGS)
    fits, fitting = _own_past(table)
    stalled = (~fitting).nonzero()[:, 0].tolist()
    probability: dict[Edge, float] = {}
    if fitting.any():
        closed = set(product(range(space.variables), stalled, range(space.lags + 1)))
        found, probability = _searched(data, replace(space, forbidden=space.forbidden | closed), request)
        fits = [found[effect] if fitting[effect] else fit for effect, fit in enumerate(fits)]
    for effect in stalled:
        fit = fits[effect]
        probability |= {
            (effect, effect, lag): _bic_probability(fit.support[effect, lag], table.rows)
            for _, lag in fit.family.causes
            if space.allows(effect, (effect, lag))
        }
        if request.dynamics != _PROBE:
            fits[effect] = replace(fit, end=WarmStart(level=fit.end.level))
    return Searched(Graph(fits, probability | dict.fromkeys(space.required, 1.0)), fitting)


def _bic_probability(gain: float, rows: int) -> float:
    """Of a term that adds `gain` to the log likelihood, at even prior odds (Schwarz 1978)."""
    return 1 / (1 + math.sqrt(rows) * math.exp(-gain))


def _own_past(table: LaggedTable) -> tuple[list[FamilyFit], Tensor]:
    """Each variable's fit to its last values, and whether it converges: not if most changes are 0."""
    lags = range(1, _PROBE_LAGS + 1)
    starts = {
        Family(effect).having(*((effect, lag) for lag in lags), drifting=False): WarmStart(
            level=table.own_past_level(effect)
        )
        for effect in range(table.variables)
    }
    for _ in range(2):
        fits = fit_families(table, starts, _PROBE)
        starts = {fit.family: fit.end for fit in fits}
    scores, _ = scoring.evaluate(*as_fitted(table, fits, _PROBE), _PROBE)
    return fits, scores.gain < _STALLED


def _searched(data: Adjusted, space: GraphSpace, request: DiscoverySettings) -> Graph:
    # A round adds about one parent to each variable, and more variables allow more parents.
    effort = Effort(rounds=max(3, 2 + space.variables // 3), passes=4)
    estimator = partial(search, dynamics=request.dynamics, seed=request.seed, effort=effort)
    return in_fixed_order(estimator, data.values, data.scaling, space)
