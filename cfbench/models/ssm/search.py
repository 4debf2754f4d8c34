"""The default estimator: score families with the Kalman filter, and combine them into an acyclic graph.

Each round finds the best causal order among the families scored so far, then scores, in one batch, the
neighbours of those that carry weight. It ends when there are no new neighbours.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch

from cfbench import progress
from cfbench.models.ssm.edge_prior import EdgePrior
from cfbench.models.ssm.families import PASSES, FamilyFit, WarmStart, fit_families
from cfbench.models.ssm.orders import Orders
from cfbench.models.ssm.proposals import MAX_TERMS, Neighbours
from cfbench.models.ssm.screening import Candidates
from cfbench.models.ssm.settings import Dynamics, Edge, GraphSpace
from cfbench.models.ssm.table import Family, LaggedTable
from cfbench.randomness import numpy_stream

ALL_PARENT_SETS_UP_TO = 6  # variables
_SLOW = 0.9  # the autocorrelation from which a variable's changes are tried as a cause
_WEIGHTY = 0.1  # the probability from which a family's neighbours are scored
_REFITS = 4
_HEATS = (10, 40)
_PATIENCE = 2  # rounds without progress
_PROGRESS = 0.2  # in log posterior, for each variable


class Effort(NamedTuple):
    """A wrong model never stops gaining from further terms, so a search needs a limit."""

    rounds: int = 40
    passes: int = PASSES  # of the optimiser at a time; a family that carries weight gets more


FULL_EFFORT = Effort()


class Graph(NamedTuple):
    fits: list[FamilyFit]  # of each variable's equation in the best graph
    probability: dict[Edge, float]  # of every edge that has any


class _ScoreCache:
    """Every family scored so far, and the prior that weighs them."""

    def __init__(self, table: LaggedTable, space: GraphSpace, dynamics: Dynamics) -> None:
        self.table, self.space, self.dynamics = table, space, dynamics
        may_drift = np.array([not space.drift_reach < lag <= space.lags for _, lag in space.terms])
        self.candidates = Candidates(table.pick(torch.tensor(space.terms)), may_drift)
        self.steady = {term for term, may in zip(space.terms, may_drift, strict=True) if not may}
        self.fits: dict[Family, FamilyFit] = {}
        self.attempts: Counter[Family] = Counter()
        self.waiting: dict[Family, WarmStart] = {}
        self.prior = EdgePrior([], space)

    def propose(self, source: Neighbours, families: Iterable[Family]) -> None:
        for proposed in families:
            family = proposed.having(*self.steady.intersection(proposed.drifting), drifting=False)
            known = self.fits.get(family)
            if known is None and len(family.terms) <= max(MAX_TERMS, len(source.family.terms)):
                self.waiting.setdefault(family, source.start(family))
            elif known and not known.settled and self.attempts[family] < _REFITS:
                self.waiting[family] = known.end

    def score_waiting(self, passes: int = PASSES) -> None:
        self.attempts.update(self.waiting.keys())
        for fit in fit_families(self.table, self.waiting, self.dynamics, self.candidates, passes):
            if fit.family not in self.fits or fit.score >= self.fits[fit.family].score - 1:
                self.fits[fit.family] = fit
        self.waiting = {}

    def ranked(self) -> tuple[list[FamilyFit], Orders]:
        """The families within 8 nats of the best one whose parents are a subset of theirs."""
        kept: list[tuple[FamilyFit, float]] = []
        leaders: dict[int, list[tuple[set[int], float]]] = {}
        scored = [(fit, fit.score + self.prior.of(fit.family)) for fit in self.fits.values()]
        for fit, score in sorted(scored, key=lambda pair: (pair[0].family.effect, -pair[1])):
            parents, ahead = set(fit.family.parents), leaders.setdefault(fit.family.effect, [])
            rival = next((other for fewer, other in ahead if fewer <= parents), None)
            if rival is None:
                ahead.append((parents, score))
            if rival is None or rival - score < 8:
                kept.append((fit, score))
        fits = [fit for fit, _ in kept]
        return fits, Orders([fit.family for fit in fits], np.array([score for _, score in kept]).clip(-1e8))


def search(
    table: LaggedTable, space: GraphSpace, dynamics: Dynamics, seed: int = 0, effort: Effort = FULL_EFFORT
) -> Graph:
    table = table.on_complete_rows(space.variables, space.lags)
    cache, random = _ScoreCache(table, space, dynamics), numpy_stream(seed, "orders")
    order, record, idle = list(range(space.variables)), -np.inf, 0
    with progress.task("Scoring parent sets", None) as advance:
        _seed(cache)
        cache.score_waiting(effort.passes)
        for _ in range(effort.rounds):
            fits, orders = cache.ranked()
            order = orders.best(order, random)
            chosen = [fits[at] for at in orders.choices(order)]
            total = sum(fit.score + cache.prior.of(fit.family) for fit in chosen)
            idle, record = 0 if total > record + _PROGRESS * len(chosen) else idle + 1, max(total, record)
            cache.prior = EdgePrior([fit.family for fit in chosen], space)

            weighty = np.flatnonzero(orders.probabilities(order, random, sweeps=10) > _WEIGHTY)
            _explore(cache, chosen, [fits[at] for at in weighty], order)
            # A worse order may only be behind because nobody has improved its families.
            for heat in _HEATS if idle < _PATIENCE else ():
                rival = orders.shaken(order, heat, random)
                _improve(cache, [fits[at] for at in orders.choices(rival)], rival)
            if idle or len(cache.waiting) < 3 * len(chosen):
                _improve(cache, chosen, order, thoroughly=True)
            if not cache.waiting or idle > _PATIENCE:
                break
            advance(len(cache.waiting))
            cache.score_waiting(effort.passes)
    fits, orders = cache.ranked()
    order = orders.best(order, random)
    probability: dict[Edge, float] = {}
    for fit, weight in zip(fits, orders.probabilities(order, random, sweeps=200).tolist(), strict=True):
        for cause, lag in fit.family.causes:
            edge = (cause, fit.family.effect, lag)
            probability[edge] = min(1.0, probability.get(edge, 0.0) + weight)
    # The likeliest graph hangs on many near ties. This one gets the most edges right on average.
    worth = np.array([_expected_hits(fit.family, probability) for fit in fits]) + 1e-4 * orders.scores
    orders = Orders([fit.family for fit in fits], worth)
    return Graph([fits[at] for at in orders.choices(orders.best(order, random, heat=0.01))], probability)


def presence(edge: Edge, probability: dict[Edge, float]) -> float:
    """The probability that the two variables are linked at that lag, whichever way."""
    cause, effect, lag = edge
    return min(1.0, probability.get(edge, 0.0) + (lag == 0) * probability.get((effect, cause, 0), 0.0))


def _expected_hits(family: Family, probability: dict[Edge, float]) -> float:
    """Σ over its edges of P(right) − ½, where an edge that points the wrong way counts half."""
    edges = [(cause, family.effect, lag) for cause, lag in family.causes]
    return sum((probability[edge] + presence(edge, probability)) / 2 - 0.5 for edge in edges)


def _seed(cache: _ScoreCache) -> None:
    """Score each variable on its own past, then propose every parent set, or every single parent."""
    space = cache.space
    for effect in range(space.variables):
        least = Family(effect).having(*space.needs(effect), drifting=False)
        own = [(effect, lag) for lag in range(1, space.lags + 1) if space.allows(effect, (effect, lag))]
        for count in range(min(len(own), 3) + 1):
            start = WarmStart(level=cache.table.own_past_level(effect) if count else 0.0)
            cache.waiting[least.having(*own[:count], drifting=False)] = start
    cache.score_waiting()
    fits, orders = cache.ranked()
    largest = space.variables if space.variables <= ALL_PARENT_SETS_UP_TO else 1
    slow = (cache.table.scaling.persistence[: space.variables] > _SLOW).nonzero()[:, 0].tolist()
    for span in orders.spans:
        source = Neighbours(fits[span.start], space)
        cache.propose(source, [*source.parent_sets(largest), *source.changes(slow)])
        cache.propose(source, source.larger(below=set(range(space.variables))))


def _explore(cache: _ScoreCache, chosen: list[FamilyFit], weighty: list[FamilyFit], order: list[int]) -> None:
    for fit in [*chosen, *weighty]:
        source, effect = Neighbours(fit, cache.space), fit.family.effect
        cache.propose(source, [fit.family, *source.smaller(), *source.sooner(order)])
        cache.propose(source, source.larger(_below(effect, chosen, order)))
        for child in chosen:
            if effect in child.family.parents:
                cache.propose(source, source.turned(child.family))


def _improve(cache: _ScoreCache, graph: list[FamilyFit], order: list[int], thoroughly: bool = False) -> None:
    for fit in graph:
        source, below = Neighbours(fit, cache.space), _below(fit.family.effect, graph, order)
        cache.propose(source, [fit.family, *source.smaller(), *source.larger(below)])
        if thoroughly:
            cache.propose(source, source.unscreened(below))


def _below(variable: int, graph: list[FamilyFit], order: list[int]) -> set[int]:
    """The variable and its descendants."""
    below = {variable}
    for other in order:
        if below.intersection(graph[other].family.parents):
            below.add(other)
    return below
