"""Dropout that follows a key. `nn.Dropout` needs the global generator, which threads must take turns at."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor, nn

from cfbench.randomness import numpy_stream

_generator: ContextVar[np.random.Generator | None] = ContextVar("dropout", default=None)


@contextmanager
def keyed(*key: int | str) -> Iterator[None]:
    token = _generator.set(numpy_stream(*key))
    try:
        yield
    finally:
        _generator.reset(token)


class Dropout(nn.Module):
    """Outside `keyed`, as on a GPU, it is torch's own."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, inputs: Tensor) -> Tensor:
        if not (self.training and self.share):
            return inputs
        if (generator := _generator.get()) is None:
            return nn.functional.dropout(inputs, self.share)
        # Each raw 64-bit word serves as four draws.
        draws = generator.bit_generator.random_raw(-(-inputs.numel() // 4)).view(np.uint16)
        factors = (draws[: inputs.numel()] >= math.ceil(self.share * 2**16)) * np.float32(
            1 / (1 - self.share)
        )
        return inputs * torch.from_numpy(factors).view(inputs.shape).to(inputs)
