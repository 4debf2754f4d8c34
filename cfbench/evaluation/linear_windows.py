"""The windows that a fitted VAR reads, one step ahead: from a simulator's truth, or estimated from the data.

Series are taken in blocks that no coefficient crosses. A block's window holds each of its series at each lag
with a coefficient, lag by lag, in standard deviations from the series' mean.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench import pool, theory
from cfbench.data import masked
from cfbench.data.panel import Panel
from cfbench.inference.linear_system import System
from cfbench.models.linear.var.forecaster import VARReplica
from cfbench.theory.algebra import window_covariance

MOST_ENTRIES = 1500  # in a window
MOST_SERIES = 2000
MOST_STEPS = 4096  # of the latest training values
OPERATIONS = 4e9  # blocks × entries³
VALUES_PER_CHUNK = 4_000_000


class LagWindowMoments(NamedTuple):
    rows: Tensor  # [blocks, members] of the panel; -1 pads
    counted: Tensor  # [blocks, members]: a series that is present and varies
    correlation: Tensor  # [blocks, entries, entries]
    standardise: Callable[[Tensor], Tensor]  # values [blocks, members, any] in the panel's units
    # [blocks, members]: the noise variance N given the truth; without it, the residual variance S
    variance: Tensor
    errors: (
        Tensor | None
    )  # given the truth, Δ [replicas, blocks, members, entries + 1]; last, the intercept's


def evenly(count: int, most: int) -> Tensor:
    """At most `most` indices, spread over `count`."""
    kept = min(count, max(most, 1))
    return torch.arange(kept) * count // kept


def sample_correlation(values: Tensor, observed: Tensor, lags: Tensor) -> Tensor:
    """[blocks, entries, entries] of the series [blocks, members, time]."""
    per_block = values.shape[1] ** 2 * 4 * values.shape[2] + (len(lags) * values.shape[1]) ** 2
    chunks = pool.chunks(len(values), VALUES_PER_CHUNK // per_block)
    return _correlation(torch.cat([theory.sample_covariance(values[c], lags, observed[c]) for c in chunks]))


def estimated(train: Panel, replicas: Sequence[VARReplica]) -> LagWindowMoments | None:
    """None where the window is too large."""
    lags, transform = replicas[0].system.lags, replicas[0].transform
    count, members = replicas[0].members.shape
    groups = _affordable(count, members, len(lags))
    if groups is None:
        return None
    rows = replicas[0].members[groups]
    train = transform.training(train)
    values, observed = train.values[rows, -MOST_STEPS:], train.observed[rows, -MOST_STEPS:]
    loc, std = masked.moments(values, observed)
    counted = (rows >= 0) & (std > 0)
    std = std.where(counted, 1.0)
    residual = torch.stack([replica.system.shocks[groups].square().sum(-1) for replica in replicas]).mean(0)

    def standardise(raw: Tensor) -> Tensor:
        scaled = (transform.levels(raw, rows) - transform.loc[rows, None]) / transform.scale[rows, None]
        return ((scaled - loc[..., None]) / std[..., None]).nan_to_num(0.0)

    return LagWindowMoments(
        rows,
        counted,
        sample_correlation(values, observed & counted[..., None], lags),
        standardise,
        residual / std**2,
        None,
    )


def exact(truth: System, replicas: Sequence[VARReplica]) -> LagWindowMoments | None:
    """For a stable truth, and fits in levels. None where the window is too large."""
    series, true_size = truth.intercept.numel(), truth.intercept.shape[1]
    members = replicas[0].members
    group, effect, cause = replicas[0].system.weights.any(2).nonzero(as_tuple=True)
    pairs = torch.stack([members[group, effect], members[group, cause]])
    pairs = pairs[:, (pairs >= 0).all(0)]
    sizes = (true_size, min(math.lcm(true_size, members.shape[1]), series), series)
    size = next(size for size in sizes if (pairs[0] // size).equal(pairs[1] // size))
    lags = torch.cat([truth.lags, replicas[0].system.lags]).unique()
    blocks = _affordable(-(-series // size), size, len(lags))
    if blocks is None or truth.reach * true_size > MOST_ENTRIES:
        return None
    rows = blocks[:, None] * size + torch.arange(size)
    rows = rows.where(rows < series, -1)
    places = members.flatten().argsort()[-series:][rows].where(rows >= 0, -1)  # among the fits' groups

    autocovariance = _autocovariance(truth, int(lags.max()))
    covariance = window_covariance(_in_blocks(autocovariance, rows), lags)
    identity = torch.eye(true_size, dtype=torch.float64)
    mean = torch.linalg.solve(identity - truth.weights.sum(2), truth.intercept).flatten()[rows]
    std = autocovariance[:, 0].diagonal(0, -2, -1).sqrt().flatten()[rows]

    def standardised(system: System, rows: Tensor, loc: Tensor, unit: Tensor) -> Tensor:
        """The one-step forecast's coefficients, of a system that works on (value − centre) ÷ unit."""
        weights = covariance.new_zeros(len(rows), len(lags), size, size)
        weights[:, torch.searchsorted(lags, system.lags)] = _in_blocks(system.weights.transpose(1, 2), rows)
        offset, stretch = (mean - loc) / unit, std / unit
        constant = system.intercept.flatten()[rows] + (weights.sum(1) @ offset[..., None])[..., 0] - offset
        slopes = (weights * stretch[:, None, None]).transpose(1, 2).flatten(2)
        return torch.cat([slopes, constant[..., None]], -1) / stretch[..., None]

    best = standardised(truth, rows, torch.zeros_like(mean), torch.ones_like(mean))
    fits = [standardised(r.system, places, r.transform.loc[rows], r.transform.scale[rows]) for r in replicas]
    return LagWindowMoments(
        rows,
        rows >= 0,
        _correlation(covariance),
        lambda raw: (raw - mean[..., None]) / std[..., None],
        truth.shocks.square().sum(-1).flatten()[rows] / std**2,
        best - torch.stack(fits),
    )


def _affordable(blocks: int, members: int, lags: int) -> Tensor | None:
    entries = members * lags
    most = min(MOST_SERIES // members, int(OPERATIONS / entries**3))
    return evenly(blocks, most) if entries <= MOST_ENTRIES else None


def _correlation(covariance: Tensor) -> Tensor:
    """An entry without variance becomes white noise, which changes no bound."""
    std = covariance.diagonal(0, -2, -1).sqrt()
    unit = std.where(std > 0, 1.0)
    correlation = covariance / unit[..., None] / unit[..., None, :]
    correlation.diagonal(0, -2, -1).fill_(1)
    return correlation


def _in_blocks(matrices: Tensor, rows: Tensor) -> Tensor:
    """Block-diagonal [blocks, lags, size, size], from those of consecutive groups [groups, lags, m, m]."""
    group, member = rows // matrices.shape[-1], rows % matrices.shape[-1]
    linked = (group[:, :, None] == group[:, None]) & (rows >= 0)[..., None] & (rows >= 0)[:, None]
    entries = matrices[group[:, :, None], :, member[:, :, None], member[:, None]]
    return (entries * linked[..., None]).movedim(-1, 1)


def _autocovariance(truth: System, steps: int) -> Tensor:
    """[groups, steps, m, m]: the covariance of x_t+h with x_t, for h from 0."""
    groups, members = truth.intercept.shape
    # Groups often differ only in scale, and a long season makes each Lyapunov equation costly.
    noise = truth.shocks @ truth.shocks.mT
    scale = noise[:, :1, :1]
    described = torch.cat([truth.weights.transpose(1, 2), (noise / scale)[:, None]], 1)
    distinct, kind = described.unique(dim=0, return_inverse=True)
    coefficients = distinct.new_zeros(len(distinct), truth.reach, members, members)
    coefficients[:, truth.lags - 1] = distinct[:, :-1]
    newest = theory.stationary(coefficients, distinct[:, -1]).covariance[..., :members]
    past = (newest[kind] * scale).view(groups, truth.reach, members, members).flip(1)
    later = truth.roll(past[:, truth.past(steps - 1)], past.new_zeros(groups, steps - 1, members, members))
    return torch.cat([past[:, -1:], later], 1)
