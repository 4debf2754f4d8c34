"""The sizes of an effect, which mean the same in an audit and in a what-if answer.

    effect_total = Σ (intervened − plain)        effect_relative = effect_total ÷ Σ |plain|

Sums run over the horizon, and over the series that are changed or move. The absolute value keeps a rise
positive where the target is negative.
"""

from __future__ import annotations

import torch
from torch import Tensor


def involved(changed: Tensor, plain: Tensor, intervened: Tensor) -> Tensor:
    """[series], from the `changed` [series] and forecasts [replicas, series, ...]."""
    return changed | (intervened != plain).any(0).flatten(1).any(1)


def relative(effect: Tensor, plain: Tensor) -> Tensor:
    """[replicas, ...], from both [replicas, ..., cells]. It is NaN where all plain forecasts are 0."""
    size = plain.abs().sum(-1).mean(0)
    return effect.sum(-1) / size.where(size > 0, torch.nan)
