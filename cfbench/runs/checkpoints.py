"""Where a training keeps its checkpoint and its loss curves: in a run folder, or in memory."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import pandas as pd
from torch import Tensor

from cfbench.errors import RunError
from cfbench.models.interface import State
from cfbench.runs import migration
from cfbench.runs.files import read_tensors, write_table, write_tensors
from cfbench.runs.folder import FORMAT_VERSION, Folder

CHECKPOINT, LOSSES = "checkpoints/training.ckpt", "losses.csv"


class LiveLog(Protocol):
    """What hears of a training while it runs."""

    def losses(self, losses: Tensor) -> None:
        """The curves so far, [steps, replicas]."""

    def for_lightning(self) -> Any:
        """A Lightning logger that writes to it."""


@dataclass(frozen=True)
class FolderCheckpointStore:
    folder: Folder
    log: LiveLog | None = None

    @property
    def path(self) -> Path:
        return self.folder.path

    def loggers(self) -> list[Any]:
        return [self.log.for_lightning()] if self.log else []

    def latest_checkpoint(self) -> State | None:
        try:
            return (
                migration.resumable(read_tensors(self.folder, CHECKPOINT))
                if self.folder.has(CHECKPOINT)
                else None
            )
        except RunError as error:
            raise RunError(f"{error} Delete it to train from the start.") from error

    def save_checkpoint(self, checkpoint: State) -> None:
        write_tensors(self.folder, CHECKPOINT, checkpoint | {"format_version": FORMAT_VERSION})

    def record_losses(self, losses: Tensor) -> None:
        curves = pd.DataFrame(losses.numpy(), pd.RangeIndex(1, len(losses) + 1, name="step"))
        write_table(
            self.folder, LOSSES, curves.reset_index().melt("step", var_name="replica", value_name="loss")
        )
        if self.log:
            self.log.losses(losses)


class LossKeeper:
    """The store of a training in memory: nothing to resume, but curves for the report."""

    curves: Tensor | None = None
    path = None

    def loggers(self) -> list[Any]:
        return []

    def latest_checkpoint(self) -> None:
        return None

    def save_checkpoint(self, checkpoint: State) -> None:
        pass

    def record_losses(self, losses: Tensor) -> None:
        self.curves = losses
