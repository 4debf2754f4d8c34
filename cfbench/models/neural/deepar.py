"""DeepAR (Salinas et al., 2020): an LSTM over lagged values, with a Student-t output."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from cfbench.errors import require_count, require_share
from cfbench.models.neural.dropout import Dropout
from cfbench.models.neural.forecaster import Neural
from cfbench.models.neural.network import Parts, Sizes, StepNetwork
from cfbench.models.neural.stacking import lstm
from cfbench.models.neural.window_spec import CALENDAR_CYCLES
from cfbench.preprocessing.target import ADJUSTMENTS


class DeepARNetwork(StepNetwork):
    stackable = True

    def __init__(self, sizes: Sizes, layers: int, dropout: float, hidden: int | None = None) -> None:
        super().__init__()
        hidden = hidden or sizes.width
        self.layers = nn.ModuleList(nn.LSTM(hidden if k else sizes.width, hidden) for k in range(layers))
        self.dropout, self.output = Dropout(dropout), nn.Linear(hidden, sizes.outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.last(inputs, inputs.shape[1])

    def last(self, inputs: Tensor, steps: int) -> Tensor:
        hidden = inputs.transpose(0, 1)
        for depth, layer in enumerate(self.layers):
            hidden = lstm(cast(nn.LSTM, layer), self.dropout(hidden) if depth else hidden)[0]
        return self.output(hidden[-steps:]).transpose(0, 1)

    def _states(self, context: Tensor) -> Tensor:
        """Each layer's hidden state and cell after the context [2, layers, series, width]."""
        hidden = context.transpose(0, 1)
        states = context.new_zeros(2, len(self.layers), len(context), self.output.in_features)
        for depth, layer in enumerate(self.layers if len(hidden) else ()):
            hidden, states[1, depth] = lstm(cast(nn.LSTM, layer), hidden)
            states[0, depth] = hidden[-1]
        return states

    def decoder_of_parts(self, context: Tensor, samples: int) -> Callable[[Parts], Tensor]:
        """The LSTM's equations on columns, so that the first layer reads only what differs between paths."""
        hidden, cells = self._states(context).mT.repeat_interleave(samples, 3)  # each [layers, width, paths]
        width = hidden.shape[1]
        # tanh(x) = 2 sigmoid(2x) − 1 is much cheaper. So cells are kept doubled, and hidden states halved.
        hidden, cells = hidden.div_(2), cells.mul_(2)
        doubled = context.new_tensor([1, 1, 2, 1]).repeat_interleave(width)[:, None]
        weights = [[doubled * w.view(4 * width, -1) for w in layer.parameters()] for layer in self.layers]
        biases = [first + second for _, _, first, second in weights]
        from_input, from_own = weights[0][0], 2 * weights[0][1]
        from_both = [2 * torch.cat(layer[:2], 1) for layer in weights[1:]]

        def step(parts: Parts) -> Tensor:
            for depth, cell in enumerate(cells):
                if depth:
                    gates = torch.addmm(
                        biases[depth], from_both[depth - 1], hidden[depth - 1 : depth + 1].flatten(0, 1)
                    )
                else:
                    shared = torch.addmm(biases[0].T, parts.shared, from_input.T)
                    gates = Parts(shared, from_input @ parts.weights, parts.sampled).columns()
                    gates.addmm_(from_own, hidden[0])
                admit, keep, candidate, emit = gates.sigmoid_().chunk(4)
                cell.mul_(keep).addcmul_(admit, candidate.sub_(0.5), value=4)
                torch.sigmoid(cell, out=hidden[depth]).sub_(0.5).mul_(emit)
            outputs = torch.addmm(self.output.bias[:, None], self.output.weight, hidden[-1], alpha=2)
            return outputs.T.unflatten(0, (-1, samples))

        return step


class DeepAR(Neural):
    def __init__(
        self,
        width: int = 40,
        layers: int = 2,
        dropout: float = 0.0,
        context: int | None = None,
        target: str = "auto",
        slips: float = 0.0,
        log: bool | None = None,
        adjust: Sequence[str] = ADJUSTMENTS,
        early_stopping: bool = True,
        scale_floor: bool = True,
        calendar_cycles: int = CALENDAR_CYCLES,
    ) -> None:
        require_count("model.layers", layers, most=16)
        require_share("model.dropout", dropout)
        self.layers, self.dropout = layers, dropout
        super().__init__(
            partial(DeepARNetwork, layers=layers, dropout=dropout),
            width,
            None,
            context,
            target,
            slips,
            log,
            adjust,
            early_stopping,
            scale_floor,
            calendar_cycles,
        )
