"""The audits under a folder, named so that only seeds of one experiment share a name."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from cfbench import progress
from cfbench.errors import InputError, RunError
from cfbench.runs import migration, saved
from cfbench.runs.files import load_tensors, read_table
from cfbench.runs.folder import MANIFEST, Folder
from cfbench.runs.settings import with_effect

Traits = dict[str, str]
SMALL_TABLES = ("table", "changes", "by_step")
# Runs that differ only in these repeat one experiment.
INCIDENTAL = ("seed", "name", "run", "dataset.path", "dataset.name", "trainer.accelerator")


@dataclass(frozen=True)
class InFolder:
    folder: Folder


@dataclass(frozen=True)
class CollectedRun(InFolder):
    dataset: str
    model: str
    seed: int
    tables: Mapping[str, pd.DataFrame]  # the small ones, by their fields in `Results`
    task: Hashable  # what was forecast; runs of one task can be ranked
    data_traits: Traits
    model_traits: Traits


def collect(root: Path) -> tuple[list[CollectedRun], list[str]]:
    """The finished and intact audits, and for each other one the reason why it is left out."""
    runs, left_out = finished_runs(root, "audit", _read)
    first, repeats = without_repeats(((run.dataset, run.model, run.seed), run) for run in _named_apart(runs))
    return [first[key] for key in sorted(first)], [*left_out, *repeats]


def finished_runs[Run](root: Path, kind: str, read: Callable[[Folder], Run]) -> tuple[list[Run], list[str]]:
    """What `read` makes of each intact one of that kind, and why the others are left out."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Set runs= to a folder that holds runs.")
    paths, runs, left_out = list(_run_folders(root)), [], []
    with progress.task("Reading runs", len(paths)) as advance:
        for path in paths:
            try:
                folder = Folder.open(path)
                if folder.manifest.get("kind") == kind:
                    if not folder.finished:
                        raise RunError(f"{folder.path} is unfinished.")
                    runs.append(read(folder))
            except RunError as error:
                left_out.append(str(error))
            advance(1)
    return runs, left_out


def without_repeats[Key, Run: InFolder](runs: Iterable[tuple[Key, Run]]) -> tuple[dict[Key, Run], list[str]]:
    """The first run of each key, and why the later ones are left out."""
    first: dict[Key, Run] = {}
    left_out = []
    for key, run in runs:
        if (earlier := first.setdefault(key, run)) is not run:
            left_out.append(f"{run.folder.path} repeats the settings and seed of {earlier.folder.path}.")
    return first, left_out


def kinds_under(root: Path) -> set[str | None]:
    """Of the folders that can be opened."""
    kinds = set()
    for path in _run_folders(root):
        with suppress(RunError):
            kinds.add(Folder.open(path).manifest.get("kind"))
    return kinds


def _run_folders(root: Path) -> Iterator[Path]:
    seen = set()
    for place, folders, files in os.walk(root, followlinks=True):
        if (real := os.path.realpath(place)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if MANIFEST in files or saved.TABLES["table"] in files:
            yield Path(place)


def _read(folder: Folder) -> CollectedRun:
    config = folder.config()
    tables = {field: read_table(folder, saved.TABLES[field]) for field in SMALL_TABLES}
    if tables["table"].empty:
        raise RunError(f"{folder.path} measured nothing.")
    tables["checks"] = saved.load_checks(folder).table
    for field in saved.TABLES.keys() - SMALL_TABLES:
        folder.read(saved.TABLES[field], Path.stat)
    data = folder.read(saved.DATA, partial(load_tensors, mapped=True))

    version = folder.manifest["format_version"]
    tables["table"] = migration.audit_table(tables["table"], version, len(data["panel"]["ids"]))

    seed = folder.manifest.get("data_seed", 0)
    settings = {key: value for key, value in flat(with_effect(config)) if key not in INCIDENTAL}
    if config.get("seed", seed) != seed:  # an evaluation that sampled with another seed than the training's
        settings["audit seed"] = str(config["seed"])
    data_traits = {"horizon": str(data["horizon"]), "windows": str(data["windows"])}
    data_traits["MASE season"] = str(migration.mase_season(data["panel"]["clock"], version))
    source = {key: value for key, value in settings.items() if key.startswith("dataset.")}
    if data["simulated"]:  # each seed has other data
        task = (*data_traits.values(), *sorted(source.items()))
    else:
        # Runs that differ in covariates alone forecast the same values, and are worth ranking.
        values = hashlib.sha256(
            data["panel"]["values"].nan_to_num(torch.inf).contiguous().numpy().data
        ).hexdigest()
        task = (*data_traits.values(), values)
        source["data"], settings["data"] = values[:8], str(folder.manifest.get("data"))[:8]
    model = tables["table"]["model"].fillna("").iloc[0]
    return CollectedRun(folder, data["name"], model, seed, tables, task, data_traits | source, settings)


def flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from flat(value, f"{prefix}{key}.")
        elif value is not None:
            text = f"[{','.join(map(str, value))}]" if isinstance(value, list) else str(value)
            yield f"{prefix}{key}".removesuffix("._target_"), text


def _named_apart(runs: Sequence[CollectedRun]) -> list[CollectedRun]:
    """Where one name stands for different data or settings, those that differ join the name."""
    tasks: dict[str, dict[Hashable, Traits]] = {}
    for run in runs:
        tasks.setdefault(run.dataset, {}).setdefault(run.task, run.data_traits)
    names = {
        name: dict(zip(some, told_apart(name, list(some.values())), strict=True))
        for name, some in tasks.items()
    }
    variants: dict[tuple[str, str], list[CollectedRun]] = {}
    for run in runs:
        variants.setdefault((names[run.dataset][run.task], run.model), []).append(run)
    return [
        replace(run, dataset=dataset, model=name)
        for (dataset, model), some in variants.items()
        for run, name in zip(some, told_apart(model, [run.model_traits for run in some]), strict=True)
    ]


def told_apart(name: str, traits: Sequence[Traits]) -> list[str]:
    """The name with as few of the traits as tell all different ones apart."""
    told: list[tuple[str, ...]] = [()] * len(traits)
    keys = dict.fromkeys(key for own in traits for key in own)
    for key in sorted(keys, key="data".__eq__):  # a hash says least, so it comes last
        longer = [
            (*so_far, f"{key}={own[key]}") if key in own else so_far
            for so_far, own in zip(told, traits, strict=True)
        ]
        if len(set(longer)) > len(set(told)):
            told = longer
    return [f"{name} ({', '.join(own)})" if own else name for own in told]
