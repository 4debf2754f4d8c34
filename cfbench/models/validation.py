"""Validation windows, the last part of the training data, and the hedges that they choose among.

A fit to single steps trusts the long run too much when habits change, as over a holiday. A *hedged* model
gives a share of each step to the value one season before.
"""

from __future__ import annotations

import torch
from torch import Tensor

VALIDATION_SHARE = 0.2
MAX_WINDOWS = 64
LEAST_GAIN = 0.005  # for which a costlier form is worth its extra coefficients
# The first that comes near the best is chosen. Validation holds few changes of habit,
# so once a hedge helps at all, the largest wins a tie.
HEDGES = (0.0, 0.35, 0.2, 0.1, 0.05)


def last_windows(length: int, typical_length: int, horizon: int) -> Tensor:
    """Their columns [windows, steps]."""
    held = max(int(VALIDATION_SHARE * typical_length), 1)
    steps = min(horizon, held)
    return torch.arange(length - steps * min(held // steps, MAX_WINDOWS), length).view(-1, steps)


def first_near_best(errors: Tensor, margin: float = LEAST_GAIN) -> int:
    return int((errors <= errors.min() * (1 + margin)).nonzero()[0])
