"""What a network must provide. A forward pass is enough."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

Step = Callable[[Tensor], Tensor]  # inputs [series, samples, width] to outputs [series, samples, outputs]


class Sizes(NamedTuple):
    width: int  # of the inputs at each step
    outputs: int  # parameters of the predictive distribution at each step
    context: int  # steps before the forecast starts
    horizon: int


class Parts(NamedTuple):
    """One step's inputs while decoding, before they are summed. Paths are series × samples."""

    shared: Tensor  # [series, width]
    weights: Tensor  # [width, features]
    sampled: Tensor  # [features, paths]

    def columns(self) -> Tensor:
        """The inputs [width, paths]."""
        samples = self.sampled.shape[1] // len(self.shared)
        repeated = self.shared.T[..., None].repeat(1, 1, samples)
        return repeated.flatten(1).addmm_(self.weights, self.sampled)

    def rows(self) -> Tensor:
        """The inputs [series, samples, width]."""
        return (
            (self.sampled.T @ self.weights.T).unflatten(0, (len(self.shared), -1)).add_(self.shared[:, None])
        )


class StepNetwork(nn.Module):
    """Forecasts one step ahead, and is fed its own samples.

    `forward` maps inputs [batch, time, width] to outputs [batch, time, outputs]. An output must not depend
    on later inputs, which hold the value that it predicts.
    """

    # Whether `torch.vmap` can run it and it never waits for the host. A GPU then trains all replicas as one.
    stackable = False

    def last(self, inputs: Tensor, steps: int) -> Tensor:
        """The outputs of the last steps, which are all that training needs. Override it for speed."""
        return self(inputs)[:, -steps:]

    def decoder(self, context: Tensor, samples: int) -> Step:
        """A function that takes each next step's inputs in turn, after `context` [series, time, width].

        This one repeats the forward pass, over no more steps than training shows. Override it for speed.
        """
        longest = 2 * context.shape[1]
        seen = context.repeat_interleave(samples, 0)

        def step(inputs: Tensor) -> Tensor:
            nonlocal seen
            seen = torch.cat([seen, inputs.flatten(0, 1)[:, None]], 1)[:, -longest:]
            return self(seen)[:, -1].unflatten(0, (-1, samples))

        return step

    def decoder_of_parts(self, context: Tensor, samples: int) -> Callable[[Parts], Tensor]:
        """As `decoder`, for a network that gains from summing the inputs in its own way."""
        step = self.decoder(context, samples)
        return lambda parts: step(parts.rows())


class HorizonNetwork(nn.Module):
    """Forecasts the whole horizon at once.

    `forward` maps inputs [batch, context + horizon, width] to outputs [batch, horizon, outputs]. Inputs over
    the horizon hold only what is known when the forecast starts.
    """

    stackable = False  # see `StepNetwork`
