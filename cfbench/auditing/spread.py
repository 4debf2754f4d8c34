"""What the spread of replicas says about an effect: where one more replica's would fall, 95% of the time.

For bootstrap weights and posterior draws the truth stands in for one more replica, so this is the usual
interval of an estimate. One for the replicas' mean would shrink to nothing as more of them were fitted.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

from cfbench.models.interface import Forecaster

TAIL = 0.025
RANKED_FROM = 39  # the fewest replicas whose extremes enclose one more 95% of the time, whatever their law
ADVISED_REPLICAS = 10


def reach(replicas: int) -> float:
    """Half the width of Student's prediction interval, in standard deviations of the replicas."""
    from scipy.special import stdtrit

    return float(stdtrit(replicas - 1, 1 - TAIL)) * math.sqrt(1 + 1 / replicas)


def replica_interval(values: Tensor) -> tuple[Tensor, Tensor]:
    """Low and high [...] from values [replicas, ...]; NaN from a single replica."""
    replicas, mean = len(values), values.mean(0)
    if replicas == 1:
        return torch.full_like(mean, torch.nan), torch.full_like(mean, torch.nan)
    if replicas < RANKED_FROM:
        half = reach(replicas) * values.std(0)
        return mean - half, mean + half
    ordered, rank = values.sort(0).values, TAIL * (replicas + 1) - 1
    below, beyond = int(rank), rank % 1
    low, high = (
        ordered[below].lerp(ordered[below + 1], beyond),
        ordered[-1 - below].lerp(ordered[-2 - below], beyond),
    )
    return low.minimum(mean), high.maximum(mean)


def describe_interval(replicas: int, differ_by: str) -> str:
    if replicas == 1:
        return "There is no interval: it comes from the spread of replicas, and this run has only one."
    note = (
        f"The 95% interval is where one more replica's effect would fall, judged from these {replicas}, "
        f"which differ by {differ_by}. It leaves out the future's noise, and whatever they all get wrong, "
        "such as a cause that the model lacks."
    )
    if differ_by == Forecaster.replicas_differ_by:
        note += " Seeds share one set of data, so the truth may well lie outside it."
    if (wider := reach(replicas) / reach(ADVISED_REPLICAS)) >= 1.5:
        note += f" So few make it about {wider:.0f} times as wide as replicas={ADVISED_REPLICAS} would."
    return note
