"""A benchmark's folder, and the scores of all such folders under another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cfbench.errors import InputError, some_of
from cfbench.runs.collection import INCIDENTAL, InFolder, finished_runs, flat, told_apart, without_repeats
from cfbench.runs.files import read_table, write_table
from cfbench.runs.folder import Folder
from cfbench.runs.settings import model_name, with_effect

KIND, SCORES = "bench", "scores.csv"


def saved_scores(folder: Folder) -> list[dict[str, Any]]:
    """Of the tasks that are done."""
    return read_table(folder, SCORES).to_dict("records") if folder.has(SCORES) else []


def save_scores(folder: Folder, rows: Sequence[dict[str, Any]]) -> None:
    write_table(folder, SCORES, pd.DataFrame(rows))
    folder.record()


@dataclass(frozen=True)
class BenchRun(InFolder):
    config: dict[str, Any]
    scores: pd.DataFrame

    @property
    def fingerprints(self) -> dict[str, str]:
        return dict(zip(self.scores["task"], self.scores["fingerprint"], strict=True))

    @property
    def traits(self) -> dict[str, str]:
        """The settings that make it another model than its namesake."""
        incidental = (*INCIDENTAL, "suite", "checks")
        return {key: value for key, value in flat(with_effect(self.config)) if key not in incidental}


def bench_runs(root: Path) -> tuple[list[BenchRun], list[str]]:
    """The finished and intact ones, and for each other one the reason why it is left out."""
    return finished_runs(root, KIND, lambda one: BenchRun(one, one.config(), read_table(one, SCORES)))


def merged(runs: Sequence[BenchRun]) -> tuple[pd.DataFrame, list[str]]:
    """All their scores, with namesakes told apart by their settings, and why a run is left out."""
    wanted = runs[0].fingerprints
    for run in runs:
        if differing := sorted({task for task, _ in wanted.items() ^ run.fingerprints.items()}):
            raise InputError(
                f"{runs[0].folder.path} and {run.folder.path} did not run the same tasks "
                f"({some_of(differing)}), so their scores do not compare. Keep each suite's runs apart."
            )
    keyed = []
    for name in dict.fromkeys(model_name(run.config) for run in runs):
        namesakes = [run for run in runs if model_name(run.config) == name]
        labels = told_apart(name, [run.traits for run in namesakes])
        keyed += [((label, run.config["seed"]), run) for run, label in zip(namesakes, labels, strict=True)]
    first, left_out = without_repeats(keyed)
    scores = [run.scores.assign(model=label) for (label, _), run in first.items()]
    return pd.concat(scores, ignore_index=True), left_out
