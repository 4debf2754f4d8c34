"""The one way in which a model reads lagged values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad


class LagFeatures(NamedTuple):
    """Feature k at step t is x[t − lags[k]]. With `channels`, it is x[channels[k], t − lags[k]]."""

    lags: Tensor  # [features] int64
    reach: int  # at least the largest lag
    channels: Tensor | None = None  # [features] int64

    @classmethod
    def of(cls, lags: Iterable[int]) -> LagFeatures:
        listed = list(lags)
        return cls(torch.tensor(listed, dtype=torch.long), max(listed, default=0))

    def read(self, values: Tensor, start: int = 0, before: float = torch.nan) -> Tensor:
        """The features of the steps from `start` on, with `before` for what precedes the first step.

        From values [..., time] to [..., features, steps]; with channels, from [channels, ..., time] to
        [features, ..., steps].
        """
        missing = max(self.reach - start, 0)
        padded = pad(values, (missing, 0), value=before) if missing else values
        windows, places = padded.unfold(-1, values.shape[-1] - start, 1), start + missing - self.lags
        return windows[..., places, :] if self.channels is None else windows[self.channels, ..., places, :]
