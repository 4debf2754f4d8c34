"""The `run` that `forecast` and `whatif` take: a folder, or the result of an audit or a discovery."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cfbench.errors import InputError, RunError
from cfbench.evaluation.basis import Basis
from cfbench.evaluation.checks.check import Checks
from cfbench.evaluation.results import Results
from cfbench.models.interface import Forecaster, Training
from cfbench.runs import answers
from cfbench.runs.saved import DATA, SavedRun, load_checks
from cfbench.runs.settings import model_name


@dataclass(frozen=True)
class FittedRun:
    run: Any

    @classmethod
    def open(cls, run: Any, trust: Collection[Any], accelerator: str) -> FittedRun:
        run = SavedRun.open(run, trust, accelerator) if isinstance(run, str | os.PathLike) else run
        if isinstance(run, SavedRun):
            if not run.folder.has(DATA):
                raise RunError(
                    f"{run.folder.path} holds no fitted model. Name a folder of train or discover."
                )
        elif not hasattr(run, "replicas") or not hasattr(run, "dataset"):
            raise InputError(
                f"run must be a folder, or the result of audit, discover or load, not {type(run).__name__}."
            )
        return cls(run)

    @property
    def config(self) -> dict[str, Any]:
        return getattr(self.run, "config", {})

    @property
    def is_audit(self) -> bool:
        return "trainer" in self.config

    @property
    def name(self) -> str:
        return model_name(self.config) if self.is_audit else "discovery"

    @property
    def path(self) -> str | None:
        return os.fspath(self.run.folder.path) if isinstance(self.run, SavedRun) else None

    @property
    def replicas_differ_by(self) -> str:
        run = self.run
        return (
            run.folder.manifest["replicas_differ_by"] if isinstance(run, SavedRun) else run.replicas_differ_by
        )

    @cached_property
    def checks(self) -> Checks | None:
        """None for a run that has none and did not decline them: a discovery, or an earlier release's."""
        if isinstance(run := self.run, Results):
            checks = Checks(run.checks, run.check_details)
        else:
            checks = load_checks(run.folder) if isinstance(run, SavedRun) else Checks.none()
        return checks if len(checks.table) or self.config.get("checks") is False else None

    def basis(self, data: Any, origin: Any) -> Basis:
        """Of the refitted replicas, where there are some."""
        dataset, refits = self.run.dataset, self.run.refits if self.is_audit else []
        train, replicas = (dataset.panel, refits) if refits else (dataset.train, self.run.replicas)
        basis = Basis(dataset, train, replicas, answers.layout_of(self.config))
        training = self.run.training if isinstance(self.run, SavedRun) else Training()
        return basis.moved(
            data, answers.layout_of(self.config, answers.DATA_LAYOUT), origin, self._model, training
        )

    def _model(self) -> Forecaster:
        if not self.is_audit:
            raise InputError("A discovery's graph has its own series only. Discover again with the new ones.")
        return self.run.model


def path_of(given: Any) -> str | None:
    """For a config, which holds a file's name and nothing of a table in memory."""
    return os.fspath(given) if isinstance(given, str | os.PathLike) else None
