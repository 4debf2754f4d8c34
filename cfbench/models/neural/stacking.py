"""Running all replicas as one batch under `torch.vmap`, for the layers that it cannot take as they are."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

is_stacked: ContextVar[bool] = ContextVar("stacked", default=False)


@contextmanager
def stacked() -> Iterator[None]:
    token = is_stacked.set(True)
    try:
        yield
    finally:
        is_stacked.reset(token)


def lstm(layer: nn.LSTM, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """A one-layer LSTM's outputs [time, batch, width], and its last cell [batch, width].

    cuDNN's takes no replicas, and rounds to ten bits, so that a decoder would depart from it.
    """
    if inputs.is_cpu and not is_stacked.get():
        outputs, (_, cell) = layer(inputs)
        return outputs, cell[0]
    from_input, from_own, first_bias, second_bias = layer.parameters()
    gates = linear(inputs, from_input, first_bias + second_bias).float()
    return _Recurrence.apply(gates, from_own) if is_stacked.get() else _Recurrence.forward(gates, from_own)


class _Recurrence(torch.autograd.Function):
    """A way past `vmap`, which has no rule for the fused cell: this rule gets the replicas as a dimension."""

    @staticmethod
    def forward(gates: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        outputs, cell = _recur(gates[:, None], weight[None])
        return outputs[:, 0], cell[0]

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        """Autograd follows the rule's own operations."""

    @staticmethod
    def vmap(info: Any, dims: tuple[int, int], gates: Tensor, weight: Tensor) -> tuple[Any, tuple[int, int]]:
        return _recur(gates.movedim(dims[0], 1).contiguous(), weight.movedim(dims[1], 0)), (1, 0)


def _recur(gates: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Hidden states [time, replicas, batch, width] and the last cell, from the inputs' part of the gates."""
    hidden = cell = gates.new_zeros(*gates.shape[1:3], weight.shape[2])
    outputs, weight = [], weight.mT
    for from_input in gates:
        hidden, cell = _cell(from_input, torch.bmm(hidden, weight).float(), cell)
        outputs.append(hidden)
    return torch.stack(outputs), cell


def _cell(from_input: Tensor, from_own: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """c = σ(f) c + σ(i) tanh(g) and h = σ(o) tanh(c). On a GPU, by the one kernel behind `nn.LSTMCell`."""
    if cell.is_cuda:
        parts = torch.ops.aten._thnn_fused_lstm_cell(*(x.flatten(0, 1) for x in (from_input, from_own, cell)))
        return parts[0].view_as(cell), parts[1].view_as(cell)
    admit, keep, candidate, emit = (from_input + from_own).chunk(4, -1)
    cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell
