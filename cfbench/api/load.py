"""`cfbench.load`: any folder that cfbench wrote, back in Python. Loading executes no code from it."""

from __future__ import annotations

import os
from collections.abc import Collection
from functools import cached_property
from typing import Any

import pandas as pd

from cfbench.api.whatif_result import WhatIf
from cfbench.runs import answers
from cfbench.runs.files import read_table
from cfbench.runs.saved import SavedRun

# The first of these that a folder has is its `table`.
MAIN_TABLES = ("results", "edges", "forecast", "comparison", "summary", "leaderboard")


class Run(SavedRun):
    """Each table file is an attribute, read when first used: `forecasts.parquet` is `run.forecasts`.

    `config`, `dataset` and `replicas` are as saved, and `cfbench.whatif` takes the whole as its `run`.
    """

    @cached_property
    def _files(self) -> dict[str, str]:
        paths = sorted(self.folder.path.iterdir())
        return {path.stem: path.name for path in paths if path.suffix in (".csv", ".parquet")}

    @cached_property
    def table(self) -> pd.DataFrame:
        """The rows of results.csv, or of the main table of another kind of folder."""
        return read_table(
            self.folder, next((f"{n}.csv" for n in MAIN_TABLES if n in self._files), "results.csv")
        )

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self.folder.manifest.get("notes", ()))

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name.startswith("_") or name not in self._files:
            raise AttributeError(f"This run has no {name!r}.")
        self.__dict__[name] = read_table(self.folder, self._files[name])
        return self.__dict__[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._files]

    def __repr__(self) -> str:
        return f"<cfbench {self.folder.manifest['kind']} in {self.folder.path}: {', '.join(self._files)}>"


def load(
    path: str | os.PathLike[str], trust: Collection[Any] = (), accelerator: str = "auto"
) -> Run | WhatIf:
    """A finished folder. `trust` lists the classes from outside cfbench that its config may use."""
    run = Run.open(path, trust, accelerator)
    if run.folder.manifest["kind"] == answers.KIND:
        return WhatIf(
            **vars(answers.load_answer(run.folder)),
            config=run.config,
            model=run.folder.manifest.get("model", ""),
        )
    assert isinstance(run, Run)
    return run
