"""The scale on which series are pooled: each on its own, or all on one."""

from __future__ import annotations

import math

import torch

from cfbench.data import masked
from cfbench.data.panel import Panel
from cfbench.preprocessing.target import TargetTransform

FARTHEST_MEANS = 5.0  # in a series' deviations: series further apart share no range to learn one process on


def common_scaling(train: Panel, own: TargetTransform) -> tuple[TargetTransform, Panel] | None:
    """One loc and scale for all series, or None if they lie too far apart.

    If they follow one process, each one's own mean and deviation would only add sampling error. A series
    keeps its own scale, the size of its steps, only if that differs more between series than within them.
    """
    if train.series == 1:
        return own, train
    change, both = masked.changes(train.values * own.scale[:, None], train.observed, 1)
    first = both & (2 * both.cumsum(1) <= both.sum(1, keepdim=True))
    logs = (
        torch.stack([masked.mean(change.square(), part) for part in (both, first, both & ~first)]).log() / 2
    )
    if not logs.isfinite().all() or own.intermittent.any():
        return None
    sampling_variance = (logs[1] - logs[2]).square().mean() / 4
    differ = logs[0].var() > sampling_variance * (1 + 8 / math.sqrt(train.series))
    unit = logs[0].exp() if differ else logs[0].mean().exp().expand(train.series)
    centres, std = own.loc / unit, (own.scale / unit).median()
    if centres.std() > FARTHEST_MEANS * std:
        return None
    return own.rescaled(train, centres.mean() * unit, std * unit)
