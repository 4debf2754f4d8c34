"""From the evidence on a pair to probabilities that hold when the model is wrong.

A pair is in one of four states: no edge, an edge one way, one the other way, or feedback. Their log odds are
linear in the evidence (multinomial Platt scaling). `benchmarks.discovery_calibration` fits the weights.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.models.ssm.search import Graph
from cfbench.models.ssm.settings import GraphSpace

# Each feature's weight where the search weighed the effect's causes, and where it did not.
ONE_WAY = {
    "intercept": (-1.44, -2.58),
    "variables": (-0.3, -0.5),
    "lead": (-0.16, 2.24),
    "lead share": (1.31, 3.64),
    "lagged t": (0.01, -0.18),
    "reverse t": (-0.4, -0.45),
    "two-way": (-1.76, -1.03),
    "partial correlation": (0.44, 0.96),
    "edge odds": (0.24, 0.0),
    "reverse odds": (-0.12, 0.0),
    "lagged odds": (-0.13, 0.0),
    "link odds": (0.43, 0.0),
    "same period": (-1.2, 0.0),
    "drifts": (1.29, 0.0),
}
# Feedback is judged by the weaker of its two edges.
FEEDBACK = {"intercept": (-2.54, -6.47), "lagged t": (1.02, 2.38), "lagged odds": (0.52, 0.0)}

_SUREST = 1e-4  # the search's probabilities count up to this far from 0 and 1


class PairProbabilities(NamedTuple):
    """Both [cause, effect]."""

    edge: Tensor  # that the cause drives the effect, at any lag
    link: Tensor  # that either drives the other

    @classmethod
    def of_search(cls, by_lag: Tensor) -> PairProbabilities:
        """As the model itself states them, from `probabilities_by_lag`."""
        same, lagged = by_lag[..., 0], by_lag[..., 1:].sum(2).clamp(max=1)
        apart = (1 - same - same.T).clamp(min=0) * (1 - lagged) * (1 - lagged.T)
        return cls(1 - (1 - same) * (1 - lagged), 1 - apart)


def probabilities_by_lag(graph: Graph, space: GraphSpace) -> Tensor:
    """[cause, effect, lag]"""
    by_lag = torch.zeros(space.variables, space.variables, space.lags + 1, dtype=torch.float64)
    for edge, probability in graph.probability.items():
        by_lag[edge] = probability
    return by_lag


def search_features(graph: Graph, fitting: Tensor, space: GraphSpace) -> dict[str, Tensor]:
    """Each [cause, effect]. Log odds are compressed: far from 0 they mostly measure the number of rows."""

    def odds(probability: Tensor) -> Tensor:
        return 3 * (probability.logit(_SUREST) / 3).asinh()

    by_lag = probabilities_by_lag(graph, space)
    edge, link = PairProbabilities.of_search(by_lag)
    drifts = torch.zeros_like(edge)
    for fit in graph.fits:
        drifts[[cause for cause, _ in fit.family.drifting if cause >= 0], fit.family.effect] = 1
    return {
        "edge odds": odds(edge),
        "reverse odds": (odds(edge) * fitting).T,
        "lagged odds": odds(by_lag[..., 1:].sum(2)),
        "link odds": odds(link),
        "same period": by_lag[..., 0] * (1 - drifts),
        "drifts": drifts * edge,
    }


def state_logits(
    features: Mapping[str, Tensor], one_way: Mapping[str, Tensor], feedback: Mapping[str, Tensor]
) -> Tensor:
    """[state, cause, effect]: no edge, this one alone, the reverse alone, and both."""
    forward = sum(weight * features[name] for name, weight in one_way.items())
    both = sum(weight * features[name].minimum(features[name].mT) for name, weight in feedback.items())
    assert isinstance(forward, Tensor) and isinstance(both, Tensor)
    return torch.stack([torch.zeros_like(forward), forward, forward.mT, both])


def calibrated(features: Mapping[str, Tensor], fitting: Tensor, space: GraphSpace) -> PairProbabilities:
    """`fitting` is as in `Searched`. States that the user ruled out get no probability."""
    one_way, feedback = (
        {name: torch.where(searched, *weights) for name, weights in table.items()}
        for table, searched in ((ONE_WAY, fitting), (FEEDBACK, fitting[:, None] & fitting))
    )
    states = state_logits(features, one_way, feedback).where(_possible_states(space), -torch.inf).softmax(0)
    return PairProbabilities(states[1] + states[3], states[1:].sum(0))


def _possible_states(space: GraphSpace) -> Tensor:
    """[state, cause, effect] bool"""
    count, lags = space.variables, space.lags + 1
    edges = product(range(count), range(count), range(lags))
    allowed = torch.tensor([space.allows(effect, (cause, lag)) for cause, effect, lag in edges])
    allowed, needed = allowed.view(count, count, lags), torch.zeros(count, count, dtype=torch.bool)
    for cause, effect, _ in space.required:
        needed[cause, effect] = True
    able, later = allowed.any(2), allowed[..., 1:].any(2)
    return torch.stack(
        [~needed & ~needed.T, able & ~needed.T, able.T & ~needed, able & able.T & (later | later.T)]
    )
