"""`cfbench.bench`: any forecaster on the suite of tasks with a known answer. `cfbench bench` calls it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import pandas as pd

from cfbench import pool, progress, specs
from cfbench.api.leaderboard import Leaderboard
from cfbench.api.output import Out, Output, config_for, output_of
from cfbench.errors import require_count
from cfbench.models.corrected.forecaster import Corrected
from cfbench.models.external.ensemble import as_forecaster, name_of
from cfbench.models.interface import Training
from cfbench.runs import benchmarks
from cfbench.runs.folder import PAGE
from cfbench.runs.settings import digest, model_name
from cfbench.suite.scores import Entry
from cfbench.suite.tasks import Suite

type Rows = list[dict[str, Any]]


def bench(
    forecaster: Any,
    suite: str | os.PathLike[str] = "standard",
    *,
    seed: int = 0,
    replicas: int | None = None,
    samples: int = 100,
    correct: bool = False,
    checks: bool = True,
    training: Training | None = None,
    name: str | None = None,
    workers: int | None = None,
    out: Out = None,
) -> Leaderboard:
    """Score a forecaster's predicted effects against the true ones, beside its plain accuracy.

    Args:
        forecaster: anything that `cfbench.audit` takes. What can be trained is trained anew on each task.
        suite: "standard", "development", "quick", or a YAML file that lists tasks.
        seed: drives the simulated data, the interventions, training and sampling.
        correct: whether each task's levers get their measured effect. A `Corrected` implies it.
        checks: whether to add the audit's verdict on each task, which no score depends on.
        out: a folder to write. The same call resumes it after the last finished task.

    The other arguments are as for `cfbench.audit`.
    """
    if isinstance(forecaster, Corrected):
        forecaster, correct = forecaster.given, True
    model, training, tasks = as_forecaster(forecaster), training or Training(), Suite.load(suite)
    count = model.replica_count(replicas)
    entry = Entry(model, correct, 2 if count is None else count, samples, checks, training)
    require_count("seed", seed, least=0)
    if output := output_of(out):
        output.require_resumable(bool(output.config) or (model.is_described and training.is_described))
    config = {
        "name": name or name_of(model),
        "model": model.described(),
        **{"suite": str(suite), "seed": seed, "replicas": entry.replicas, "samples": samples},
        **{"correct": correct, "checks": checks},
        **training.settings(model.clip_norm),
    }
    with pool.workers(workers):
        job = BenchJob(entry, tasks, config_for(output, specs.describe(config)), seed)
        return job.saved(output) if output else Leaderboard(tasks.title, job.scores([], lambda rows: None))


class BenchJob:
    def __init__(self, entry: Entry, suite: Suite, config: Mapping[str, Any], seed: int) -> None:
        self.entry, self.suite, self.config, self.seed = entry, suite, config, seed
        self.fingerprints = {}
        with progress.task("Preparing tasks", len(suite.tasks)) as advance:
            for task in suite.tasks:  # so that a missing download or a changed task stops no training midway
                self.fingerprints[task.name] = task.checked_fingerprint()
                advance(1)

    def scores(self, done: Rows, keep: Callable[[Rows], None]) -> pd.DataFrame:
        rows, name = list(done), model_name(self.config)
        with progress.task("Tasks", len(self.suite.tasks)) as advance:
            advance(len(done))
            for task in self.suite.tasks:
                if all(row["task"] != task.name for row in done):
                    scores = self.entry.scores(task, self.seed)
                    rows.append({"model": name, **scores, "fingerprint": self.fingerprints[task.name]})
                    keep(rows)
                    advance(1)
        return pd.DataFrame(rows)

    def saved(self, out: Output) -> Leaderboard:
        words = (self.config["name"], self.suite.name)
        with (
            out.claim(benchmarks.KIND, self.config, words, digest(self.fingerprints)) as folder,
            out.logger.logging(folder, self.suite.title) if out.logger else nullcontext() as log,
        ):
            done = benchmarks.saved_scores(folder)
            if folder.finished:
                out.say("This run is already finished.")
            else:
                out.say(f"{'Resuming' if done else 'Writing to'} {folder.path}")
            scores = self.scores(done, lambda rows: benchmarks.save_scores(folder, rows))
            board = Leaderboard(self.suite.title, scores, folder.path)
            if not folder.finished:
                board.write_tables(folder)
                folder.record(suite=self.suite.title)
                folder.finish()
            out.show(board)
            if out.report and not folder.has(PAGE):
                folder.write(PAGE, board.report.html())
            if log:
                log.leaderboard(board.table, board.report)
        return board
