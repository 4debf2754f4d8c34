"""DeepAR (Salinas et al., 2020): an LSTM over lagged values, with a Student-t output."""

from __future__ import annotations

from functools import partial
from typing import Any

from torch import Tensor, nn

from cfbench.errors import require_count, require_share
from cfbench.models.neural.dropout import Dropout
from cfbench.models.neural.forecaster import Neural
from cfbench.models.neural.network import Sizes, Step, StepNetwork


class DeepARNetwork(StepNetwork):
    def __init__(self, sizes: Sizes, layers: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.LSTM(sizes.width, sizes.width) for _ in range(layers))
        self.dropout, self.output = Dropout(dropout), nn.Linear(sizes.width, sizes.outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.output(self._run(inputs.transpose(0, 1), [None] * len(self.layers))).transpose(0, 1)

    def _run(self, hidden: Tensor, states: list[Any]) -> Tensor:
        """[time, batch, width] through the layers, whose `states` are brought up to date."""
        for depth, layer in enumerate(self.layers):
            hidden, states[depth] = layer(self.dropout(hidden) if depth else hidden, states[depth])
        return hidden

    def decoder(self, context: Tensor, samples: int) -> Step:
        states: list[Any] = [None] * len(self.layers)
        self._run(context.transpose(0, 1), states)
        states = [tuple(part.repeat_interleave(samples, 1) for part in state) for state in states]
        return lambda inputs: self.output(self._run(inputs.flatten(0, 1)[None], states).view_as(inputs))


class DeepAR(Neural):
    def __init__(
        self,
        width: int = 40,
        layers: int = 2,
        dropout: float = 0.0,
        context: int | None = None,
        target: str = "auto",
    ) -> None:
        require_count("model.layers", layers, most=16)
        require_share("model.dropout", dropout)
        super().__init__(partial(DeepARNetwork, layers=layers, dropout=dropout), width, None, context, target)
