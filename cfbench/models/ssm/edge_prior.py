"""The prior over graphs: a beta-binomial on each kind of edge, and on whether an edge drifts."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from cfbench.models.ssm.settings import GraphSpace
from cfbench.models.ssm.table import Family, Term

# For each kind of edge, pseudo-counts: (present, absent), and (drifting, constant).
_SAME_PERIOD, _NEXT_PERIOD, _OWN_LAST, _DELAYED, _OWN_EARLIER = range(5)
_PRESENCE = ((4.0, 5.0), (0.5, 5.0), (0.5, 2.0), (0.5, 5.0), (0.5, 2.0))
_DRIFT = ((1.5, 0.5), (1.0, 1.0), (0.5, 1.5), (1.0, 1.0), (0.5, 1.5))
_FIRST_EDGE = 0.2  # a further factor on the odds, which keeps unrelated series apart
DRIFT_OF_A_GIVEN_TERM = -2.0  # log odds, for the intercept and for required edges


class EdgePrior:
    """The odds follow the graph so far: its share of each kind of edge, and the share of those that drift.

    So the more candidates there are and the fewer have been found, the more evidence each one needs.
    """

    def __init__(self, graph: Sequence[Family], space: GraphSpace) -> None:
        self.space = space
        found = Counter(key for family in graph for key in self._keys(family))
        pairs, further = space.variables * (space.variables - 1), max(space.lags - 1, 0)
        places = (pairs / 2, pairs, space.variables, pairs * further, space.variables * further)
        self.log_odds: dict[tuple[int, bool], float] = {}
        for kind, possible in enumerate(places):
            edges, (present, absent) = found[kind, True] + found[kind, False], _PRESENCE[kind]
            odds = min(1.0, (edges + present) / (possible - edges + absent))
            odds *= 1 if edges or kind in (_OWN_LAST, _OWN_EARLIER) else _FIRST_EDGE
            for drifting, imagined in zip((True, False), _DRIFT[kind], strict=True):
                share = (found[kind, drifting] + imagined) / (edges + sum(_DRIFT[kind]))
                self.log_odds[kind, drifting] = math.log(odds * share)

    def of(self, family: Family) -> float:
        free = self._free(family)
        given = sum(term not in free for term in family.drifting)
        return DRIFT_OF_A_GIVEN_TERM * given + sum(self.log_odds[key] for key in self._keys(family))

    def _free(self, family: Family) -> list[Term]:
        return [t for t in family.causes if (t[0], family.effect, t[1]) not in self.space.required]

    def _keys(self, family: Family) -> list[tuple[int, bool]]:
        return [(_kind(family.effect, term), term in family.drifting) for term in self._free(family)]


def _kind(effect: int, term: Term) -> int:
    variable, lag = term
    if variable == effect:
        return _OWN_LAST if lag == 1 else _OWN_EARLIER
    return _SAME_PERIOD if lag == 0 else _NEXT_PERIOD if lag == 1 else _DELAYED
