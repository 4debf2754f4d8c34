"""DeepAR (Salinas et al., 2020): an LSTM over lagged values, with a Student-t output."""

from __future__ import annotations

from functools import partial

from torch import Tensor, nn

from cfbench.errors import require_count, require_share
from cfbench.models.neural.forecaster import Neural
from cfbench.models.neural.network import Sizes, Step, StepNetwork


class DeepARNetwork(StepNetwork):
    def __init__(self, sizes: Sizes, layers: int, dropout: float) -> None:
        super().__init__()
        self.lstm = nn.LSTM(
            sizes.width, sizes.width, layers, batch_first=True, dropout=dropout * (layers > 1)
        )
        self.output = nn.Linear(sizes.width, sizes.outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.output(self.lstm(inputs)[0])

    def decoder(self, context: Tensor, samples: int) -> Step:
        state = tuple(part.repeat_interleave(samples, 1) for part in self.lstm(context)[1])

        def step(inputs: Tensor) -> Tensor:
            nonlocal state
            hidden, state = self.lstm(inputs.flatten(0, 1)[:, None], state)
            return self.output(hidden.view_as(inputs))

        return step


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
