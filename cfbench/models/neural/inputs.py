"""The linear layer that turns lags, calendar and covariates into a network's inputs."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from cfbench.models.neural.window_spec import WindowSpec
from cfbench.models.neural.windows import Windows
from cfbench.preprocessing.lags import LagFeatures

SCALE_FEATURES = 3
TARGET_CHANNELS = 2  # level and change: the only inputs that differ between sample paths


class Features(NamedTuple):
    """What the layer reads of some windows. No weight has touched it."""

    channels: Tensor  # [channels, batch, time]
    fixed: Tensor  # [batch, features]


class InputProjection(nn.Module):
    """Linear, so that decoding can project what all sample paths share once and add the rest."""

    def __init__(self, spec: WindowSpec, width: int) -> None:
        super().__init__()
        self.spec, self.width = spec, width
        known, past = spec.coding.width("known"), spec.coding.width("past")
        near = sorted({1, spec.season})
        # The lags at which each channel is read, in the order of `_channels`.
        lags = [spec.lags] * TARGET_CHANNELS + [near] + [[0]] * (2 * len(spec.calendar) + known)
        lags += [[0, *near]] * known + [sorted({*spec.lags[:3], *near})] * (past + bool(past))
        self.channel: Tensor
        self.lag: Tensor
        self.register_buffer("channel", torch.tensor([c for c, some in enumerate(lags) for _ in some]), False)
        self.register_buffer("lag", torch.tensor([lag for some in lags for lag in some]), False)
        self.moving = nn.Linear(len(self.lag), width)
        self.fixed = nn.Linear(SCALE_FEATURES + spec.coding.width("static"), width, bias=False)

    def features(self, windows: Windows) -> Features:
        return Features(self._channels(windows), self._fixed_features(windows))

    def forward(self, features: Features) -> Tensor:
        """[batch, context + steps ahead, width]; each position sees the target before its own step."""
        start = self.spec.history - self.spec.context
        lagged = LagFeatures(self.lag, start, self.channel).read(features.channels, start)
        steps = lagged.shape[2]
        fixed = linear(features.fixed, self.fixed.weight, self.moving.bias)
        return linear(lagged.flatten(1).T, self.moving.weight).unflatten(0, (-1, steps)) + fixed[:, None]

    def target_weights(self) -> Tensor:
        """[lags, TARGET_CHANNELS, width]: what a step's level and change add to later steps' inputs."""
        count = len(self.spec.lags)
        return self.moving.weight[:, : TARGET_CHANNELS * count].unflatten(1, (-1, count)).permute(2, 1, 0)

    def _channels(self, windows: Windows) -> Tensor:
        """[channels, batch, time]"""
        origin, known, past = self.spec.history, windows.known, windows.past
        recent = slice(origin - self.spec.scaling_steps, origin)
        before = torch.arange(known.shape[1], device=known.device)[:, None] < origin
        # Steps ahead count as observed: decoding fills every one with a sample.
        series = [windows.level, windows.change, (~windows.observed & before[:, 0]).float()]
        wide = [windows.calendar, known, known - known[:, recent].mean(1, keepdim=True)]
        if past.shape[2]:
            wide += [
                (past - past[:, recent].mean(1, keepdim=True)) * before,
                (~before).expand(len(past), -1, 1),
            ]
        return torch.cat([torch.stack(series), *(part.permute(2, 0, 1) for part in wide)])

    def _fixed_features(self, windows: Windows) -> Tensor:
        scale = windows.scale.where(windows.scale > 0, self.spec.typical_deviation)
        size = (scale / self.spec.typical_deviation).log().asinh() / 2
        height = (windows.loc / scale).asinh() / 2
        scales = torch.stack([size.float(), height.float(), windows.change_unit.log() / 2], 1)
        return torch.cat([scales, windows.static], 1)
