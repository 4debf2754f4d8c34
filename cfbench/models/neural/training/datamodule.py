"""A panel as Lightning's data: endless random windows, made where the module runs."""

from __future__ import annotations

from typing import Any

import lightning.pytorch as lightning
import torch

from cfbench import pool
from cfbench.data.limits import MAX_REPLICAS
from cfbench.data.loading import as_dataset, named
from cfbench.data.task import Dataset
from cfbench.errors import InputError, require_count
from cfbench.measurement.cross_effects import with_rivals_found
from cfbench.models.neural.recipe import VALIDATION_SHARE, NetworkForecaster
from cfbench.models.neural.training.loaders import Batch, BatchSource, OneBatch, WindowLoader, window_uniforms

BATCHES_PER_EPOCH = 50
VALIDATION_WINDOWS = 128


class ForecastDataModule(lightning.LightningDataModule):
    """Windows of `data` for a network, such as `cfbench.DeepAR()`. The test windows are never among them.

    `data`, `horizon`, `windows` and `layout` are as for `cfbench.audit`. Each replica has batches of its own.
    With `validation`, the last 15% of the training data is kept from training and gives `val_loss`.
    """

    def __init__(
        self,
        model: NetworkForecaster,
        data: Any,
        horizon: int | None = None,
        *,
        windows: int | None = None,
        replicas: int = 2,
        seed: int = 0,
        batch_size: int = 32,
        batches_per_epoch: int = BATCHES_PER_EPOCH,
        validation: bool = True,
        **layout: Any,
    ) -> None:
        super().__init__()
        if not isinstance(model, NetworkForecaster):
            raise InputError(
                f"Lightning trains networks, such as cfbench.DeepAR(), not {type(model).__name__}."
            )
        require_count("replicas", replicas, most=MAX_REPLICAS)
        require_count("seed", seed, least=0)
        require_count("batch_size", batch_size, most=65_536)
        require_count("batches_per_epoch", batches_per_epoch)
        self.model, self.replicas, self.seed, self.validation = model, replicas, seed, validation
        self.batch_size, self.batches_per_epoch = batch_size, batches_per_epoch
        self._resumed_at = 0
        self._loader: WindowLoader | None = None
        with pool.workers():
            self.dataset = with_rivals_found(
                as_dataset(named(data, horizon, windows), horizon, windows, seed, layout)
            )
            self.recipe = model.recipe(self.dataset.train, self.dataset.horizon)
        self._validation_steps = int(VALIDATION_SHARE * self.recipe.train.typical_length())

    def load(self, seed: int) -> Dataset:
        """So that `cfbench.audit` takes it as data."""
        return self.dataset

    @property
    def split(self) -> int:
        """The first column of the validation data, if it lies before the end."""
        return self.recipe.train.length - self._validation_steps * self.validation

    @property
    def validates(self) -> bool:
        return self.split < self.recipe.train.length

    def train_dataloader(self) -> WindowLoader:
        sampler = self.recipe.sampler(0, self.split, self._device, training=True)
        share = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        source = BatchSource(sampler, self.seed, self.replicas, self.batch_size, self._device)
        self._loader = WindowLoader(source, self.batches_per_epoch, *share, self._resumed_at)
        return self._loader

    def val_dataloader(self) -> Any:
        """One batch, the same for every replica, process and epoch."""
        if not self.validates:
            return []
        sampler = self.recipe.sampler(self.split, self.recipe.train.length, self._device, training=False)
        examples = sampler(
            window_uniforms(VALIDATION_WINDOWS, self.seed, "validation").to(self._device), None
        )
        return OneBatch(
            Batch(examples._make(part.expand(self.replicas, *part.shape) for part in examples), 0)
        )

    def state_dict(self) -> dict[str, int]:
        """Lightning does not restore a loader's own state if a scheduler has already asked for its length."""
        return self._loader.state_dict() if self._loader else {}

    def load_state_dict(self, state_dict: dict[str, int]) -> None:
        self._resumed_at = state_dict.get("position", 0)

    @property
    def _device(self) -> torch.device:
        return self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
