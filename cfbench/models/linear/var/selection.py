"""Choosing a VAR's lags, links, penalty and seasonal-naive weight by its forecasts on validation windows."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch

from cfbench.data.panel import Panel
from cfbench.inference.placement import HOST
from cfbench.models.linear.backtest import Backtest, Candidate
from cfbench.models.linear.groups import Grouping
from cfbench.models.linear.var.regression import LagSpec
from cfbench.preprocessing.levers import Levers
from cfbench.preprocessing.seasons import cycles_of, usable_lags, usable_season
from cfbench.preprocessing.target import TargetTransform

ORDERS = (1, 2, 3, 5, 8)
PENALTIES = (1e-6, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
# With covariates the penalty shrinks towards a pooled fit, so heavy ones and high orders are tried.
POOLED_ORDERS = (1, 2, 4, 8, 16)
POOLED_PENALTIES = (1e-6, 1e-2, 0.3, 3.0, 100.0)
COVARIATE_LAGS = (1, 3)
# A one-step fit leans too much on the long run when habits change, which a weight on the last season
# offsets. Validation holds few such changes, so once a weight helps at all, the largest wins a tie.
NAIVE_WEIGHTS = (0.0, 0.35, 0.2, 0.1, 0.05)


class FixedSettings(NamedTuple):
    """What the user has fixed; None is left to validation."""

    order: int | None = None
    difference: int | None = None
    penalty: float | None = None
    naive_weight: float | None = None


def choose(
    train: Panel,
    transform: TargetTransform,
    levers: Levers,
    groupings: Sequence[Grouping],
    horizon: int,
    options: FixedSettings,
    device: torch.device = HOST,
) -> Candidate:
    """One for the whole panel, in turn: seasonal lags, order and groups, covariate lags, naive weight.

    `train` is as `transform` gives it. Of `groupings`, an earlier one wins a tie.
    """
    season, length, has_levers = usable_season(train), train.typical_length(), bool(levers.usual.shape[1])
    differences = sorted({0, 1, season}) if options.difference is None else [options.difference]
    orders = [p for p in (POOLED_ORDERS if has_levers else ORDERS) if p == 1 or 6 * p <= length]
    orders = orders if options.order is None else [options.order]
    penalties = [options.penalty] if options.penalty else POOLED_PENALTIES if has_levers else PENALTIES
    backtest = Backtest(train, transform, levers, groupings, horizon, penalties, device)

    first_order, simplest = (
        orders[min(1, len(orders) - 1)],
        min(range(len(groupings)), key=lambda at: groupings[at].drives.sum()),
    )
    specs = product(_seasonal_lags(train, season), differences)
    best = backtest.best(
        [Candidate(LagSpec(d, first_order, lags, levers.reach), 0.0, simplest) for lags, d in specs]
    )

    def suits(at: int, order: int) -> bool:
        """A group with more lags than its rows can fit would win only through its heavier penalty."""
        size = 1 + int(groupings[at].drives.sum(-1).max())
        holds_links = order >= min(groupings[at].link_order, max(orders))
        return holds_links and (not has_levers or at == simplest or 6 * size * order <= length)

    shapes = [shape for shape in product(range(len(groupings)), orders) if suits(*shape)]
    best = backtest.best([best._replace(spec=best.spec._replace(order=p), grouping=at) for at, p in shapes])
    if levers.has_lags.any() or levers.persistence.shape[1]:
        has_lags = [covariate_lags for covariate_lags in COVARIATE_LAGS if covariate_lags >= levers.reach]
        best = backtest.best(
            [
                best._replace(spec=best.spec._replace(covariate_lags=covariate_lags))
                for covariate_lags in has_lags
            ]
        )
    if season == 1 or options.naive_weight is not None:
        return best._replace(naive_weight=options.naive_weight or 0.0)
    return backtest.best([best._replace(naive_weight=naive_weight) for naive_weight in NAIVE_WEIGHTS])


def _seasonal_lags(train: Panel, season: int) -> list[tuple[int, ...]]:
    """From none, through one and two seasons, to the weeks and all of GluonTS's cycles for the frequency."""
    if season == 1:
        return [()]
    cycles = sorted({*cycles_of(train), *(lag for lag in usable_lags(train) if lag % season == 0)})
    weekly = [lag for lag in cycles if lag in (season, 2 * season) or lag % (7 * season) == 0]
    chosen = [cycles[:1], cycles[:2], weekly[:3], cycles[:7], cycles]
    return list(dict.fromkeys([(), *map(_around, chosen)]))


def _around(cycles: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted({lag + near for lag in cycles for near in (-1, 0, 1)} - {0}))
