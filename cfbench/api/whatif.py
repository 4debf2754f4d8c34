"""`cfbench.whatif`: forecasts from the last observation with chosen values set, beside the plain ones."""

from __future__ import annotations

import html
import os
import textwrap
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cfbench import pool, specs
from cfbench.api.output import Out, config_for, output_of
from cfbench.errors import InputError, RunError
from cfbench.evaluation.answer import Answer, answer
from cfbench.evaluation.checks.check import Checks
from cfbench.evaluation.results import Results
from cfbench.evaluation.whatif import Question, WhatIfSettings
from cfbench.report import whatif_text
from cfbench.runs import answers
from cfbench.runs.folder import Folder, claim, fresh_path
from cfbench.runs.saved import DATA, SavedRun, load_checks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOT = "whatif.png"


@dataclass(frozen=True, repr=False, eq=False)
class WhatIf(Answer):
    """`table` holds the rows of whatif.csv."""

    config: dict[str, Any]
    path: Path | None = None  # the folder of `out=`

    def plot(self) -> Figure:
        from cfbench.report import style, whatif_figure  # matplotlib is slow to import

        return style.for_notebooks(whatif_figure.whatif(self))

    def save(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write the command line's tables and plot: by default to a new folder under outputs/."""
        path = fresh_path(answers.KIND) if path is None else path
        with claim(path, answers.KIND, self.config) as folder:
            self.write(folder)
        return folder.path

    def write(self, folder: Folder) -> None:
        from cfbench.report.page import Picture

        fingerprint = answers.fingerprint(self)
        if not folder.finished:
            answers.save_answer(folder, self)
            folder.write(PLOT, Picture(answers.KIND, "", self.plot).render("png"))
            folder.record(answer=fingerprint)
            folder.finish()
        elif folder.manifest["answer"] != fingerprint:
            raise RunError(
                f"{folder.path} holds the answer to another scenario. "
                "Nothing was overwritten; choose another out=."
            )

    def __repr__(self) -> str:
        tables = [f"{title}\n{cells.to_string()}" for title, cells in whatif_text.tables(self).items()]
        *headline, notes = (
            textwrap.fill(t, 100) for t in (*whatif_text.headline(self), " ".join(self.notes))
        )
        return "\n\n".join([*headline, *tables, notes])

    def _repr_html_(self) -> str:
        tables = "".join(
            f"<h4>{title}</h4>{cells.to_html()}" for title, cells in whatif_text.tables(self).items()
        )
        headline = "".join(f"<p>{html.escape(text)}</p>" for text in whatif_text.headline(self))
        return f"{headline}{tables}<p><small>{html.escape(' '.join(self.notes))}</small></p>"


def whatif(
    run: Any,
    scenario: Any,
    future: Any = None,
    *,
    horizon: int | None = None,
    samples: int = 100,
    seed: int = 0,
    expected_sign: int | None = None,
    doses: Sequence[float] = (),
    trust: Collection[Any] = (),
    accelerator: str = "auto",
    workers: int | None = None,
    out: Out = None,
) -> WhatIf:
    """Forecast from the last observation, without and with a scenario.

    Args:
        run: a folder of `train` or `discover`, or what `cfbench.audit`, `discover` or `load` returned.
        scenario: rows of unique_id, column, start, end, op and value: a file, a DataFrame or a list of dicts.
        future: the planned values of known covariates, laid out like the data. By default a
            pattern goes on, an event ends and the rest stay.
        horizon: steps to forecast; by default the run's.
        samples: paths for each series, from models that sample.
        expected_sign: 1 or -1: which way the forecast should go when the scenario's first column rises.
        doses: further multiples of the scenario's change to try, for a dose-response curve.
        trust: classes from outside cfbench that a folder's config may use.
        accelerator: cpu or cuda, for a folder's networks.
        workers: threads; by default one for each CPU.
        out: a folder to write the answer to, as `save` does.
    """
    settings, output = WhatIfSettings(horizon, samples, seed, expected_sign, doses), output_of(out)
    run = SavedRun.open(run, trust, accelerator) if isinstance(run, str | os.PathLike) else run
    if isinstance(run, SavedRun):
        if not run.folder.has(DATA):
            raise RunError(f"{run.folder.path} holds no fitted model. Name a folder of train or discover.")
    elif not hasattr(run, "replicas") or not hasattr(run, "dataset"):
        raise InputError(
            f"run must be a folder, or the result of audit, discover or load, not {type(run).__name__}."
        )
    named = {
        "run": run.folder.path if isinstance(run, SavedRun) else run,
        "scenario": scenario,
        "future": future,
    }
    paths = {
        key: os.fspath(one) if isinstance(one, str | os.PathLike) else None for key, one in named.items()
    }
    config, layout = (
        config_for(output, paths | specs.describe(vars(settings))),
        answers.layout_of(getattr(run, "config", {})),
    )
    differ_by = (
        run.folder.manifest["replicas_differ_by"] if isinstance(run, SavedRun) else run.replicas_differ_by
    )
    with pool.workers(workers):
        question = Question.read(run.dataset, run.replicas, scenario, future, settings, layout)
        words = (answers.KIND, run.dataset.name)
        with output.claim(answers.KIND, config, words) if output else nullcontext() as folder:
            result = WhatIf(
                **vars(answer(question, differ_by, _checks_of(run))),
                config=config,
                path=folder.path if folder else None,
            )
            if folder:
                result.write(folder)
    return result


def _checks_of(run: Any) -> Checks | None:
    """None for a run that has none and did not decline them: a discovery, or an earlier release's."""
    if isinstance(run, Results):
        checks = Checks(run.checks, run.check_details)
    else:
        checks = load_checks(run.folder) if isinstance(run, SavedRun) else Checks.none()
    return checks if len(checks.table) or getattr(run, "config", {}).get("checks") is False else None
