"""One GluonTS training that leaves no files and prints nothing."""

from __future__ import annotations

import tempfile
from typing import Any

import lightning.pytorch as lightning
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor

from cfbench import progress
from cfbench.errors import InputError
from cfbench.models.external.gluonts_fields import Entry
from cfbench.models.interface import Training
from cfbench.models.neural.training.manners import PlainSignals, lightning_hushed


class _Watcher(lightning.Callback):
    def __init__(self, advance: progress.Advance) -> None:
        self.advance, self.losses = advance, list[Tensor | float]()
        self.error: BaseException | None = None

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, *_: Any, **__: Any) -> None:
        # A GPU would wait for the number, and on a CPU thousands of small tensors would fragment the memory.
        self.losses.append(float(loss) if (loss := outputs["loss"]).is_cpu else loss)
        self.advance(1)

    def on_exception(self, _trainer: Any, _module: Any, exception: BaseException) -> None:
        self.error = exception


def train(estimator: Any, dataset: list[Entry], training: Training, label: str) -> tuple[Any, list[float]]:
    """The predictor and each step's loss. The estimator's settings are changed, so pass a copy."""
    if not hasattr(estimator, "trainer_kwargs"):
        with progress.task(label, None):
            return estimator.train(dataset), []
    if training.optimizer or training.scheduler or training.processes > 1:
        raise InputError("GluonTS's models train in one process, with their own optimizer and scheduler.")
    given = estimator.trainer_kwargs | {k: v for k, v in training.options.items() if k != "strategy"}
    if training.max_steps:
        given |= {"max_steps": training.max_steps, "max_epochs": training.options.get("max_epochs", -1)}
    per_epoch = getattr(estimator, "num_batches_per_epoch", 0)
    limits = (given.get("max_steps", -1), (given.get("max_epochs") or -1) * per_epoch)
    steps = min((limit for limit in limits if limit > 0), default=None)
    # GluonTS reloads its best epoch from a checkpoint file, so it needs a folder.
    with tempfile.TemporaryDirectory() as scratch, lightning_hushed(), progress.task(label, steps) as advance:
        watcher = _Watcher(advance)
        estimator.trainer_kwargs = {
            "accelerator": training.device.type,
            "devices": 1,
            "default_root_dir": scratch,
            "logger": False,
            "enable_progress_bar": False,
            "enable_model_summary": False,
            "plugins": [LightningEnvironment()],
            **given,
            "callbacks": [
                *given.get("callbacks", []),
                *training.for_another_fit().made_callbacks(),
                watcher,
                PlainSignals(),
            ],
        }
        predictor = estimator.train(dataset, cache_data=True)  # which halves the time
    if watcher.error:  # GluonTS carries on from its last checkpoint, with a half-trained model
        raise watcher.error
    return predictor, list(map(float, watcher.losses))
