"""WaveNet (van den Oord et al., 2016): gated, dilated causal convolutions with a categorical output."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from cfbench.errors import require_count
from cfbench.models.neural.forecaster import Neural
from cfbench.models.neural.network import Parts, Sizes, StepNetwork
from cfbench.models.neural.stacking import is_stacked
from cfbench.models.neural.window_spec import CALENDAR_CYCLES
from cfbench.preprocessing.target import ADJUSTMENTS


def affine(weight: Tensor, bias: Tensor, columns: Tensor) -> Tensor:
    return torch.addmm(bias[:, None], weight, columns)


def convolution(on_now: Tensor, on_earlier: Tensor, bias: Tensor, now: Tensor, earlier: Tensor) -> Tensor:
    """One of width 2, as two matrix products on inputs [width, columns].

    `earlier` may have fewer columns, each of which then serves several consecutive ones of `now`.
    """
    mixed = affine(on_earlier, bias, earlier)
    if (sharing := now.shape[1] // earlier.shape[1]) > 1:
        mixed = mixed[..., None].expand(-1, -1, sharing).contiguous().flatten(1)
    # In place saves a copy, but neither vmap nor autocast allows it.
    in_place = mixed.dtype == on_now.dtype and not is_stacked.get()
    return mixed.addmm_(on_now, now) if in_place else mixed.addmm(on_now, now)


class GatedLayer(nn.Module):
    """Channels come first, so that the halves of the convolution are contiguous."""

    def __init__(self, width: int, dilation: int, is_last: bool) -> None:
        super().__init__()
        self.dilation = dilation
        self.now, self.earlier = nn.Linear(width, 2 * width, bias=False), nn.Linear(width, 2 * width)
        self.residual = None if is_last else nn.Linear(width, width, bias=False)

    def forward(self, now: Tensor, earlier: Tensor) -> tuple[Tensor, Tensor]:
        """The next layer's input and the gated activation, from inputs; all [width, columns]."""
        mixed = convolution(self.now.weight, self.earlier.weight, self.earlier.bias, now, earlier)
        signal, gate = mixed.sigmoid_().chunk(2)
        gated = (signal - 0.5).mul_(4) * gate  # a scaled tanh, from the much cheaper sigmoid
        return now if self.residual is None else now.addmm(self.residual.weight, gated), gated


class DilatedStack(StepNetwork):
    """Layers whose dilations double from 1, each called as a `GatedLayer` is."""

    stackable = True
    layers: nn.ModuleList
    output: nn.Linear

    def mixed(self, skips: list[Tensor]) -> Tensor:
        """What `output` reads [columns, width], from the stack's input and each layer's gated activation."""
        raise NotImplementedError

    def forward(self, inputs: Tensor) -> Tensor:
        return self.last(inputs, inputs.shape[1])

    def last(self, inputs: Tensor, steps: int) -> Tensor:
        hidden = self.mixed(self._convolve(inputs, steps)[1])
        return self.output(hidden.unflatten(0, (steps, -1)).transpose(0, 1).contiguous())

    def _convolve(self, inputs: Tensor, steps: int) -> tuple[list[Tensor], list[Tensor]]:
        """Each layer's last `dilation` inputs, and the last steps' skip connections; [width, time × batch].

        A layer works only on the steps that those depend on.
        """
        now, batch = inputs.permute(2, 1, 0).flatten(1), len(inputs)
        latest, skips, reach = [], [now[:, -steps * batch :]], 2 ** len(self.layers) - 1
        for layer in cast(Iterable[GatedLayer], self.layers):
            reach, delay = reach - layer.dilation, layer.dilation * batch
            needed = min((steps + reach) * batch, now.shape[1])
            line = pad(now, (missing, 0)) if (missing := needed + delay - now.shape[1]) > 0 else now
            latest.append(line[:, -delay:])
            now, gated = layer(now[:, -needed:], line[:, -needed - delay : -delay])
            skips.append(gated[:, -steps * batch :])
        return latest, skips

    def decoder_of_parts(self, context: Tensor, samples: int) -> Callable[[Parts], Tensor]:
        series = len(context)
        # Each layer's last `dilation` inputs, oldest first. Those of the context are not yet per sample.
        queues = [deque(latest.split(series, 1)) for latest in self._convolve(context, 1)[0]]

        def step(parts: Parts) -> Tensor:
            now = parts.columns()
            skips = [now]
            for layer, queue in zip(self.layers, queues, strict=True):
                queue.append(now)
                now, gated = layer(now, queue.popleft())
                skips.append(gated)
            return self.output(self.mixed(skips)).unflatten(0, (series, samples))

        return step


class WaveNetNetwork(DilatedStack):
    def __init__(self, sizes: Sizes, skip_width: int, layers: int | None) -> None:
        super().__init__()
        layers = layers or max(sizes.context.bit_length() - 1, 1)  # as many as the context can fill
        self.layers = nn.ModuleList(GatedLayer(sizes.width, 2**k, k == layers - 1) for k in range(layers))
        self.skip = nn.Linear((layers + 1) * sizes.width, skip_width)
        self.hidden = nn.Linear(skip_width, skip_width)
        self.output = nn.Linear(skip_width, sizes.outputs)

    def mixed(self, skips: list[Tensor]) -> Tensor:
        skipped = affine(self.skip.weight, self.skip.bias, torch.cat(skips)).relu_()
        return affine(self.hidden.weight, self.hidden.bias, skipped).relu_().T


class WaveNet(Neural):
    def __init__(
        self,
        width: int = 24,
        skip_width: int = 32,
        layers: int | None = None,
        bins: int = 64,
        context: int | None = None,
        target: str = "auto",
        slips: float = 0.0,
        log: bool | None = None,
        adjust: Sequence[str] = ADJUSTMENTS,
        early_stopping: bool = True,
        scale_floor: bool = True,
        calendar_cycles: int = CALENDAR_CYCLES,
    ) -> None:
        require_count("model.skip_width", skip_width, most=4096)
        require_count("model.bins", bins, least=8)
        if layers is not None:
            require_count("model.layers", layers, most=12)
        super().__init__(
            partial(WaveNetNetwork, skip_width=skip_width, layers=layers),
            width,
            bins,
            context,
            target,
            slips,
            log,
            adjust,
            early_stopping,
            scale_floor,
            calendar_cycles,
        )
