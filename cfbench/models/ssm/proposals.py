"""Which families to score next: the neighbours of those that matter, each with a place to start."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from cfbench.models.ssm.families import FamilyFit, WarmStart, first_shape
from cfbench.models.ssm.settings import GraphSpace
from cfbench.models.ssm.table import Family, Term

MAX_TERMS = 16  # in one equation, unless more are required

_WORTH_TRYING = 1.5  # screened gain
_CLEAR = 8.0
_DOUBTFUL = 12.0  # support below which a term is tried without
_TRIED, _UNSCREENED = 3, 16  # additions of each kind, for one family


class Neighbours:
    """The families one move away from a fitted one."""

    def __init__(self, fit: FamilyFit, space: GraphSpace) -> None:
        assert fit.screen is not None
        self.fit, self.family, self.screen, self.space = fit, fit.family, fit.screen, space
        self.terms = space.terms
        self.position = {term: at for at, term in enumerate(self.terms)}

    def start(self, family: Family) -> WarmStart:
        """This fit's end, with the screen's guess for each term that has begun to drift."""
        new = [term for term in family.drifting if term not in self.family.drifting]
        shapes, faint = dict(self.fit.end.shapes), 0.2 * math.exp(self.fit.end.level)
        for term in new:
            at = self.position[term]
            variance, persistence = self.screen.variance[at] / len(new) ** 0.5, self.screen.persistence[at]
            seen = self.screen.drifting[at] > _WORTH_TRYING
            shapes[term] = first_shape(variance, persistence) if seen else first_shape(faint, 0.9)
        return replace(self.fit.end, shapes=shapes)

    def adding(self, terms: Sequence[Term]) -> Iterator[Family]:
        """With all these terms drifting, and with those constant that the screen takes for constants."""
        new = [t for t in terms if t not in self.family.terms and self.space.allows(self.family.effect, t)]
        lead = self.screen.constant - np.maximum(self.screen.drifting, 0)
        drifting = self.family.having(*new, drifting=True)
        yield drifting
        yield drifting.having(*(term for term in new if lead[self.position[term]] > 0), drifting=False)

    def larger(self, below: set[int]) -> Iterator[Family]:
        """With a further term, or with drift in a constant one. Those `below` cannot be parents."""
        family = self.family
        offered = self._offered(below)
        clear: list[Term] = []
        for gains, taken in ((self.screen.constant, family.terms), (self.screen.drifting, family.drifting)):
            gains = np.where(offered, gains, -np.inf)
            gains[[self.position[term] for term in taken]] = -np.inf
            for at in np.argsort(-gains, kind="stable")[:_TRIED]:
                if gains[at] > _WORTH_TRYING:
                    yield family.having(self.terms[at], drifting=taken is family.drifting)
                if gains[at] > _CLEAR:
                    clear.append(self.terms[at])
        yield from self.adding(clear)

    def unscreened(self, below: set[int]) -> Iterator[Family]:
        """With each further parent, or a lag beside a cause's. The screen misses terms like those present."""
        beside = {(variable, lag + step) for variable, lag in self.family.causes for step in (-1, 1)}
        offered = self._offered(below)
        ranked = [self.terms[at] for at in np.argsort(-self.screen.drifting, kind="stable") if offered[at]]
        new = [term for term in ranked if term not in self.family.terms]
        for term in [(variable, lag) for variable, lag in new if lag == 0][:_UNSCREENED]:
            yield self.family.having(term, drifting=True)
        for term in [term for term in new if term in beside][:_UNSCREENED]:
            yield self.family.having(term, drifting=False)

    def smaller(self) -> Iterator[Family]:
        """Without a parent, a doubtful term or a doubtful drift."""
        family, fit = self.family, self.fit
        spare = [term for term in family.causes if term not in self.space.needs(family.effect)]
        support = {term: fit.support[term] + fit.drift_support.get(term, 0.0) for term in spare}
        yield from (family.without(term) for term in spare if term[1] == 0 or support[term] < _DOUBTFUL)
        yield family.without(*(term for term in spare if support[term] < 1.5))
        for term in family.drifting:
            if fit.drift_support[term] < _DOUBTFUL and (term not in spare or fit.support[term] > 1):
                yield family.having(term, drifting=False)

    def turned(self, child: Family) -> Iterator[Family]:
        """With an edge reversed: a child as a parent, alone and with that child's other parents."""
        yield from self.adding([(child.effect, 0)])
        yield from self.adding([(child.effect, 0), *child.causes])

    def sooner(self, order: Sequence[int]) -> Iterator[Family]:
        """Without its last parents in the causal order, so that it could take an earlier place."""
        parents = [(p, 0) for p in order if p in self.family.parents]
        spare = [term for term in parents if term not in self.space.needs(self.family.effect)]
        return (self.family.without(*spare[kept:]) for kept in range(len(spare)))

    def changes(self, variables: Sequence[int]) -> Iterator[Family]:
        """With each one's value and its last. If it barely moves, either alone explains nothing."""
        for variable in variables:
            terms = [(variable, 0), (variable, 1)]
            if all(self.space.allows(self.family.effect, term) for term in terms):
                yield self.family.having(*terms, drifting=False)

    def parent_sets(self, largest: int) -> Iterator[Family]:
        """With every set of further parents up to a size."""
        others = [(variable, 0) for variable in range(self.space.variables) if variable != self.family.effect]
        for size in range(1, largest + 1):
            for terms in combinations(others, size):
                yield from self.adding(terms)

    def _offered(self, below: set[int]) -> np.ndarray:
        effect = self.family.effect
        return np.array(
            [self.space.allows(effect, t) and (t[1] > 0 or t[0] not in below) for t in self.terms]
        )
