"""What a run folder holds (data, replicas and results), written and read back."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cfbench import specs
from cfbench.data.panel import Covariate, Panel
from cfbench.data.task import Dataset
from cfbench.errors import RunError
from cfbench.evaluation.checks.check import Checks
from cfbench.evaluation.results import Results
from cfbench.models.corrected.forecaster import corrected
from cfbench.models.interface import Forecaster, Replica, Training
from cfbench.runs import migration
from cfbench.runs.files import load_tensors, read_table, read_tensors, write_table, write_tensors
from cfbench.runs.folder import Folder
from cfbench.runs.settings import is_refitted

DATA, REPLICAS, REFITS = "data.pt", "checkpoints/replicas.pt", "checkpoints/refits.pt"
TABLES = {
    "table": "results.csv",
    "changes": "changes.csv",
    "by_step": "by_step.csv",
    "by_series": "by_series.parquet",
    "forecasts": "forecasts.parquet",
    "edits": "edits.parquet",
}
CHECKS = {"checks": "checks.csv", "check_details": "check_details.csv"}


def fingerprint(panel: Panel, instruments: Mapping[str, Covariate] | None = None) -> str:
    """A hash of everything that a model or the check can see."""
    panel = replace(panel, covariates={**panel.without_rivals().covariates, **(instruments or {})})
    covariates = [(name, c.role, c.categories) for name, c in panel.covariates.items()]
    clock = replace(panel.clock, given_season=None)
    digest = hashlib.sha256(json.dumps([panel.ids, clock.state(), covariates]).encode())
    columns = (c.values.nan_to_num(float("inf")) for c in panel.covariates.values())
    for tensor in (panel.values, panel.observed, panel.ends, *columns):
        digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()


def as_described(dataset: Dataset, config: Mapping[str, Any]) -> Dataset:
    """A truth can be had again only from a simulator that the config describes."""
    return dataset if "_target_" in config["dataset"] else replace(dataset, oracle=None)


def save_fit(folder: Folder, dataset: Dataset, replicas: Sequence[Replica]) -> None:
    """The data and the replicas: all that a later audit or what-if needs beside the config."""
    fields = {name: getattr(dataset, name) for name in ("name", "horizon", "windows", "notes")}
    fields["instruments"] = {name: c.state() for name, c in dataset.instruments.items()}
    write_tensors(
        folder, DATA, {**fields, "panel": dataset.panel.state(), "simulated": dataset.oracle is not None}
    )
    save_replicas(folder, replicas, REPLICAS)


def save_replicas(folder: Folder, replicas: Sequence[Replica], name: str) -> None:
    states = [replica.state() for replica in replicas]
    if states and all(state is not None for state in states):
        write_tensors(folder, name, states)


def require_weights(folder: Folder) -> None:
    if not folder.has(REPLICAS):
        raise RunError(f"{folder.path} holds no weights: external models are not saved with a run.")


def load_replicas(
    folder: Folder, model: Forecaster, training: Training, name: str = REPLICAS
) -> list[Replica]:
    require_weights(folder)

    def restored(path: Path) -> list[Replica]:
        kind = folder.manifest["kind"]
        states = migration.replica_states(
            load_tensors(path), model, lambda: SavedRun(folder).dataset.train, kind
        )
        return [model.restore(state, training) for state in states]

    return folder.read(name, restored)


def save_results(folder: Folder, results: Results) -> None:
    for table, name in (TABLES | CHECKS).items():
        write_table(folder, name, getattr(results, table))
    folder.record(notes=results.notes)


def load_results(folder: Folder) -> Results:
    tables = {table: read_table(folder, name) for table, name in TABLES.items()}
    checks, details, _ = load_checks(folder)
    return Results(**tables, checks=checks, check_details=details, notes=tuple(folder.manifest["notes"]))


def load_checks(folder: Folder) -> Checks:
    """Empty for a folder without any, such as a discovery's."""
    if CHECKS["checks"] not in folder.manifest.get("checksums", ()):
        return Checks.none()
    return Checks.typed(*(read_table(folder, name) for name in CHECKS.values()))


@dataclass(frozen=True)
class SavedRun:
    """A finished run. Of the classes that its config names, only cfbench's own and `trust` are used."""

    folder: Folder
    trust: Collection[Any] = ()
    training: Training = field(default_factory=Training)

    @classmethod
    def open(
        cls, path: str | os.PathLike[str], trust: Collection[Any] = (), accelerator: str = "auto"
    ) -> SavedRun:
        folder = Folder.open(path)
        if not folder.finished:
            raise RunError(
                f"The run in {path} is unfinished. Repeat its command with out={path} to finish it."
            )
        return cls(folder, trust, Training(accelerator=accelerator))

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.folder.config()

    @cached_property
    def results(self) -> Results:
        return load_results(self.folder)

    @cached_property
    def model(self) -> Forecaster:
        require_weights(self.folder)
        return corrected(specs.build(self.config["model"], self.trust), self.config.get("correct", ()))

    @cached_property
    def replicas(self) -> list[Replica]:
        return load_replicas(self.folder, self.model, self.training)

    @cached_property
    def refits(self) -> list[Replica]:
        """With `refit=true`, the replicas that were trained on all the data."""
        if not is_refitted(self.config, self.dataset.windows):
            return []
        return load_replicas(self.folder, self.model, self.training, REFITS)

    @cached_property
    def _data(self) -> dict[str, Any]:
        return read_tensors(self.folder, DATA)

    @cached_property
    def dataset(self) -> Dataset:
        """As it was saved, without a simulator's truth."""
        data = self._data
        state = data["panel"] if self.folder.is_current else migration.panel_state(data, self.config)
        instruments = {name: Covariate.restore(one) for name, one in data.get("instruments", {}).items()}
        sizes = (data["horizon"], data["windows"])
        return Dataset(data["name"], Panel.restore(state), *sizes, None, data["notes"], instruments)

    def dataset_with_truth(self) -> Dataset:
        """A simulator is run again, to answer for new edits."""
        if not self._data["simulated"]:
            return self.dataset
        again = specs.build(self.config["dataset"], self.trust).load(self.folder.manifest["data_seed"])
        saved, fresh = self.dataset.panel.values, again.panel.values
        if saved.shape != fresh.shape or not saved.allclose(fresh):
            note = "The simulator no longer yields this run's data, so the true causal error is left out."
            return replace(self.dataset, notes=(*self.dataset.notes, note))
        return replace(self.dataset, oracle=again.oracle)
