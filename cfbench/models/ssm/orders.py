"""From scored families to acyclic graphs, by way of the variables' causal order.

Given an order, each variable picks freely among its families whose parents come earlier. With few
variables all orders are summed over exactly; with more, they are searched and sampled by moving one
variable at a time. NumPy, because the arrays are tiny and the steps are many.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cfbench.models.ssm.table import Family

EXACT_UP_TO = 10
_COOLING = (0, 0, 1, 0.3, 0.3, 0.1, 0.1, 0.03, 3e-4, 3e-4, 3e-4)
_IMPOSSIBLE = -1e9  # finite, so that an order that breaks fewer required edges still counts as better


class Orders:
    """Families sorted by effect, and their scores. Sets of variables are bit masks."""

    def __init__(self, families: Sequence[Family], scores: np.ndarray) -> None:
        self.effects = np.array([family.effect for family in families])
        self.scores, self.count = scores, int(self.effects[-1]) + 1
        self.parents = np.array(
            [sum(1 << p for p in family.parents if p < self.count) for family in families]
        )
        self.starts = np.searchsorted(self.effects, np.arange(self.count))
        self.spans = [slice(*span) for span in zip(self.starts, [*self.starts[1:], None], strict=True)]

    def open_to(self, order: Sequence[int]) -> np.ndarray:
        """The scores [families] of those that fit the order."""
        return np.where(self.parents & ~_earlier(order, self.count)[self.effects], _IMPOSSIBLE, self.scores)

    def choices(self, order: Sequence[int]) -> list[int]:
        """Each variable's best family under the order."""
        scores = self.open_to(order)
        return [span.start + int(scores[span].argmax()) for span in self.spans]

    def best(self, start: Sequence[int], random: np.random.Generator, heat: float = 30.0) -> list[int]:
        """`heat` is about the worst loss of score that the search takes on the way."""
        if self.count <= EXACT_UP_TO:
            local = self._by_subset(np.maximum)
            reached, left, order = self._over_subsets(local, np.maximum), 2**self.count - 1, []
            while left:
                last = max(_members(left), key=lambda v: reached[left ^ 1 << v] + local[v, left ^ 1 << v])
                order.append(last)
                left ^= 1 << last
            return order[::-1]
        order, leader, record = list(start), list(start), -np.inf
        for cooled in _COOLING * 2:
            self._sweep(order, heat * cooled, np.maximum, random)
            if (total := self.open_to(order)[self.choices(order)].sum()) >= record - 1e-6:
                leader, record = list(order), total
        return leader

    def shaken(self, order: Sequence[int], heat: float, random: np.random.Generator) -> list[int]:
        """A nearby order, worse by a few times `heat` at most for each variable."""
        moved = list(order)
        self._sweep(moved, heat, np.maximum, random)
        return moved

    def probabilities(self, start: Sequence[int], random: np.random.Generator, sweeps: int) -> np.ndarray:
        """Each family's posterior probability, all orders being equally likely beforehand."""
        if self.count <= EXACT_UP_TO:
            return self._exact_probabilities()
        order, total = list(start), np.zeros(len(self.scores))
        for _ in range(sweeps):
            self._sweep(order, 1.0, np.logaddexp, random)
            scores = self.open_to(order)
            total += np.exp(scores - np.logaddexp.reduceat(scores, self.starts)[self.effects])
        return total / sweeps

    def _sweep(self, order: list[int], heat: float, join: np.ufunc, random: np.random.Generator) -> None:
        """Take each variable out of the order in turn, and draw its new place given the rest."""
        for variable in random.permutation(self.count).tolist():
            order.remove(variable)
            earlier = _earlier(order, self.count)
            unmet = self.parents & ~earlier[self.effects]
            alone, helped = (
                join.reduceat(np.where(blocked, _IMPOSSIBLE, self.scores), self.starts)
                for blocked in (unmet, unmet & ~(1 << variable))
            )
            span, before = self.spans[variable], np.append(earlier[order], -1)
            own = np.where(self.parents[span] & ~before[:, None], _IMPOSSIBLE, self.scores[span])
            places = join.reduce(own, 1) + np.append(0, (alone - helped)[order].cumsum())
            order.insert(int((places + heat * random.gumbel(size=len(places))).argmax()), variable)

    def _by_subset(self, join: np.ufunc) -> np.ndarray:
        """[variable, subset]: its families whose parents lie in the subset, joined."""
        local = np.full((self.count, 2**self.count), _IMPOSSIBLE)
        join.at(local, (self.effects, self.parents), self.scores)
        return self._spread(local, join)

    def _spread(self, table: np.ndarray, join: np.ufunc) -> np.ndarray:
        """Join each subset's entry with those of all its subsets."""
        for bit in range(self.count):
            halves = table.reshape(self.count, -1, 2, 2**bit)
            join(halves[:, :, 0], halves[:, :, 1], out=halves[:, :, 1])
        return table

    def _over_subsets(self, local: np.ndarray, join: np.ufunc, backwards: bool = False) -> np.ndarray:
        """[subset]: all orders of the subset joined, when it comes first (or last)."""
        full = 2**self.count - 1
        reached = np.zeros(full + 1)
        for subset in range(1, full + 1):
            edge = np.array(_members(subset))
            rest = subset ^ 1 << edge
            reached[subset] = join.reduce(reached[rest] + local[edge, full ^ subset if backwards else rest])
        return reached

    def _exact_probabilities(self) -> np.ndarray:
        local, full = self._by_subset(np.logaddexp), 2**self.count - 1
        first, last = (self._over_subsets(local, np.logaddexp, backwards) for backwards in (False, True))
        later, own = np.arange(full + 1), 1 << np.arange(self.count)[:, None]
        # [variable, those after it]: the weight of everyone else's families.
        around = np.where(later & own, _IMPOSSIBLE, first[full & ~later & ~own] + last[later])
        around = self._spread(around, np.logaddexp)
        return np.exp(self.scores + around[self.effects, full & ~self.parents] - first[full])


def _members(subset: int) -> list[int]:
    return [variable for variable in range(subset.bit_length()) if subset >> variable & 1]


def _earlier(order: Sequence[int], count: int) -> np.ndarray:
    """[variable]: the set of those before it."""
    bits, earlier = 1 << np.array(order, dtype=np.int64), np.zeros(count, dtype=np.int64)
    earlier[list(order)] = bits.cumsum() - bits
    return earlier
