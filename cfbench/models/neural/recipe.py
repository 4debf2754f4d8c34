"""What every network gives the Lightning modules: its model, its examples and its rules."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from cfbench.data.panel import Panel
from cfbench.models.interface import FitSettings, Forecaster, Replica

# From uniforms [`UNIFORMS_PER_WINDOW`, windows], and in training each window's place [windows] in the
# endless sequence of them, to a named tuple of tensors [windows, ...].
Sampler = Callable[[Tensor, Tensor | None], Any]
UNIFORMS_PER_WINDOW = 5
VALIDATION_SHARE = 0.15


class ReplicaModel(nn.Module):
    """One replica's weights. `forward` maps a batch of a `Sampler`'s examples to their mean loss."""

    stackable = False  # see `StepNetwork.stackable`


class Recipe(ABC):
    """What a network makes of one training panel."""

    train: Panel
    chosen: dict[str, Any]  # for the settings left open

    @abstractmethod
    def model(self, seed: int, replica: int) -> ReplicaModel: ...

    @abstractmethod
    def sampler(self, start: int, stop: int, device: torch.device, training: bool) -> Sampler:
        """Of windows whose loss counts only the columns from `start` to `stop`."""

    @abstractmethod
    def replica(self, model: Any, device: torch.device) -> Replica: ...

    @abstractmethod
    def steps(self, batch_size: int) -> int:
        """How many to train for, where the user does not say."""

    def could_overfit(self, steps: int, batch_size: int) -> bool:
        """Whether validation windows should pick the weights, where the user does not say."""
        return False


class NetworkForecaster(Forecaster):
    """A forecaster that `ForecastModule` trains."""

    most_steps: int
    learning_rate: float
    clip_algorithm = "norm"  # Lightning's `gradient_clip_algorithm`, where the Trainer names none
    keeps_best_epoch = False  # by the training loss, where there are no validation windows

    @abstractmethod
    def recipe(self, train: Panel, horizon: int) -> Recipe: ...

    @abstractmethod
    def optimizer(self, parameters: Iterable[Tensor], lr: float) -> torch.optim.Optimizer: ...

    @abstractmethod
    def scheduler(self, optimizer: torch.optim.Optimizer, total_steps: int) -> Any: ...

    def fit(self, train: Panel, settings: FitSettings) -> list[Replica]:
        from cfbench.models.neural.training import trainer  # Lightning takes seconds to import

        return trainer.fit(self, train, settings)

    @abstractmethod
    def extended(self, replicas: Sequence[Replica], panel: Panel, settings: FitSettings) -> list[Replica]:
        """The same weights serve other series."""
