"""`cfbench.forecast`: a fitted run's forecasts from the end of its data, or of newer data."""

from __future__ import annotations

import html
import os
import textwrap
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cfbench import pool, specs
from cfbench.api.fitted_run import FittedRun, path_of
from cfbench.api.output import Out, config_for, output_of
from cfbench.evaluation.outlook import outlook
from cfbench.evaluation.whatif import WhatIfSettings
from cfbench.report import forecast_text
from cfbench.runs import answers
from cfbench.runs.files import write_table
from cfbench.runs.folder import Folder, claim, fresh_path

KIND, TABLE = "forecast", "forecast.csv"


@dataclass(frozen=True, repr=False, eq=False)
class Forecasts:
    table: pd.DataFrame  # unique_id, ds, mean, q10, q50, q90
    target: str
    notes: Sequence[str]
    config: dict[str, Any]
    path: Path | None = None  # the folder of `out=`

    def save(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write the command line's folder: by default a new one under outputs/."""
        with claim(fresh_path(KIND) if path is None else path, KIND, self.config) as folder:
            answers.write_once(folder, self.table, self._write)
        return folder.path

    def _write(self, folder: Folder) -> None:
        write_table(folder, TABLE, self.table)
        folder.record(notes=self.notes)

    def __repr__(self) -> str:
        headline, notes = (
            textwrap.fill(text, 100)
            for text in (forecast_text.headline(self.table, self.target), " ".join(self.notes))
        )
        return "\n\n".join([headline, forecast_text.first_rows(self.table).to_string(index=False), notes])

    def _repr_html_(self) -> str:
        headline, notes = map(
            html.escape, (forecast_text.headline(self.table, self.target), " ".join(self.notes))
        )
        rows = forecast_text.first_rows(self.table).to_html(index=False)
        return f"<p>{headline}</p>{rows}<p><small>{notes}</small></p>"


def forecast(
    run: Any,
    data: Any = None,
    future: Any = None,
    *,
    horizon: int | None = None,
    origin: Any = None,
    samples: int = 100,
    seed: int = 0,
    trust: Collection[Any] = (),
    accelerator: str = "auto",
    workers: int | None = None,
    out: Out = None,
) -> Forecasts:
    """Forecast from the last observation, without training again. `cfbench.whatif` explains the arguments."""
    settings, output = WhatIfSettings(horizon, samples, seed), output_of(out)
    fitted = FittedRun.open(run, trust, accelerator)
    named = {"run": fitted.path, "data": path_of(data), "future": path_of(future)}
    sizes = {"horizon": horizon, "origin": origin and str(origin), "samples": samples, "seed": seed}
    config = config_for(output, specs.describe(named | sizes))
    with (
        pool.workers(workers),
        output.claim(KIND, config, (KIND, fitted.run.dataset.name)) if output else nullcontext() as folder,
    ):
        basis = fitted.basis(data, origin)
        table, notes = outlook(basis, future, settings)
        result = Forecasts(table, basis.dataset.panel.target, notes, config, folder.path if folder else None)
        if folder:
            answers.write_once(folder, table, result._write)
    return result
