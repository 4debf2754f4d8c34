"""What a sensor does to a series: it sticks, and it rounds."""

from __future__ import annotations

import math

import torch
from torch import Tensor

_BY_CHANCE = 0.01  # the probability that a sound series has a run that counts as stuck
_COMMON = 0.1  # the share of new values that repeat, from which on none does


def stuck(values: Tensor) -> Tensor:
    """[time, variables] bool: the repeats in runs of one value that are too long for chance.

    If a new value repeats with probability p, n rows hold about n pᵏ runs of k repeats. Where repeats are
    common, as in a rounded series or a rate that is set, a long run is just a calm spell.
    """
    repeats = _repeats(values)
    runs = (~repeats).cumsum(0) - 1
    lengths = torch.zeros_like(runs).scatter_add_(0, runs, repeats.long())  # [run, variables]
    share = (lengths > 0).sum(0).clamp(min=1) / (~repeats & ~values.isnan()).sum(0)
    unlikely = lengths.gather(0, runs) * share.log() < math.log(_BY_CHANCE / len(values))
    return repeats & unlikely & (share < _COMMON)


def rounding_variance(values: Tensor) -> Tensor:
    """[variables]: step² / 12 for the median step, as far as values repeat.

    Without this floor on the noise, a fit would take each calm stretch for one without any.
    """
    changes = values.diff(dim=0).abs()
    step = changes.where(changes > 0, torch.nan).nanmedian(0).values.nan_to_num(0.0)
    return _repeats(values).sum(0) / (~values.isnan()).sum(0) * step.square() / 12


def _repeats(values: Tensor) -> Tensor:
    return values.diff(dim=0, prepend=values[:1] * torch.nan) == 0
