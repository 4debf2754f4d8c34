"""Training under Lightning: one module holds all replicas and steps them side by side."""

from __future__ import annotations

import copy
import logging
import math
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple, cast

import lightning.pytorch as lightning
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.plugins.io import CheckpointIO
from torch import Tensor, nn

from cfbench import pool, progress
from cfbench.errors import ModelError
from cfbench.models.interface import CheckpointStore, FitSettings, State
from cfbench.models.neural import dropout, global_generator
from cfbench.models.neural.batches import Batches
from cfbench.models.neural.model import Examples, Model
from cfbench.randomness import stream

CHECKPOINT_SECONDS = 10.0
WARM_UP_SHARE = 0.1
VALUES_AT_ONCE, MOST_STEPS_AT_ONCE = 2_000_000, 8
VALIDATIONS = 30
VALIDATION_WINDOWS = 128
WEIGHT_DECAY = 0.01


class Schedule(NamedTuple):
    steps: int
    learning_rate: float  # at its peak

    def rate_at(self, step: int) -> float:
        """One cycle: a straight rise, then a cosine down to 0."""
        done = (step + 0.5) / self.steps
        fall = (1 + math.cos(math.pi * max(done - WARM_UP_SHARE, 0) / (1 - WARM_UP_SHARE))) / 2
        return self.learning_rate * min(done / WARM_UP_SHARE, fall)


class Replicas(lightning.LightningModule):
    """All state is in the weights and buffers, and a batch is keyed by its step: a resumed run is exact."""

    def __init__(
        self,
        models: list[Model],
        batches: Batches,
        validation: Batches | None,
        schedule: Schedule,
        settings: FitSettings,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.batches, self.schedule, self.settings = batches, schedule, settings
        self.models, self.weights = nn.ModuleList(models), [list(model.parameters()) for model in models]
        self.validation = (
            validation
            and models[0].examples(*validation.draw(VALIDATION_WINDOWS, stream(settings.seed, "validation")))[
                0
            ]
        )
        self.best = copy.deepcopy(self.models).requires_grad_(False) if validation else self.models
        self.best_losses: Tensor
        self.losses: Tensor
        self.register_buffer("best_losses", torch.full((len(models),), torch.inf))
        self.register_buffer("losses", torch.zeros(schedule.steps, len(models)))
        (probe,) = models[0].examples(*batches.draw(2, stream(settings.seed, "probe")))
        batch_values = probe.features.channels[:, 0].numel() * settings.training.batch_size
        self.steps_at_once = min(max(VALUES_AT_ONCE // batch_values, 1), MOST_STEPS_AT_ONCE)
        self.prepared: list[dict[int, Examples]] = [{} for _ in models]
        with dropout.keyed("probe"):
            self.takes_turns = global_generator.is_used_by(lambda: copy.deepcopy(models[0]).loss(probe))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            self.models.parameters(), betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True
        )

    def training_step(self, _batch: int, _index: int) -> None:
        step, optimizer = self.global_step, self.optimizers()
        assert not isinstance(optimizer, list)
        losses = torch.stack(pool.run(lambda replica: self._backward(replica, step), range(len(self.models))))
        if not losses.isfinite().all():
            raise ModelError(
                f"The training loss became NaN or infinite at step {step + 1}. "
                f"Lower trainer.learning_rate (it peaks at {self.schedule.learning_rate:g})."
            )
        self.losses[step] = losses
        optimizer.param_groups[0]["lr"] = self.schedule.rate_at(step)
        optimizer.step()
        if (
            self.validation
            and (self.schedule.steps - 1 - step) % max(self.schedule.steps // VALIDATIONS, 1) == 0
        ):
            pool.run(self._keep_if_best, range(len(self.models)))

    def _backward(self, replica: int, step: int) -> Tensor:
        key, weights = (self.settings.seed, replica, step), self.weights[replica]
        for weight in weights:
            weight.grad = None
        turn = global_generator.keyed(*key, "dropout") if self.takes_turns else nullcontext()
        with turn, dropout.keyed(*key, "dropout"):
            loss = cast(Model, self.models[replica]).loss(self._examples(replica, step))
        loss.backward()
        norm = nn.utils.clip_grad_norm_(weights, self.settings.training.clip_norm, foreach=True)
        return loss.detach().where(norm.isfinite(), torch.nan)

    def _examples(self, replica: int, step: int) -> Examples:
        """A batch takes many small operations, so those of a few steps are prepared together."""
        if step not in self.prepared[replica]:
            first = step - step % self.steps_at_once
            steps = range(first, first + self.steps_at_once)
            streams = (stream(self.settings.seed, replica, one, "batch") for one in steps)
            drawn = self.batches.draw(self.settings.training.batch_size, *streams)
            examples = cast(Model, self.models[replica]).examples(*drawn, len(steps))
            self.prepared[replica] = dict(zip(steps, examples, strict=True))
        return self.prepared[replica][step]

    @torch.no_grad()
    def _keep_if_best(self, replica: int) -> None:
        assert self.validation
        model = cast(Model, self.models[replica])
        loss = model.eval().loss(self.validation)
        model.train()
        if loss <= self.best_losses[replica]:
            self.best_losses[replica] = loss
            self.best[replica].load_state_dict(model.state_dict())


class _StoreIO(CheckpointIO):
    """Hands Lightning's checkpoints to the store, which writes them atomically."""

    def __init__(self, checkpoints: CheckpointStore) -> None:
        self.checkpoints, self.latest = checkpoints, checkpoints.latest_checkpoint()

    def save_checkpoint(self, checkpoint: State, path: Any, storage_options: Any = None) -> None:
        self.checkpoints.save_checkpoint(checkpoint)

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: Any = None) -> State:
        assert self.latest is not None
        return self.latest

    def remove_checkpoint(self, path: Any) -> None:
        """The store keeps one checkpoint, and removes it when the run is finished."""


class _AfterEachStep(lightning.Callback):
    def __init__(self, advance: progress.Advance, checkpoints: CheckpointStore | None) -> None:
        self.advance, self.checkpoints, self.saved_at = advance, checkpoints, time.monotonic()

    def on_train_start(self, trainer: lightning.Trainer, _module: lightning.LightningModule) -> None:
        self.advance(trainer.global_step)

    def on_train_batch_end(self, trainer: lightning.Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        self.advance(1)
        if self.checkpoints and time.monotonic() - self.saved_at > CHECKPOINT_SECONDS:
            self.saved_at = time.monotonic()
            trainer.save_checkpoint("store", weights_only=False)
            self.checkpoints.record_losses(pl_module.losses[: trainer.global_step].cpu())


class PlainSignals(lightning.Callback):
    """Ctrl-C and SIGTERM do during training what they do before and after it."""

    def __init__(self) -> None:
        self.handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def on_train_start(self, _trainer: lightning.Trainer, _module: lightning.LightningModule) -> None:
        # Lightning's SIGTERM would end the job with status 0, and before Slurm's launcher can requeue it.
        self._restore_handlers()

    def on_exception(self, _trainer: lightning.Trainer, _module: Any, exception: BaseException) -> None:
        # Lightning would turn Ctrl-C into exit status 1 and go on ignoring the key.
        if isinstance(exception, KeyboardInterrupt):
            self._restore_handlers()
            raise exception

    def _restore_handlers(self) -> None:
        for number, handler in self.handlers.items():
            if handler is not None and threading.current_thread() is threading.main_thread():
                signal.signal(number, handler)


@contextmanager
def lightning_hushed() -> Iterator[None]:
    """Its tips and warnings are about settings that users of cfbench do not choose."""
    log = logging.getLogger("lightning.pytorch")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        log.setLevel(level)


def train(
    models: list[Model],
    batches: Batches,
    validation: Batches | None,
    schedule: Schedule,
    settings: FitSettings,
) -> list[Model]:
    """The trained models: at their best on the validation windows if there are any, else at the end."""
    replicas = Replicas(models, batches, validation, schedule, settings)
    checkpoints = settings.checkpoints and _StoreIO(settings.checkpoints)
    with lightning_hushed(), pool.workers(), progress.task("Training", schedule.steps) as advance:
        trainer = lightning.Trainer(
            accelerator=settings.training.device.type,
            devices=1,
            max_steps=schedule.steps,
            barebones=True,
            callbacks=[_AfterEachStep(advance, settings.checkpoints), PlainSignals()],
            # A job is one process, under Slurm too, where Lightning would otherwise take over.
            plugins=[LightningEnvironment(), *([checkpoints] if checkpoints else [])],
        )
        resume_from = "store" if checkpoints and checkpoints.latest else None
        trainer.fit(replicas, range(schedule.steps), ckpt_path=resume_from, weights_only=True)
    if settings.checkpoints:
        settings.checkpoints.record_losses(replicas.losses.cpu())
    return cast(list[Model], list(replicas.best))
