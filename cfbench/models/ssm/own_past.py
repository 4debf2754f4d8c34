"""Each series' equation in its own past, covariates and drivers: which lags, and which of them drift."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from cfbench.models.ssm.edge_prior import DRIFT_OF_A_GIVEN_TERM
from cfbench.models.ssm.families import FamilyFit, WarmStart, fit_families
from cfbench.models.ssm.settings import Dynamics
from cfbench.models.ssm.table import INTERCEPT, Family, LaggedTable, Term

_SHORT = (1, 2, 3)
_AROUND = (-1, 0, 1, 2)  # a cycle's lags


class ExogenousTerms(NamedTuple):
    """One series' terms besides its own lags."""

    given: list[Term]  # the lags of covariates, which are always in
    levers: list[Term]  # covariates whose constant effect is already out, so they enter only if it drifts
    drivers: list[Term]  # other series that may drive it, the likeliest first


def reach_of(cycles: Sequence[int]) -> int:
    return max([*_SHORT, *(cycle + _AROUND[-1] for cycle in cycles)])


def fit_own_past(
    table: LaggedTable, inputs: Sequence[ExogenousTerms], cycles: Sequence[int], dynamics: Dynamics
) -> list[FamilyFit]:
    """One fit for each series, changed in stages while its score rises."""
    bare = [Family(series).having(*one.given, drifting=False) for series, one in enumerate(inputs)]

    def own(family: Family, lags: Iterable[int]) -> list[Term]:
        return [(family.effect, lag) for lag in lags]

    def with_cycle(cycle: int, family: Family) -> list[Family]:
        return [family.having(*own(family, (cycle + near for near in _AROUND)), drifting=False)]

    def simpler(family: Family) -> list[Family]:
        least = bare[family.effect]
        short = [least.having(*own(family, _SHORT[:count]), drifting=False) for count in (0, 1, 3)]
        return [*short, family.without(*own(family, _SHORT[1:]))]

    def drifting(family: Family) -> list[Family]:
        terms = [INTERCEPT, *own(family, (1, *cycles[:1])), *inputs[family.effect].given[:3]]
        terms = [term for term in terms if term in family.constant] + inputs[family.effect].levers
        return [family.having(term, drifting=True) for term in terms]

    def driven(family: Family) -> list[Family]:
        drivers = inputs[family.effect].drivers
        return [family.having(*drivers[: count + 1], drifting=False) for count in range(len(drivers))]

    def improved(fits: list[FamilyFit], options: Callable[[Family], list[Family]]) -> list[FamilyFit]:
        starts = {family: fit.end for fit in fits for family in options(fit.family) if family != fit.family}
        starts |= {fit.family: fit.end for fit in fits if not fit.settled}
        ranked = sorted(
            [*fits, *fit_families(table, starts, dynamics)],
            key=lambda fit: fit.score + DRIFT_OF_A_GIVEN_TERM * len(fit.family.drifting),
        )
        best = {fit.family.effect: fit for fit in ranked}
        return [best[series] for series in range(len(bare))]

    first = [family.having(*own(family, _SHORT), drifting=False) for family in bare]
    first = [with_cycle(cycles[0], family)[0] for family in first] if cycles else first
    fits = fit_families(table, dict.fromkeys(first, WarmStart()), dynamics)
    for cycle in cycles[1:]:
        fits = improved(fits, partial(with_cycle, cycle))
    return improved(improved(improved(fits, simpler), driven), drifting)
