"""A decoder-only Transformer (Vaswani et al., 2017) over lagged values, with a Student-t output.

Attention looks back a fixed number of steps, with a learnt bias for each distance, so decoding costs the
same at any horizon. The heads share their keys and values, which keeps each sample path's cache small.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from cfbench.errors import InputError, require_count, require_share
from cfbench.models.neural.dropout import Dropout
from cfbench.models.neural.forecaster import Neural
from cfbench.models.neural.network import Sizes, Step, StepNetwork
from cfbench.models.neural.window_spec import CALENDAR_CYCLES
from cfbench.preprocessing.target import ADJUSTMENTS


class AttentionBlock(nn.Module):
    def __init__(self, width: int, heads: int, reach: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.head_width, self.reach = heads, width // heads, reach
        self.attention_norm, self.dropout = nn.LayerNorm(width), Dropout(dropout)
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * self.head_width)
        self.mix = nn.Linear(width, width)
        # [heads, distance]: at first, each head looks less far back than the next.
        self.bias = nn.Parameter(-torch.arange(reach) / 2.0 ** torch.arange(heads)[:, None])
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.ReLU(inplace=True),
            nn.Linear(2 * width, width),
        )

    def project(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Queries [..., heads, head width], and keys beside values [..., 2 × head width]."""
        normed = self.attention_norm(inputs)
        return self.query(normed).unflatten(-1, (self.heads, -1)), self.key_value(normed)

    def finish(self, inputs: Tensor, attended: Tensor) -> Tensor:
        mixed = inputs + self.dropout(self.mix(attended.reshape(inputs.shape)))
        return mixed + self.dropout(self.feed_forward(mixed))

    def attend(self, queries: Tensor, keys_values: Tensor, bias: Tensor) -> Tensor:
        """Queries [batch, rows, head width] over [batch, time, 2 × head width], with a bias [rows, time]."""
        keys, values = keys_values.chunk(2, -1)
        return torch.baddbmm(bias, queries, keys.mT, alpha=self.head_width**-0.5).softmax(-1) @ values

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Outputs [batch, time, width], and the keys and values."""
        steps = torch.arange(inputs.shape[1], device=inputs.device)
        distance = steps[:, None] - steps
        distance = distance.where((distance >= 0) & (distance < self.reach), self.reach)
        bias = pad(self.bias, (0, 1), value=-torch.inf)[:, distance].transpose(0, 1).flatten(0, 1)
        queries, keys_values = self.project(inputs)
        return self.finish(inputs, self.attend(queries.flatten(1, 2), keys_values, bias)), keys_values


class TransformerNetwork(StepNetwork):
    stackable = True

    def __init__(self, sizes: Sizes, layers: int, heads: int, reach: int, dropout: float) -> None:
        super().__init__()
        self.reach = min(reach, sizes.context)
        self.blocks = nn.ModuleList(
            AttentionBlock(sizes.width, heads, self.reach, dropout) for _ in range(layers)
        )
        self.output = nn.Linear(sizes.width, sizes.outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        for block in self.blocks:
            inputs = block(inputs)[0]
        return self.output(inputs)

    def decoder(self, context: Tensor, samples: int) -> Step:
        rings, oldest = [], 0  # each [series × samples, reach, 2 × head width]
        for block in self.blocks:
            context, keys_values = block(context)
            rings.append(keys_values[:, -self.reach :].repeat_interleave(samples, 0))

        def step(inputs: Tensor) -> Tensor:
            nonlocal oldest
            hidden = inputs.flatten(0, 1)
            distance = (oldest - torch.arange(self.reach, device=inputs.device)) % self.reach
            for block, ring in zip(cast(Iterable[AttentionBlock], self.blocks), rings, strict=True):
                queries, ring[:, oldest] = block.project(hidden)
                hidden = block.finish(hidden, block.attend(queries, ring, block.bias[:, distance]))
            oldest = (oldest + 1) % self.reach
            return self.output(hidden).unflatten(0, (-1, samples))

        return step


class Transformer(Neural):
    def __init__(
        self,
        width: int = 32,
        layers: int = 2,
        heads: int = 2,
        reach: int = 16,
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
        for name, count in (("width", width), ("layers", layers), ("reach", reach)):
            require_count(f"model.{name}", count, most=4096)
        require_share("model.dropout", dropout)
        require_heads(heads, width)
        network = partial(TransformerNetwork, layers=layers, heads=heads, reach=reach, dropout=dropout)
        super().__init__(
            network,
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


def require_heads(heads: int, width: int) -> None:
    require_count("model.heads", heads)
    if width % heads:
        raise InputError(f"model.width ({width}) must be a multiple of model.heads ({heads}).")
