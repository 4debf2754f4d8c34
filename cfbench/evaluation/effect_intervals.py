"""The two intervals of an effect: the 95% confidence interval, and the range of the replicas."""

from __future__ import annotations

import math

import torch
from torch import Tensor

TAIL = 0.025
RANKED_FROM = (
    39  # the fewest replicas whose extremes enclose one more 95% of the time, whatever their distribution
)


def _student(count: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, 1 - TAIL))


def confidence_interval(refits: Tensor, estimate: Tensor) -> tuple[Tensor, Tensor]:
    """Low and high [...] from the effects [groups, ...] of `models.jackknife`'s refits.

    The refits are neither pooled nor penalised, so their centre differs a little from the model's own
    `estimate`. The interval is stretched to hold that too.
    """
    groups, loc = len(refits), refits.mean(0)
    half = _student(groups) * math.sqrt(groups - 1) * refits.std(0, correction=0)
    return (loc - half).minimum(estimate), (loc + half).maximum(estimate)


def replica_interval(values: Tensor) -> tuple[Tensor, Tensor]:
    """Where one more replica would fall 95% of the time, from values [replicas, ...]; NaN from one."""
    replicas, mean = len(values), values.mean(0)
    if replicas == 1:
        return torch.full_like(mean, torch.nan), torch.full_like(mean, torch.nan)
    if replicas < RANKED_FROM:
        half = _student(replicas) * math.sqrt(1 + 1 / replicas) * values.std(0)
        return mean - half, mean + half
    ordered, rank = values.sort(0).values, TAIL * (replicas + 1) - 1
    below, beyond = int(rank), rank % 1
    low, high = (
        ordered[below].lerp(ordered[below + 1], beyond),
        ordered[-1 - below].lerp(ordered[-2 - below], beyond),
    )
    return low.minimum(mean), high.maximum(mean)


def describe_interval(replicas: int, differ_by: str, is_confidence: bool) -> str:
    if is_confidence:
        return "Brackets are 95% confidence intervals for the effect on the mean forecast."
    if replicas == 1:
        return "There is no interval: this model has only its replicas' range, and the run has one replica."
    return (
        f"Brackets are no confidence intervals: they show where one more replica's effect would fall, "
        f"judged from these {replicas}, which differ by {differ_by}. "
        "For a confidence interval, use var, anchored or ssm."
    )
