"""Least-squares evidence on each ordered pair, which holds up where the model's likelihood does not.

A t statistic is Σ u / √Σ u², for u = (the effect's residual) × (the cause's), so it allows for changing
variance (White 1980).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench import pool
from cfbench.models.ssm.table import LaggedTable

_OWN_LAGS = 12
_LAG_PENALTY = 4.0  # on t², times log lag: a prior that falls with the lag's square
_NOISE = 3.0  # a t that chance can reach
_CELLS = 4_000_000  # worked on at a time


class PartialTests(NamedTuple):
    """Of each cause at each lag given the effect's own past: both [cause, effect, lag]."""

    correlation: Tensor
    t: Tensor


class PairEvidence(NamedTuple):
    features: dict[str, Tensor]  # each [cause, effect]; docs/discovery.md defines them
    by_lag: Tensor  # [cause, effect, lag] t², less the lag's penalty

    @classmethod
    def of(cls, table: LaggedTable) -> PairEvidence:
        """Up to the lag `table.skip`, which is at least 1."""
        count, rows = table.variables, table.rows - table.skip
        others = 1 - torch.eye(count, dtype=torch.float64)
        correlation, partial_z = _same_period(table)
        # A cause pulls its effect towards where their correlation says it belongs; a follower seems to push.
        lead = partial_tests(table, 1, 1).correlation[..., 1] * correlation.sign() * others
        tests = partial_tests(table, table.skip, min(table.skip, _OWN_LAGS))
        penalty = _LAG_PENALTY * torch.arange(table.skip + 1).clamp(min=1).log()
        by_lag = tests.t.square() - penalty
        lagged = by_lag[..., 1:].amax(2).sqrt().asinh() * others
        both_ways = lagged.minimum(lagged.T)
        around = both_ways.sum(1)
        features = {
            "intercept": torch.ones_like(lead),
            "variables": torch.full_like(lead, math.log(count / 5)),
            "lead": lead.sign() * (lead.abs() - 1 / rows**0.5).clamp(min=0),
            "lead share": lead.abs() / (lead.abs().amax(1, keepdim=True) + _NOISE / rows**0.5),
            "lagged t": lagged,
            "reverse t": lagged.T,
            "two-way": (around[:, None] + around - both_ways) / (2 * count - 3),
            "partial correlation": partial_z.abs().asinh(),
        }
        return cls(features, by_lag)


def partial_tests(table: LaggedTable, lags: int, own_lags: int) -> PartialTests:
    """On the rows whose lags lie within the data."""
    lagged = table.filled[table.skip :].unfold(0, table.skip + 1, 1).flip(2)[..., : lags + 1]
    observed, candidates = table.observed[2 * table.skip :].T[..., None], lagged.flatten(1)

    def of(effects: slice) -> Tensor:
        own, known = lagged[:, effects].transpose(0, 1), observed[effects]
        given = pad(own[..., 1 : own_lags + 1], (1, 0), value=1.0) * known
        columns = torch.cat([own[..., :1], candidates.expand(len(own), -1, -1)], 2) * known
        gram = given.mT @ given + 1e-9 * torch.eye(own_lags + 1)
        left = columns - given @ torch.linalg.solve(gram, given.mT @ columns)  # [effects, time, 1 + terms]
        products, sizes = left[..., :1] * left[..., 1:], left.norm(dim=1)
        spreads = torch.stack([sizes[:, :1] * sizes[:, 1:], products.norm(dim=1)])
        return products.sum(1) / spreads.clamp(min=1e-12)

    found = torch.cat(pool.run(of, pool.chunks(table.variables, _CELLS // candidates.numel())), 1)
    return PartialTests(*found.unflatten(2, (table.variables, -1)).transpose(1, 2))


def _same_period(table: LaggedTable) -> tuple[Tensor, Tensor]:
    """The correlations, and Fisher's z of the partial ones.

    Two series with autocorrelations a and b have n (1 − ab) / (1 + ab) independent rows (Bartlett 1935).
    """
    correlation = table.filled[table.skip :].T.corrcoef().nan_to_num(0.0)
    precision = torch.linalg.inv(correlation + 1e-9 * torch.eye(table.variables))
    partial = precision / precision.diagonal().outer(precision.diagonal()).sqrt()
    memory = table.scaling.persistence.outer(table.scaling.persistence)
    return correlation, partial.clamp(-0.999, 0.999).atanh() * (
        table.rows * (1 - memory) / (1 + memory)
    ).sqrt()
