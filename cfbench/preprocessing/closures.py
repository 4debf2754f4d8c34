"""Structural zeros: steps on which a series is closed, as opposed to those on which it happens to be 0.

A zero is structural where chance cannot explain it. If a series is above 0 on a share q of its steps, n zeros
in a given place have the log probability n log(1 − q).
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.preprocessing.seasons import lasting_steps, longest_cycle

SURPRISE = 5.0  # minus the log probability of finding a closure in a series that has none
UNUSUAL_RUNS = 3  # such as before a launch, during a refit and after the end; more are the series' habit
CLOSED_CYCLES = 4  # in a row, after which a day that used to be open counts as closed


class Closures(NamedTuple):
    closed: Tensor  # [series, time] bool
    ended: Tensor  # [series] bool: the history ends in a long run of zeros
    points: Tensor  # [series, cycle] bool: the points of the cycle that are closed, by the clock's tick
    signals: Mapping[str, Tensor]  # the values of each known covariate under which all series are closed

    @classmethod
    def find(cls, history: Panel, sought: bool = True) -> Closures:
        cycle, zero = longest_cycle(history), (history.values == 0) & history.observed
        rows = (zero.any(1) & (history.values >= 0).all(1) & sought).nonzero()[:, 0]
        closed, ended = torch.zeros_like(zero), torch.zeros_like(zero[:, 0])
        points = zero.new_zeros(history.series, cycle)
        if not len(rows):
            return cls(closed, ended, points, {})
        part, zero = history.select(rows), zero[rows]
        positive = part.values > 0
        runs, ended[rows], lengths = _long_runs(zero, positive, lasting_steps(history.clock))
        points[rows] = _closed_points(zero & (lengths < cycle), positive, part.ticks() % cycle, cycle)
        closed[rows] = runs | zero & points[rows].gather(1, part.ticks() % cycle)
        signals = _signals(history, history.observed & ~closed)
        for name, values in signals.items():
            closed |= torch.isin(history.covariates[name].values, values) & history.observed
        return cls(closed, ended, points, signals)

    def ahead(self, query: Query) -> Tensor:
        """[series, horizon] bool"""
        ticks = query.history.ends[:, None] + torch.arange(query.horizon)
        closed = self.ended[:, None] | self.points.gather(1, ticks % self.points.shape[1])
        for name in self.signals.keys() & query.future.keys():
            closed |= torch.isin(query.future[name], self.signals[name])
        return closed


def _long_runs(zero: Tensor, positive: Tensor, lasting: int) -> tuple[Tensor, Tensor, Tensor]:
    """The zeros in unusually long runs, whether the last run is one, and the length of each step's run."""
    run = positive.cumsum(1)  # a gap does not end a run
    sizes = torch.zeros(len(run), max(run.shape[1], UNUSUAL_RUNS) + 1).scatter_add_(1, run, zero.float())
    usual = sizes.topk(UNUSUAL_RUNS + 1).values[:, -1:]
    sales, steps = positive.sum(1, keepdim=True), (zero | positive).sum(1, keepdim=True)
    surprise = -sizes * torch.log1p(-(sales - 0.5) / (steps - sizes))
    long = (sizes >= lasting) & (sizes > 2 * usual) & (surprise > SURPRISE + steps.log()) | (sales == 0)
    long = long.gather(1, run)
    return zero & long, long[:, -1], sizes.gather(1, run)


def _closed_points(zero: Tensor, positive: Tensor, point: Tensor, cycle: int) -> Tensor:
    """[series, cycle]: where the latest cycles were all 0. `point` is each step's place in the cycle."""
    steps = torch.arange(zero.shape[1]).expand_as(point)
    last_open = point.new_full((len(zero), cycle), -1).scatter_reduce_(
        1, point, steps.where(positive, -1), "amax"
    )
    since = zero & (steps > last_open.gather(1, point))
    zeros = torch.zeros(len(zero), cycle).scatter_add_(1, point, since.float())
    # Each point's last sale is there by definition, so only the steps before it show the chance of a zero.
    earlier = (zero & ~since | positive).sum(1) - (last_open >= 0).sum(1)
    by_chance = ((zero & ~since).sum(1) + 1) / (earlier + 2)
    surprising = -zeros * by_chance.log()[:, None] > SURPRISE + math.log(cycle)
    return surprising & ((last_open < 0) | (zeros >= CLOSED_CYCLES))


def _signals(history: Panel, counted: Tensor) -> dict[str, Tensor]:
    """Among the values of flags and categories, by the `counted` steps [series, time] of all series."""
    zero, signals = (history.values == 0) & counted, {}
    if not zero.any():
        return {}
    for name, covariate in history.covariates.items():
        column = covariate.values
        if covariate.role != "known" or not (covariate.categories or covariate.is_flag()):
            continue
        values = column[zero].unique()
        values = values[~values.isnan() & ~torch.isin(values, column[counted & ~zero].unique())]
        under = torch.isin(column, values) & counted
        by_chance = (zero & ~under).sum(1).add(1) / (counted & ~under).sum(1).add(2)
        evidence = -by_chance.log().double()[:, None].expand_as(column)[under]
        surprise = values.new_zeros(len(values)).index_add_(
            0, torch.searchsorted(values, column[under]), evidence
        )
        if (clear := surprise > 2 * SURPRISE).any():
            signals[name] = values[clear]
    return signals


def zero_share(panel: Panel, closed: Tensor) -> Tensor:
    """[series]: the share of the open steps that are 0."""
    return masked.mean((panel.values == 0).double(), panel.observed & ~closed)
