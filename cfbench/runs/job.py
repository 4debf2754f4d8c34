"""A job from fitting to saving. Each stage that an interrupted job finished is taken from its folder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pandas as pd
from torch import Tensor

from cfbench import pool
from cfbench.auditing.engine import Protocol, audit
from cfbench.auditing.results import Results
from cfbench.data.dataset import Dataset
from cfbench.errors import RunError
from cfbench.models.interface import Forecaster, Plan, Replica, State
from cfbench.runs import migration, saved
from cfbench.runs.files import read_tensors, write_table, write_tensors
from cfbench.runs.folder import FORMAT_VERSION, Folder

CHECKPOINT, LOSSES = "checkpoints/training.ckpt", "losses.csv"
OnLosses = Callable[[Tensor], None]  # hears the curves so far, [steps, replicas]


@dataclass(frozen=True)
class FolderCheckpointStore:
    folder: Folder
    on_losses: OnLosses | None = None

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
        if self.on_losses:
            self.on_losses(losses)


def fit(
    folder: Folder, dataset: Dataset, model: Forecaster, plan: Plan, on_losses: OnLosses | None = None
) -> list[Replica]:
    if folder.has(saved.REPLICAS):
        replicas = saved.load_replicas(folder, model, plan.training)
    else:
        with pool.workers():
            replicas = model.fit(
                dataset.train, replace(plan, journal=FolderCheckpointStore(folder, on_losses))
            )
        saved.save_fit(folder, dataset, replicas)
    folder.remove(CHECKPOINT)
    folder.record(data_seed=plan.seed, replicas_differ_by=model.replicas_differ_by)
    return replicas


def audit_and_save(
    folder: Folder, name: str, replicas: Sequence[Replica], dataset: Dataset, protocol: Protocol
) -> Results:
    results = audit(name, replicas, dataset, protocol)
    saved.save_results(folder, results)
    return results
