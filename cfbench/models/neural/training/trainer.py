"""The Trainer behind `cfbench train` and `cfbench.audit`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import lightning.pytorch as lightning
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.loggers.logger import DummyLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from cfbench import pool, progress
from cfbench.data.panel import Panel
from cfbench.data.task import Dataset
from cfbench.errors import InputError
from cfbench.models.interface import CheckpointStore, FitSettings, Replica, State, Training
from cfbench.models.neural.recipe import NetworkForecaster
from cfbench.models.neural.training.checkpointing import IN_THE_STORE, SaveRegularly, ShowProgress, StoreIO
from cfbench.models.neural.training.datamodule import BATCHES_PER_EPOCH, ForecastDataModule
from cfbench.models.neural.training.manners import PlainSignals, lightning_hushed
from cfbench.models.neural.training.module import ForecastModule
from cfbench.models.neural.training.processes import StartedProcesses, beside_others

LEAST_EPOCHS = 30  # so that a short training too is validated often


def fit(network: NetworkForecaster, train: Panel, settings: FitSettings) -> list[Replica]:
    training, store = settings.training, settings.checkpoints
    dataset = Dataset("training", train, settings.horizon, windows=0, rivals=())
    data = ForecastDataModule(
        network, dataset, replicas=settings.replicas, seed=settings.seed, batch_size=training.batch_size
    )
    callbacks, epochs = training.made_callbacks(), training.options.get("max_epochs")
    steps = training.max_steps or (None if epochs else data.recipe.steps(training.batch_size))
    if steps and not epochs:  # a checkpoint is saved within an epoch, which so needs two batches
        data.batches_per_epoch = min(max(steps // LEAST_EPOCHS, 2), BATCHES_PER_EPOCH)
    total = min(filter(None, (steps, epochs and epochs * BATCHES_PER_EPOCH)))
    is_watched = any(getattr(callback, "monitor", None) == "val_loss" for callback in callbacks)
    data.validation = is_watched or data.recipe.could_overfit(total, training.batch_size)
    if is_watched and not data.validates:
        raise InputError("A callback watches val_loss, but the series are too short to spare any steps.")

    loggers, count = _loggers(training, store), training.processes
    job = Fitting(
        data,
        training,
        steps,
        callbacks,
        loggers,
        store.path if store else None,
        store.latest_checkpoint() if store else None,
    )
    others: Any = nullcontext()
    if count > 1:
        silent = replace(job, training=training.for_another_fit(), loggers=[DummyLogger() for _ in loggers])
        others = beside_others(silent.run, count, "nccl" if training.device.type == "cuda" else "gloo")
    with pool.workers(), others, progress.task("Training", total) as advance:
        module = job.run(0, store, advance)
    if store:
        store.record_losses(module.losses())
    return module.replicas(training.device)


def _loggers(training: Training, store: CheckpointStore | None) -> list[Any]:
    """One that is still to be made writes into the run's folder."""
    logger = training.logger
    if isinstance(logger, partial | type):
        is_placed = "save_dir" in getattr(logger, "keywords", ())
        logger = logger() if is_placed else logger(save_dir=(store and store.path) or ".")
    given = logger if isinstance(logger, list) else [logger] if logger else []
    return [*given, *(store.loggers() if store else ())]


@dataclass(frozen=True)
class Fitting:
    """What every process of a training needs."""

    data: ForecastDataModule
    training: Training
    steps: int | None
    callbacks: list[Any]
    loggers: list[Any]
    folder: Path | None
    checkpoint: State | None

    def run(
        self, rank: int, store: CheckpointStore | None = None, advance: progress.Advance = lambda steps: None
    ) -> ForecastModule:
        training = self.training
        module = ForecastModule(
            self.data, training.learning_rate, training.clip_norm, training.optimizer, training.scheduler
        )
        options = {
            "max_epochs": -1,
            "num_sanity_val_steps": 0,
            "default_root_dir": self.folder,
            "enable_checkpointing": any(isinstance(one, Checkpoint) for one in self.callbacks),
            "enable_progress_bar": False,
            "enable_model_summary": False,
            **training.options,
            "accelerator": training.device.type,
            "devices": training.processes,
            "strategy": "ddp" if training.processes > 1 else "auto",
            "max_steps": self.steps or -1,
            "logger": self.loggers or False,
            "callbacks": [
                *self.callbacks,
                ShowProgress(advance),
                PlainSignals(),
                *[SaveRegularly()] * bool(self.folder),
            ],
            # Under Slurm too the job starts its own processes, where Lightning would otherwise take over.
            "plugins": [StartedProcesses(rank), StoreIO(store, self.checkpoint)],
        }
        resume_from = IN_THE_STORE if self.checkpoint else None
        with lightning_hushed():
            with _as_input_error(MisconfigurationException, TypeError, ValueError):
                trainer = lightning.Trainer(**options)
            with _as_input_error(MisconfigurationException):
                trainer.fit(module, datamodule=self.data, ckpt_path=resume_from, weights_only=True)
        return module


@contextmanager
def _as_input_error(*kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        raise InputError(f"Lightning refuses the trainer's settings: {error}") from error
