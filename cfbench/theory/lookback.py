"""Which past steps a recursion reads. With a lag of a year, they are few of those within its reach."""

from __future__ import annotations

import torch
from torch import Tensor


def past_steps(lags: Tensor, steps: int) -> Tensor:
    """Those that `steps` steps read, in order; the latest is -1."""
    times = torch.arange(steps)[:, None] - lags.unique()
    return times[times < 0].unique()


def places(lags: Tensor, steps: int) -> Tensor:
    """[steps, *lags.shape]: where each step finds its lags, on a line of `past_steps` and then the steps."""
    line = torch.cat([past_steps(lags, steps), torch.arange(steps)])
    return torch.searchsorted(line, torch.arange(steps).view(-1, *[1] * lags.dim()) - lags.contiguous())
