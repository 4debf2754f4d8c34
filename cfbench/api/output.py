"""Where a job writes while it runs, and who hears of it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cfbench.errors import InputError
from cfbench.runs.folder import MANIFEST, Folder, claim, fresh_path


def _ignore(_: object) -> None:
    return None


@dataclass(frozen=True)
class Output:
    """What `out=` stands for. The command line fills in the rest, and Python's default is silence."""

    path: str | os.PathLike[str] | None = None  # by default a new folder under outputs/
    config: Mapping[str, Any] | None = None  # to save, in place of one made from the call's arguments
    report: bool = True
    logger: Any = None
    say: Callable[[str], None] = _ignore  # hears of the data and of progress
    show: Callable[[Any], None] = _ignore  # gets the result, before the slow drawing of the report

    def require_resumable(self, is_described: bool) -> None:
        """A config holds only a function's name, so equal settings would not make an equal run."""
        if not is_described and self.path and Path(self.path, MANIFEST).expanduser().exists():
            raise InputError(
                f"{self.path} holds a run, and functions, regressors or other objects cannot resume. "
                "Choose another out=."
            )

    def claim(
        self,
        kind: str,
        config: Mapping[str, Any],
        words: tuple[str, ...] = (),
        fingerprint: str | None = None,
    ) -> AbstractContextManager[Folder]:
        """`words` name a new folder."""
        return claim(self.path or fresh_path(*words or (kind,)), kind, config, fingerprint)


type Out = str | os.PathLike[str] | Output | None


def output_of(out: Out) -> Output | None:
    return Output(out) if isinstance(out, str | os.PathLike) else out


def config_for(out: Output | None, described: Mapping[str, Any]) -> dict[str, Any]:
    return dict(out.config if out and out.config else described)
