"""The two intervals of an effect: the 95% confidence interval, and the range of the replicas."""

from __future__ import annotations

import math

import torch
from torch import Tensor

TAIL = 0.025
RANKED_FROM = (
    39  # the fewest replicas whose extremes enclose one more 95% of the time, whatever their distribution
)


def student(count: int) -> float:
    """The 97.5% quantile for a sample of `count`."""
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, 1 - TAIL))


def confidence_interval(refits: Tensor, estimate: Tensor, of_data: bool = False) -> tuple[Tensor, Tensor]:
    """Low and high [...] from the effects [groups, ...] of `models.jackknife`'s refits.

    The refits are neither pooled nor penalised, so their centre differs a little from the model's own
    `estimate`. The interval is stretched to hold that too. With `of_data` they are `measured_refits`, which
    know no differences between series, so the estimate gets the same margin.
    """
    groups, loc = len(refits), refits.mean(0)
    half = student(groups) * math.sqrt(groups - 1) * refits.std(0, correction=0)
    margin = half * of_data
    return (loc - half).minimum(estimate - margin), (loc + half).maximum(estimate + margin)


def replica_interval(values: Tensor) -> tuple[Tensor, Tensor]:
    """Where one more replica would fall 95% of the time, from values [replicas, ...]; NaN from one."""
    replicas, mean = len(values), values.mean(0)
    if replicas == 1:
        return torch.full_like(mean, torch.nan), torch.full_like(mean, torch.nan)
    if replicas < RANKED_FROM:
        half = student(replicas) * math.sqrt(1 + 1 / replicas) * values.std(0)
        return mean - half, mean + half
    ordered, rank = values.sort(0).values, TAIL * (replicas + 1) - 1
    below, beyond = int(rank), rank % 1
    low, high = (
        ordered[below].lerp(ordered[below + 1], beyond),
        ordered[-1 - below].lerp(ordered[-2 - below], beyond),
    )
    return low.minimum(mean), high.maximum(mean)


def describe_interval(replicas: int, differ_by: str, is_confidence: bool, of_data: bool = False) -> str:
    if of_data:
        return (
            "Brackets are 95% confidence intervals: they span this model's effect and the one that the data "
            "shows, each with the data's sampling error."
        )
    if is_confidence:
        return "Brackets are 95% confidence intervals for the effect on the mean forecast."
    if replicas == 1:
        return "There is no interval: this model has only its replicas' range, and the run has one replica."
    return (
        f"Brackets are no confidence intervals: they show where one more replica's effect would fall, "
        f"judged from these {replicas}, which differ by {differ_by}. "
        "For a confidence interval, use var, anchored or ssm."
    )
