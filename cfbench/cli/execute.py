"""One job in this process: its pool, its progress bars and its command."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cfbench import specs
from cfbench.cli import terminal

ALLOCATIONS_PER_COLLECTION = 100_000


def execute(command: str, settings: dict[str, Any], jobs_at_once: int = 1) -> None:
    """`jobs_at_once` is the number of jobs that share this machine's CPUs and its terminal."""
    with _collecting_rarely():
        from cfbench import pool

        _find_own_code(settings)
        if settings["workers"] is None:
            settings = {**settings, "workers": cpu_share(pool.available_cpus(), jobs_at_once)}
        bars = terminal.progress_bars() if jobs_at_once == 1 else nullcontext()
        with pool.workers(settings["workers"]), bars:
            import_module(f"cfbench.cli.{command}").run(settings)


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Searching torch's and Lightning's objects for garbage while they are imported takes a second."""
    thresholds = gc.get_threshold()
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def cpu_share(cpus: int, jobs_at_once: int) -> int:
    # A cluster that does not pin its jobs shows each of them all of a node's CPUs.
    allotted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or cpus
    return max(min(cpus, int(allotted)) // jobs_at_once, 1)


def _find_own_code(settings: dict[str, Any]) -> None:
    """The working directory joins the import path only for a module that the user names.

    Otherwise a file in it, which may be a stranger's run folder, could pose as a library's optional import.
    """
    trusted = settings.get("trust") or []
    names = [*specs.targets(settings), *(trusted if isinstance(trusted, list) else [trusted])]
    modules = {str(name).partition(".")[0] for name in names}
    if any(module.isidentifier() and find_spec(module) is None for module in modules):
        sys.path.append(str(Path.cwd()))
