"""`logger=wandb`: one Weights & Biases run for each job."""

from __future__ import annotations

import io
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from torch import Tensor

from cfbench.cli import terminal
from cfbench.data.task import Dataset
from cfbench.errors import InputError, RunError, require_choice
from cfbench.evaluation.results import Results
from cfbench.report.audit_page import folder_report
from cfbench.report.page import Report
from cfbench.runs.checkpoints import LOSSES
from cfbench.runs.files import read_table
from cfbench.runs.folder import Folder

# W&B would also collect the code, the console, the installed packages and facts about the machine.
ONLY_WHAT_IS_LOGGED = {
    "console": "off",
    "disable_git": True,
    "save_code": False,
    "x_disable_machine_info": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


@dataclass(frozen=True)
class WandbLogger:
    project: str = "cfbench"
    entity: str | None = None
    group: str | None = None
    tags: list[str] = field(default_factory=list)
    mode: str | None = None

    def __post_init__(self) -> None:
        if self.mode is not None:
            require_choice("logger.mode", self.mode, ("online", "offline"))

    @contextmanager
    def logging(self, folder: Folder, dataset: str) -> Iterator[Log | None]:
        """The job's W&B run, which a resumed job continues. None if the whole job is there already."""
        if folder.manifest.get("wandb_finished"):
            yield None
            return
        wandb, config = _client(), folder.config()
        folder.record(wandb_id=folder.manifest.get("wandb_id") or secrets.token_hex(6))
        try:
            run = wandb.init(
                **vars(self),
                id=folder.manifest["wandb_id"],
                name=f"{config['name']} on {dataset}, seed {config['seed']}",
                config=config,
                dir=folder.path,
                resume="allow",
                reinit="create_new",
                settings=wandb.Settings(silent=True, **ONLY_WHAT_IS_LOGGED),
            )
        except (wandb.Error, ValueError) as error:
            raise RunError(
                f"W&B did not start: {error} To log without it, add logger.mode=offline."
            ) from error
        if run.disabled:
            terminal.say("W&B is disabled (WANDB_MODE), so nothing is logged.", dim=True)
            yield None
            return
        # Unless each job's run is finished, W&B merges those of a sweep.
        try:
            terminal.say(f"Logging to {run.settings.sync_dir if run.offline else run.url}", dim=True)
            yield Log(run, folder)
        except BaseException:
            run.finish(exit_code=1)
            raise
        run.finish()
        folder.record(wandb_finished=True)


class Log:
    def __init__(self, run: Any, folder: Folder) -> None:
        self.run, self.folder = run, folder
        self.steps_sent = run.summary.get("step", 0)
        run.define_metric("loss/*", step_metric="step")

    def for_lightning(self) -> Any:
        """What the module and its callbacks log goes to the same run."""
        from lightning.pytorch import loggers

        for metrics in ("train_*", "val_*", "lr-*"):
            self.run.define_metric(metrics, step_metric="trainer/global_step")
        return loggers.WandbLogger(experiment=self.run, save_dir=self.folder.path)

    def losses(self, losses: Tensor | np.ndarray) -> None:
        """The new part of the curves so far [steps, replicas]."""
        for row in losses[self.steps_sent :].tolist():
            self.steps_sent += 1
            self.run.log(
                {"step": self.steps_sent, **{f"loss/replica_{k}": loss for k, loss in enumerate(row)}}
            )

    def results(self, results: Results, dataset: Dataset) -> None:
        if self.folder.has(LOSSES):  # training may have ended in an earlier process
            curves = read_table(self.folder, LOSSES).pivot(index="step", columns="replica", values="loss")
            self.losses(curves.to_numpy())
        self._publish("results", results.table, "condition", folder_report(self.folder, results, dataset))

    def leaderboard(self, table: pd.DataFrame, report: Report) -> None:
        self._publish("leaderboard", table, "task", report)

    def _publish(self, name: str, table: pd.DataFrame, key: str, report: Report) -> None:
        """The table, the figures, and each value as METRIC/KEY in the summary."""
        wandb = _client()
        figures = {
            f"figures/{picture.name}": wandb.Image(
                Image.open(io.BytesIO(picture.render("png"))), caption=picture.caption
            )
            for picture in report.pictures
        }
        self.run.log({name: wandb.Table(dataframe=table), **figures})
        self.run.summary.update(dict(zip(table["metric"] + "/" + table[key], table["value"], strict=True)))
        self.run.summary["finding"] = " ".join(report.findings)


def _client() -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    # Without the package, a folder of W&B's logs on the path would be imported in its place.
    found = find_spec("wandb")
    if not (found and found.origin):
        raise InputError("logger=wandb needs the wandb package: pip install wandb")
    return import_module("wandb")
