"""One replica's trainable parts: inputs, network and head."""

from __future__ import annotations

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from cfbench.data import masked
from cfbench.errors import ModelError
from cfbench.models.neural.heads import Head
from cfbench.models.neural.inputs import Features, InputProjection
from cfbench.models.neural.network import HorizonNetwork, StepNetwork
from cfbench.models.neural.recipe import ReplicaModel
from cfbench.models.neural.window_spec import WindowSpec
from cfbench.models.neural.windows import Windows
from cfbench.randomness import stream


class Examples(NamedTuple):
    channels: Tensor  # [batch, channels, time]
    fixed: Tensor  # [batch, features]
    target: Tensor  # [batch, steps]
    scored: Tensor  # [batch, steps] bool
    intermittent: Tensor  # [batch, 1] bool


class Model(ReplicaModel):
    def __init__(self, spec: WindowSpec, width: int, network: nn.Module, head: Head) -> None:
        super().__init__()
        self.spec, self.inputs, self.network, self.head = (
            spec,
            InputProjection(spec, width),
            network,
            head,
        )
        self.direct, self.stackable = isinstance(network, HorizonNetwork), bool(network.stackable)

    def known_inputs(self, windows: Windows) -> Tensor:
        """[batch, context + steps ahead, width], from what is known when the forecast starts."""
        return self.inputs(self.inputs.features(self._without_future(windows)))

    @torch.no_grad()
    def require_sound_network(self) -> None:
        """A network that sees the value it predicts would train well and forecast nonsense."""
        name, context = type(self.network).__name__, self.spec.context
        inputs, later = torch.randn(
            2, 2, context + self.spec.span, self.inputs.width, generator=stream("probe")
        )
        outputs = self.network.eval()(inputs)
        expected = [2, self.spec.span + (0 if self.direct else context), self.head.outputs]
        found = list(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
        if found != expected:
            raise ModelError(
                f"{name}.forward must return {expected} for inputs {list(inputs.shape)}, not {found}."
            )
        changed = self.network(torch.cat([inputs[:, :context], later[:, context:]], 1))
        if not self.direct and not changed[:, :context].allclose(
            outputs[:, :context], atol=1e-5, equal_nan=True
        ):
            raise ModelError(f"{name}'s outputs depend on later inputs. Make it causal, or a HorizonNetwork.")
        self.network.train()

    def examples(self, windows: Windows, counted: Tensor) -> Examples:
        """The observed steps that are `counted` [batch, time] are scored."""
        steps = self.spec.span if self.direct else self.spec.scored_steps
        channels, fixed = self.inputs.features(self._without_future(windows) if self.direct else windows)
        scored = (windows.observed & counted)[:, -steps:] & (windows.scale > 0)[:, None]
        target = self._target(windows)[:, -steps:]
        return Examples(channels.transpose(0, 1), fixed, target, scored, windows.intermittent[:, None])

    def forward(self, examples: Examples) -> Tensor:
        """Mean negative log-likelihood."""
        inputs = self.inputs(Features(examples.channels.transpose(0, 1), examples.fixed))
        steps = examples.target.shape[1]
        outputs = self.network(inputs) if self.direct else cast(StepNetwork, self.network).last(inputs, steps)
        losses = self.head.loss(outputs.float(), examples.target, examples.intermittent)
        return masked.mean(losses.flatten(), examples.scored.flatten())

    def _without_future(self, windows: Windows) -> Windows:
        before = torch.arange(windows.level.shape[1], device=windows.level.device) < self.spec.history
        return windows._replace(level=windows.level * before, change=windows.change * before)

    def last_season(self, windows: Windows) -> Tensor:
        """The last season before the origin, repeated over the steps ahead [batch, steps]."""
        origin, season = self.spec.history, self.spec.season
        ahead = torch.arange(windows.level.shape[1] - origin, device=windows.level.device)
        return windows.level[:, origin - season + ahead % season]

    def _target(self, windows: Windows) -> Tensor:
        if not self.spec.predicts_change:
            return windows.level
        if not self.direct:
            return windows.change
        return (windows.level[:, self.spec.history :] - self.last_season(windows)) / windows.change_unit[
            :, None
        ]
