"""What `cfbench.audit` returns: the tables, which show themselves, plot, and save as a run folder."""

from __future__ import annotations

import html
import os
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor

from cfbench.data.task import Dataset
from cfbench.errors import RunError, require_choice
from cfbench.evaluation.results import Results
from cfbench.models.interface import Forecaster, Replica
from cfbench.report import check_text
from cfbench.report.findings import findings
from cfbench.report.summary import summary
from cfbench.runs import saved
from cfbench.runs.checkpoints import FolderCheckpointStore
from cfbench.runs.folder import claim, fresh_path
from cfbench.runs.settings import is_refitted, model_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Audit(Results):
    dataset: Dataset
    replicas_differ_by: str
    model: Forecaster
    config: dict[str, Any]
    data_seed: int
    losses: Tensor | None  # [steps, replicas], unless they went to a folder
    path: Path | None  # the folder of `out=`
    _load_replicas: Callable[[str], Sequence[Replica]]  # by their file's name

    @cached_property
    def replicas(self) -> Sequence[Replica]:
        return self._load_replicas(saved.REPLICAS)

    @cached_property
    def refits(self) -> Sequence[Replica]:
        """With `refit=True`, the replicas that were trained on all the data."""
        return self._load_replicas(saved.REFITS) if is_refitted(self.config, self.dataset.windows) else []

    @property
    def verdict(self) -> list[str]:
        """Whether the model can be used for what-if questions and why, as paragraphs."""
        return check_text.paragraphs(self.checks, self.check_details)

    @property
    def findings(self) -> list[str]:
        """The verdict, and then what the table shows, in plain words."""
        return [*self.verdict, *findings(self, self.replicas_differ_by)]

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
        with claim(
            path, "audit", self.config, saved.fingerprint(self.dataset.panel, self.dataset.instruments)
        ) as folder:
            if not folder.finished:
                saved.save_fit(folder, saved.as_described(self.dataset, self.config), self.replicas)
                saved.save_replicas(folder, self.refits, saved.REFITS)
                folder.record(data_seed=self.data_seed, replicas_differ_by=self.replicas_differ_by)
                if self.losses is not None:
                    FolderCheckpointStore(folder).record_losses(self.losses)
                saved.save_results(folder, self)
                folder.finish()
            # Equal settings do not make an equal run: a config holds only a function's name.
            elif not saved.load_results(folder).table["value"].equals(self.table["value"]):
                raise RunError(f"{path} holds another audit. Nothing was overwritten; choose another folder.")
            if len(self.table):
                write_report(folder, self, self.dataset)
        return folder.path

    def __repr__(self) -> str:
        verdict, prose = (
            [textwrap.fill(text, 100) for text in part] for part in (self.verdict, self._detail)
        )
        table = summary(self.table).to_string() if len(self.table) else ""
        return "\n\n".join(filter(None, [self._title, *verdict, table, *prose]))

    def _repr_html_(self) -> str:
        verdict = "".join(f"<p>{html.escape(text)}</p>" for text in self.verdict)
        finding, notes = map(html.escape, self._detail)
        return (
            f"<h4>{html.escape(self._title)}</h4>{verdict}{summary(self.table).to_html()}"
            f"<p>{finding}</p><p><small>{notes}</small></p>"
        )

    @property
    def _detail(self) -> list[str]:
        return [" ".join(findings(self, self.replicas_differ_by)), " ".join(self.notes)]

    @property
    def _title(self) -> str:
        return f"{model_name(self.config)} on {self.dataset.name}"
