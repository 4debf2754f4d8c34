"""An audit from fitting to its report. What an interrupted job finished is taken from its folder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from cfbench.api.audit_result import Audit
from cfbench.api.output import Output
from cfbench.data.task import Dataset
from cfbench.evaluation.audit import AuditSettings, audit
from cfbench.evaluation.results import Results
from cfbench.models.interface import CheckpointStore, Forecaster, Replica
from cfbench.runs import saved
from cfbench.runs.checkpoints import CHECKPOINT, FolderCheckpointStore, LiveLog, LossKeeper
from cfbench.runs.folder import PAGE, Folder
from cfbench.runs.settings import CHOSEN, model_name


@dataclass(frozen=True)
class AuditJob:
    config: dict[str, Any]
    dataset: Dataset
    settings: AuditSettings
    data_seed: int
    replicas_differ_by: str
    model: Forecaster
    fit: Callable[[CheckpointStore], Sequence[Replica]]
    restore: Callable[[Folder, str], Sequence[Replica]]  # from the file of that name
    refit: Callable[[], Sequence[Replica]] | None  # on all the data

    def run(self, out: Output | None) -> Audit:
        if out is None:
            losses = LossKeeper()
            replicas = self.fit(losses)
            results, config = self._audit(replicas), self._with_choices(replicas)
            return self._result(results, config, self._with_refits(replicas), losses.curves)
        dataset = self.dataset
        for note in dataset.notes:
            out.say(note)
        words, fingerprint = (
            (self.config["name"], dataset.name),
            saved.fingerprint(dataset.panel, dataset.instruments),
        )
        with (
            out.claim("audit", self.config, words, fingerprint) as folder,
            out.logger.logging(folder, dataset.name) if out.logger else nullcontext() as log,
        ):
            if folder.finished:
                out.say("This run is already finished.")
                results = saved.load_results(folder)
                load: Callable[[str], Sequence[Replica]] = partial(self.restore, folder)
            else:
                resumed = folder.has(CHECKPOINT) or folder.has(saved.REPLICAS)
                out.say(f"{'Resuming' if resumed else 'Writing to'} {folder.path}")
                replicas = self._saved_fit(folder, log)
                results = self._audit(replicas)
                load = self._with_refits(replicas)
                saved.save_replicas(folder, load(saved.REFITS), saved.REFITS)
                saved.save_results(folder, results)
                folder.finish()
            result = self._result(results, folder.config(), load, None, folder.path)
            out.show(result)
            if len(results.table) and out.report and not folder.has(PAGE):
                from cfbench.report.audit_page import write_report  # matplotlib is slow to import

                write_report(folder, results, dataset)
            if len(results.table) and log:
                log.results(results, dataset)
        return result

    def _saved_fit(self, folder: Folder, log: LiveLog | None) -> Sequence[Replica]:
        if folder.has(saved.REPLICAS):
            replicas = self.restore(folder, saved.REPLICAS)
        else:
            replicas = self.fit(FolderCheckpointStore(folder, log))
            folder.write_config(self._with_choices(replicas))
            saved.save_fit(folder, saved.as_described(self.dataset, self.config), replicas)
        folder.remove(CHECKPOINT)
        folder.record(data_seed=self.data_seed, replicas_differ_by=self.replicas_differ_by)
        return replicas

    def _with_refits(self, replicas: Sequence[Replica]) -> Callable[[str], Sequence[Replica]]:
        """Both fits, by the name of their file."""
        return {saved.REPLICAS: replicas, saved.REFITS: self.refit() if self.refit else []}.__getitem__

    def _with_choices(self, replicas: Sequence[Replica]) -> dict[str, Any]:
        """A list of different models has no one choice to show."""
        chosen = replicas[0].chosen
        shared = chosen and all(replica.chosen == chosen for replica in replicas)
        return self.config | {CHOSEN: dict(chosen)} if shared else self.config

    def _audit(self, replicas: Sequence[Replica]) -> Results:
        return audit(model_name(self.config), replicas, self.dataset, self.settings)

    def _result(
        self,
        results: Results,
        config: dict[str, Any],
        load_replicas: Callable[[str], Sequence[Replica]],
        losses: Tensor | None,
        path: Path | None = None,
    ) -> Audit:
        return Audit(
            **vars(results),
            dataset=self.dataset,
            replicas_differ_by=self.replicas_differ_by,
            model=self.model,
            config=config,
            data_seed=self.data_seed,
            losses=losses,
            path=path,
            _load_replicas=load_replicas,
        )
