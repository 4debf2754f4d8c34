"""Schedules of the learning rate that torch lacks."""

from __future__ import annotations

import math

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

WARM_UP_SHARE = 0.1


def one_cycle(optimizer: Optimizer, total_steps: int) -> LambdaLR:
    """A straight rise, then a cosine down to 0. Torch's OneCycleLR has one shape for both."""

    def share(step: int) -> float:
        done = min((step + 0.5) / total_steps, 1)
        fall = (1 + math.cos(math.pi * max(done - WARM_UP_SHARE, 0) / (1 - WARM_UP_SHARE))) / 2
        return min(done / WARM_UP_SHARE, fall)

    return LambdaLR(optimizer, share)
