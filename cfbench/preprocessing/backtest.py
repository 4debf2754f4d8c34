"""Validation windows: the last part of the training data, on which a model chooses among its options."""

from __future__ import annotations

import torch
from torch import Tensor

VALIDATION_SHARE = 0.2
MAX_WINDOWS = 64
LEAST_GAIN = 0.005  # for which a costlier option is worth its extra coefficients


def last_windows(length: int, typical_length: int, horizon: int) -> Tensor:
    """Their columns [windows, steps]."""
    held = max(int(VALIDATION_SHARE * typical_length), 1)
    steps = min(horizon, held)
    return torch.arange(length - steps * min(held // steps, MAX_WINDOWS), length).view(-1, steps)


def first_near_best(errors: Tensor, margin: float) -> int:
    """The first option whose error is within the share `margin` of the lowest."""
    return int((errors <= errors.min() * (1 + margin)).nonzero()[0])
