"""Suites and their tasks, as YAML files describe them. A fingerprint ties each task to its values."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, lru_cache
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import torch
import yaml

from cfbench import specs
from cfbench.data.task import Dataset
from cfbench.errors import InputError, require_choice, require_count, some_of
from cfbench.evaluation.interventions import Intervention
from cfbench.evaluation.metrics.effect_error import EffectError
from cfbench.measurement.cross_effects import with_rivals_found
from cfbench.measurement.sources import Sources
from cfbench.randomness import key_to_seed
from cfbench.suite.experiment import ExperimentOracle

FAMILIES = ("own_past", "policy", "planted", "experiment")
HALVES = ("test", "development")
ALL, HIDDEN = "all", "hidden_cause"
GROUPS = (ALL, *HALVES, *FAMILIES, HIDDEN)  # of tasks: each has its own skill
DRAWN_TASKS = 64  # that stay in memory, as a sweep puts the same ones to every model


@dataclass(frozen=True)
class DrawnTask:
    """A task under one seed."""

    dataset: Dataset
    intervention: Intervention
    seed: int  # its own, for the data, the edits and the model

    @cached_property
    def columns(self) -> list[str | None]:
        """That the intervention changes; None is the target."""
        return [edit.column for edit in self.intervention.edits(self.dataset.query(0), self.seed, 0)]

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.dataset)


@dataclass(frozen=True)
class Task:
    name: str
    family: str
    half: str
    source: dict[str, Any] = field(hash=False)
    intervention: dict[str, Any] | None = field(default=None, hash=False)  # a real experiment has its own
    relative: bool = False  # as for `EffectError`
    hidden_cause: bool = False
    fingerprint: str | None = None

    def __post_init__(self) -> None:
        require_choice(f"The family of {self.name}", self.family, FAMILIES)
        require_choice(f"The half of {self.name}", self.half, HALVES)
        for flag in ("relative", "hidden_cause"):
            require_choice(f"{flag} of {self.name}", getattr(self, flag), (True, False))
        if not (isinstance(self.source, dict) and "_target_" in self.source):
            raise InputError(f"The source of {self.name} needs a _target_, such as cfbench.Pricing.")
        if self.name in GROUPS:
            raise InputError(f"{self.name!r} names a group of tasks. Rename the task's file.")

    def drawn(self, seed: int) -> DrawnTask:
        return _drawn(self, seed)

    def found_fingerprint(self) -> str:
        """Of its settings, and under seed 0 of its values and the size of its true effect.

        Values count to 16 bits, so that machines which round differently still agree.
        """
        drawn = self.drawn(0)
        dataset, query = drawn.dataset, drawn.dataset.query(0)
        assert dataset.oracle is not None
        edits = drawn.intervention.edits(query, 0, 0)
        plain, intervened = (dataset.oracle.truth(query, some).mean[:, None] for some in ([], edits))
        size = EffectError(self.relative).effect(plain, intervened, dataset.train).norm()
        if not size > 0:
            raise InputError(f"The intervention of the task {self.name} has no effect to predict.")
        settings = [
            getattr(self, one.name) for one in fields(self) if one.name not in ("name", "fingerprint")
        ]
        digest = hashlib.sha256(json.dumps([_untargeted(settings), f"{size:.2e}"], sort_keys=True).encode())
        panel = dataset.panel.without_rivals()
        for values in (panel.with_gaps(), *(c.values for c in panel.covariates.values())):
            bits = values.nan_to_num(torch.inf).float().contiguous().view(torch.int32) >> 8
            digest.update(bits.numpy().data)
        return digest.hexdigest()[:12]

    def checked_fingerprint(self) -> str:
        found = self.found_fingerprint()
        if self.fingerprint not in (None, found):
            raise InputError(
                f"The task {self.name} has the fingerprint {found}, but its file says {self.fingerprint}. "
                "Its settings or its data differ, so its scores would not compare."
            )
        return found


@lru_cache(DRAWN_TASKS)
def _drawn(task: Task, seed: int) -> DrawnTask:
    # Tasks that shared a simulator's noise would show a model each other's test windows.
    seed = key_to_seed(seed, "task", task.name) % 2**31
    dataset = with_rivals_found(specs.build(task.source).load(seed))
    own = dataset.oracle.injection if isinstance(dataset.oracle, ExperimentOracle) else None
    intervention = own or specs.build(task.intervention)
    if dataset.oracle is None or not dataset.windows or not isinstance(intervention, Intervention):
        raise InputError(f"The task {task.name} needs an intervention, and test windows with a known truth.")
    if reason := intervention.check(dataset):
        raise InputError(f"The intervention of the task {task.name} does not apply: {reason}.")
    return DrawnTask(dataset, intervention, seed)


def _untargeted(settings: Any) -> Any:
    """With each class by its own name alone, so that moving it changes no fingerprint."""
    if isinstance(settings, dict):
        return {k: v.rpartition(".")[2] if k == "_target_" else _untargeted(v) for k, v in settings.items()}
    return list(map(_untargeted, settings)) if isinstance(settings, list) else settings


class Suite(NamedTuple):
    name: str
    version: int
    tasks: Sequence[Task]

    @property
    def title(self) -> str:
        return f"suite {self.name}, version {self.version}"

    @classmethod
    def load(cls, suite: str | os.PathLike[str]) -> Suite:
        """By its name, or from a file of the user's own, which may also list task files beside it."""
        path = _file("suite", str(suite), Path())
        listed = _read(path, {"version", "tasks"}, {"version", "tasks"})
        require_count(f"The version in {path}", listed["version"])
        if not (listed["tasks"] and isinstance(listed["tasks"], list)):
            raise InputError(f"{path} lists no tasks.")
        keys = {one.name for one in fields(Task)} - {"name"}
        files = [_file("task", str(name), path.parent) for name in listed["tasks"]]
        if len({file.stem for file in files}) < len(files):
            raise InputError(f"{path} lists two tasks of the same name.")
        tasks = [Task(file.stem, **_read(file, {"family", "half", "source"}, keys)) for file in files]
        return cls(path.stem, listed["version"], tasks)


def _file(kind: str, name: str, folder: Path) -> Path:
    if name.endswith((".yaml", ".yml")):
        return folder / Path(name).expanduser()
    shipped = {
        path.stem: path
        for path in Path(str(resources.files("cfbench.conf")), "benchmark", kind).glob("*.yaml")
    }
    if name not in shipped:
        raise InputError(
            f"Unknown {kind} {name!r}. Choose from {some_of(sorted(shipped), 30)}, or name a .yaml file."
        )
    return shipped[name]


def _read(path: Path, needed: set[str], allowed: set[str]) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error
    keys = set(settings) if isinstance(settings, dict) else set()
    for fault, names in (("lacks", needed - keys), ("has the unknown setting", keys - allowed)):
        if names:
            raise InputError(f"{path} {fault} {some_of(sorted(names, key=str))}.")
    return settings
