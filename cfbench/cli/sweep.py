"""Many jobs under one folder, run by any of Hydra's launchers. A job that fails stops no other."""

from __future__ import annotations

import gc
import io
import os
import signal
import threading
import time
import traceback
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, redirect_stdout, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, cast

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from hydra.experimental.callback import Callback
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from hydra.utils import instantiate
from omegaconf import DictConfig, ListConfig, OmegaConf

from cfbench.cli import terminal
from cfbench.cli.compose import Settings, composed, plain, settings_of, short_errors
from cfbench.cli.execute import execute
from cfbench.cli.overrides import literal
from cfbench.errors import CfbenchError, InputError, RunError
from cfbench.runs.folder import MANIFEST, Folder, claim_sweep, fresh_path, how_to_continue, slug
from cfbench.runs.settings import settings_hash

PARENT_CHECK_SECONDS = 0.5
NO_TIMEOUT_MINUTES = 365 * 24 * 60
GPUS = "CUDA_VISIBLE_DEVICES"


def sweep(command: str, configs: Sequence[DictConfig]) -> None:
    with short_errors(command):
        settings = [settings_of(config) for config in configs]
    if len({job["out"] for job in settings}) > 1:
        raise InputError("In a sweep, out= is one folder, in which each job gets a folder of its own.")
    root = Path(settings[0]["out"] or fresh_path("sweep")).expanduser()
    if "${" in str(root.resolve()):
        raise InputError(
            "Hydra's launchers cannot work in a folder whose path holds ${. Choose another out=."
        )
    # Jobs with the same settings have the same folder, so they are one job.
    places = {folder_name(command, job): place for place, job in enumerate(settings)}.values()
    jobs = [settings[place] for place in places]
    overrides = [_as_typed(configs[place].hydra.overrides.task) for place in places]
    labels = _labels(overrides)
    with claim_sweep(root):
        with short_errors(command):
            launcher, queued = _launcher(configs[0], _SweepJob(command, root, labels, _earlier_jobs(root)))
        terminal.say(f"A sweep of {len(jobs):,} job{'s' * (len(jobs) > 1)}, in {root}")
        if queued:
            terminal.say(
                f"They go to the queue, and run on even if this command ends. Logs: {root / '.submitit'}",
                dim=True,
            )
        try:
            causes = [job.return_value for job in launcher.launch(overrides, initial_job_idx=0)]
        except Exception as error:  # each launcher has errors of its own for a worker that died
            raise RunError(f"The sweep stopped: {_cause(error)}\n{how_to_continue(root)}") from error
        done = [job for job, cause in zip(jobs, causes, strict=True) if not cause]
        if any(job.get("report") and not job.get("study") for job in done):
            from cfbench.cli import report

            report.run({"runs": str(root), "out": None, "formats": ["pdf"]})
    if failures := [f"  {label}: {cause}" for label, cause in zip(labels, causes, strict=True) if cause]:
        raise RunError("\n".join([f"{len(failures):,} of {len(jobs):,} jobs failed.", *failures]))


def folder_name(command: str, settings: Settings) -> str:
    """It depends on the job's own settings alone, so it stays the same when the sweep grows."""
    words = [settings.get("name") or command]
    if (dataset := settings.get("dataset")) and not settings.get("study"):
        words.append(dataset.get("name") or Path(str(dataset.get("path"))).stem)
    if settings.get("seed") is not None:
        words.append(f"seed{settings['seed']}")
    return slug(*words, settings_hash(settings))


def _earlier_jobs(root: Path) -> dict[str | None, str]:
    """A folder is found by its settings, as its name may hold the hash of an earlier format."""
    found = {}
    for manifest in sorted(root.glob(f"*/{MANIFEST}")):
        with suppress(RunError):  # its own job reports a damaged folder
            found[Folder.open(manifest.parent).settings()] = manifest.parent.name
    return found


def _as_typed(overrides: ListConfig) -> list[str]:
    return cast(list[str], OmegaConf.to_container(overrides, resolve=False))


def _labels(overrides: Sequence[Sequence[str]]) -> list[str]:
    """Each job by the settings that tell it from the others."""
    shared = set.intersection(*map(set, overrides)) if len(overrides) > 1 else set()
    return [" ".join(line for line in lines if line not in shared) for lines in overrides]


def _launcher(config: DictConfig, task: _SweepJob) -> tuple[Launcher, bool]:
    """The launcher that the config names, and whether it hands the jobs to a cluster's queue."""
    overrides = [*_as_typed(config.hydra.overrides.task), *_as_typed(config.hydra.overrides.hydra)]
    overrides.append(f"hydra.sweep.dir={literal(str(task.root.resolve()))}")
    master = composed(config.hydra.job.config_name, overrides)
    kind, at_once, parent = master.hydra.launcher._target_.rpartition(".")[2], 1, None
    if kind == "JoblibLauncher":
        from joblib import effective_n_jobs

        # Finished jobs return at once, from which joblib would learn to hand out the rest in bundles.
        master.hydra.launcher.batch_size = "1"
        at_once, parent = min(effective_n_jobs(master.hydra.launcher.n_jobs), len(task.labels)), os.getpid()
    elif kind == "LocalLauncher":
        at_once, launcher = len(task.labels), master.hydra.launcher
        # Its defaults suit a cluster: it would kill a job after an hour, and hide every GPU.
        if launcher.timeout_min == 60 and "hydra.launcher.timeout_min=60" not in overrides:
            launcher.timeout_min = NO_TIMEOUT_MINUTES
        if launcher.gpus_per_node is None:
            task = replace(task, gpus={GPUS: os.environ.get(GPUS)})
    HydraConfig.instance().set_config(master)
    context = HydraContext(GlobalHydra.instance().config_loader(), cast(Any, _JobCallbacks(master)))
    task = replace(task, jobs_at_once=at_once, parent=parent)
    return Plugins.instance().instantiate_launcher(context, task, master), kind == "SlurmLauncher"


class _JobCallbacks(Callback):
    """Those of `hydra.callbacks`, as the one object that a launcher calls."""

    def __init__(self, config: DictConfig) -> None:
        self.callbacks = list(map(instantiate, config.hydra.callbacks.values()))

    def on_job_start(self, config: DictConfig, **kwargs: Any) -> None:
        for callback in self.callbacks:
            callback.on_job_start(config=config, **kwargs)

    def on_job_end(self, config: DictConfig, job_return: JobReturn, **kwargs: Any) -> None:
        for callback in reversed(self.callbacks):
            callback.on_job_end(config=config, job_return=job_return, **kwargs)


@dataclass(frozen=True)
class _SweepJob:
    """What a launcher calls for each job, in any process. It returns why the job failed, if it did."""

    command: str
    root: Path
    labels: Sequence[str]
    earlier_jobs: Mapping[str | None, str]  # folders' names, by the hash of their settings
    jobs_at_once: int = 1
    gpus: Mapping[str, str | None] | None = None  # the parent's variable, where a launcher has replaced it
    parent: int | None = None  # the process that keeps a pool of workers, if the launcher has one

    def __call__(self, config: DictConfig) -> str | None:
        if self.parent not in (None, os.getpid()):
            _end_with_parent()
        for variable, value in (self.gpus or {}).items():
            os.environ.pop(variable, None)
            os.environ.update({} if value is None else {variable: value})
        number, settings = HydraConfig.get().job.num, plain(config)
        name = self.earlier_jobs.get(settings_hash(settings)) or folder_name(self.command, settings)
        settings["out"] = str(self.root / name)
        if (settings.get("logger") or {}).get("_target_", "").endswith(".WandbLogger"):
            settings["logger"]["group"] = settings["logger"].get("group") or self.root.resolve().name
        # Jobs that share a terminal each print in one piece, when they end.
        held, cause = io.StringIO(), None
        if self.jobs_at_once > 1:
            terminal.say(f"Started: {self.labels[number]}", dim=True)
        with redirect_stdout(held) if self.jobs_at_once > 1 else nullcontext():
            terminal.heading(f"Job {number + 1} of {len(self.labels)}: {self.labels[number]}")
            try:
                execute(self.command, settings, self.jobs_at_once)
            except Exception as error:
                cause = _cause(error)
                if not isinstance(error, CfbenchError):
                    traceback.print_exc()
                terminal.say(f"Failed: {cause}")
        print(held.getvalue(), end="", flush=True)
        gc.collect(1)  # a Trainer is part of a cycle, and holds the job's data
        return cause


def _cause(error: BaseException) -> str:
    if isinstance(error, CfbenchError):
        return str(error)
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


@cache
def _end_with_parent() -> None:
    """On Ctrl-C the parent ends its workers. If it is killed, they must not go on holding their folders."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(PARENT_CHECK_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()
