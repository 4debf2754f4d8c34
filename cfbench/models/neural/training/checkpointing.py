"""Progress, and checkpoints from which a killed training resumes to the same numbers."""

from __future__ import annotations

import time
from typing import Any

import lightning.pytorch as lightning
from lightning.pytorch.plugins.io import TorchCheckpointIO

from cfbench import progress
from cfbench.models.interface import CheckpointStore, State

CHECKPOINT_SECONDS = 7.0
IN_THE_STORE = "checkpoint store"  # in place of a path


class StoreIO(TorchCheckpointIO):
    """Hands cfbench's checkpoints to the store, which writes them atomically. Others go to their paths."""

    def __init__(self, store: CheckpointStore | None, latest: State | None) -> None:
        self.store, self.latest = store, latest

    def save_checkpoint(self, checkpoint: State, path: Any, storage_options: Any = None) -> None:
        if path != IN_THE_STORE:
            super().save_checkpoint(checkpoint, path, storage_options)
        elif self.store:
            self.store.save_checkpoint(checkpoint)
            self.store.record_losses(checkpoint["losses"])

    def load_checkpoint(self, path: Any, *arguments: Any, **options: Any) -> State:
        if path == IN_THE_STORE and self.latest:
            return self.latest
        return super().load_checkpoint(path, *arguments, **options)


class ShowProgress(lightning.Callback):
    def __init__(self, advance: progress.Advance) -> None:
        self.advance, self.shown = advance, 0

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: Any, **__: Any) -> None:
        self.advance(trainer.global_step - self.shown)
        self.shown = trainer.global_step


class SaveRegularly(lightning.Callback):
    """Only within an epoch, with no validation or gradient pending: Lightning resumes exactly from there."""

    def __init__(self) -> None:
        self.saved_at = time.monotonic()

    def on_train_batch_end(
        self, trainer: lightning.Trainer, _module: Any, _outputs: Any, _batch: Any, index: int
    ) -> None:
        is_last = index + 1 == trainer.num_training_batches or trainer.global_step == trainer.max_steps
        validates = not (index + 1) % (trainer.val_check_batch or 1)
        if is_last or validates or (index + 1) % trainer.accumulate_grad_batches:
            return
        if trainer.strategy.broadcast(time.monotonic() - self.saved_at > CHECKPOINT_SECONDS):
            self.saved_at = time.monotonic()
            trainer.save_checkpoint(IN_THE_STORE, weights_only=False)
