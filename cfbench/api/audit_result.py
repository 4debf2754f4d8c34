"""What `cfbench.audit` returns: the tables, which show themselves, plot, and save as a run folder."""

from __future__ import annotations

import html
import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor

from cfbench.auditing.findings import findings
from cfbench.auditing.results import Results
from cfbench.data.dataset import Dataset
from cfbench.errors import RunError, require_choice
from cfbench.models.interface import Replica, State
from cfbench.report.summary import summary
from cfbench.runs import saved
from cfbench.runs.folder import claim, fresh_path
from cfbench.runs.job import FolderCheckpointStore

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LossKeeper:
    """The journal of a training in memory: nothing to resume, but curves for the report."""

    curves: Tensor | None = None

    def latest_checkpoint(self) -> None:
        return None

    def save_checkpoint(self, checkpoint: State) -> None:
        pass

    def record_losses(self, losses: Tensor) -> None:
        self.curves = losses


@dataclass(frozen=True, repr=False, eq=False)
class Audit(Results):
    dataset: Dataset
    replicas: Sequence[Replica]
    replicas_differ_by: str
    config: dict[str, Any]
    losses: Tensor | None  # [steps, replicas]

    @property
    def findings(self) -> list[str]:
        """What the table shows, and what it does not, in plain words."""
        return findings(self, self.replicas_differ_by)

    def plot(self, name: str = "example") -> Figure:
        """One of the report's figures. A name that it lacks is answered with those that it has."""
        from cfbench.report import style  # matplotlib is slow to import
        from cfbench.report.audit_page import audit_figures

        figures = audit_figures(self, self.dataset)
        require_choice("The figure", name, figures)
        return style.for_notebooks(figures[name]())

    def save(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write a run folder like the command line's: by default a new one under outputs/."""
        from cfbench.report.audit_page import write_report

        path = fresh_path(self.config["name"], self.dataset.name) if path is None else path
        with claim(path, "audit", self.config, saved.fingerprint(self.dataset.panel)) as folder:
            if not folder.finished:
                # A truth can be had again only from a simulator that the config describes.
                described = "_target_" in self.config["dataset"]
                saved.save_fit(
                    folder, self.dataset if described else replace(self.dataset, oracle=None), self.replicas
                )
                folder.record(data_seed=self.config["seed"], replicas_differ_by=self.replicas_differ_by)
                if self.losses is not None:
                    FolderCheckpointStore(folder).record_losses(self.losses)
                saved.save_results(folder, self)
                folder.finish()
            # Equal settings do not make an equal run: a config holds only a function's name.
            elif not saved.load_results(folder).table["value"].equals(self.table["value"]):
                raise RunError(f"{path} holds another audit. Nothing was overwritten; choose another folder.")
            write_report(folder, self, self.dataset)
        return folder.path

    def __repr__(self) -> str:
        prose = [textwrap.fill(" ".join(part), 100) for part in (self.findings, self.notes)]
        return "\n\n".join([self._title, summary(self.table).to_string(), *prose])

    def _repr_html_(self) -> str:
        finding, notes = (html.escape(" ".join(part)) for part in (self.findings, self.notes))
        return (
            f"<h4>{html.escape(self._title)}</h4>{summary(self.table).to_html()}"
            f"<p>{finding}</p><p><small>{notes}</small></p>"
        )

    @property
    def _title(self) -> str:
        return f"{self.config['name']} on {self.dataset.name}"
