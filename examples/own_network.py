"""Two networks from outside the package. Each is only a forward pass."""

from torch import Tensor, nn

import cfbench


class GRU(cfbench.StepNetwork):
    """One step ahead: cfbench feeds it its own samples."""

    def __init__(self, sizes: cfbench.Sizes, hidden: int = 32) -> None:
        super().__init__()
        self.gru = nn.GRU(sizes.width, hidden, batch_first=True)
        self.output = nn.Sequential(nn.Dropout(0.1), nn.Linear(hidden, sizes.outputs))

    def forward(self, inputs: Tensor) -> Tensor:  # [batch, time, width] to [batch, time, outputs]
        return self.output(self.gru(inputs)[0])


class MLP(cfbench.HorizonNetwork):
    """The whole horizon at once."""

    def __init__(self, sizes: cfbench.Sizes, hidden: int = 128) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Flatten(),
            nn.Linear((sizes.context + sizes.horizon) * sizes.width, hidden),
            nn.GELU(),
            nn.Linear(hidden, sizes.horizon * sizes.outputs),
            nn.Unflatten(1, (sizes.horizon, sizes.outputs)),
        )

    def forward(
        self, inputs: Tensor
    ) -> Tensor:  # [batch, context + horizon, width] to [batch, horizon, outputs]
        return self.layers(inputs)
