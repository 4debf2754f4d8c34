"""One model's checks on one dataset, within a number of calls."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd
from torch import Tensor

from cfbench import pool, progress
from cfbench.data.panel import Panel
from cfbench.errors import ModelError, some_of
from cfbench.evaluation.checks import verdicts
from cfbench.evaluation.checks.modelled import Asker, modelled, origins_for
from cfbench.measurement.measured import Measured
from cfbench.measurement.sources import MOST_LEVERS, Finding, Sources
from cfbench.models.ensemble import Ensemble
from cfbench.randomness import Uniforms

COLUMNS = {
    **dict.fromkeys(["column", "source", "step"], object),
    **dict.fromkeys(["measured", "measured_low", "measured_high", "modelled", "ratio", "low", "high"], float),
    "verdict": object,
}
DETAILS = {
    **dict.fromkeys(["column", "source", "cause"], object),
    **dict.fromkeys(["surprise_share", "surprise_low", "surprise_high"], float),
    **dict.fromkeys(["hidden_strength", "without_common"], float),
    **dict.fromkeys(["experiment_series", "experiment_steps", "experiment_change"], float),
    **dict.fromkeys(["remedy", "covariate", "scale", "instrument", "target", "target_scale"], object),
    **dict.fromkeys(["size", "lever_move", "instrument_move", "target_size"], float),
}
MOST_CALLS = 16  # for one finding
# Our own models get some calls whatever the audit made. Their paths share their noise, so few of those serve.
OWN_CALLS, PATHS_DRAWN, FEWEST_SAMPLES = 4, 800, 4


class Checks(NamedTuple):
    table: pd.DataFrame  # COLUMNS
    details: pd.DataFrame  # DETAILS: a row for each column and source
    notes: Sequence[str] = ()

    @classmethod
    def none(cls) -> Checks:
        return cls(_frame([], COLUMNS), _frame([], DETAILS))

    @classmethod
    def typed(cls, table: pd.DataFrame, details: pd.DataFrame) -> Checks:
        """From CSV, where an empty column has no type."""
        return cls(table.astype(COLUMNS), details.astype(DETAILS))

    def on(self, covariates: Sequence[str | None]) -> Checks:
        """The checks of these columns; None stands for the target."""
        details = self.details[[(None if pd.isna(c) else c) in covariates for c in self.details["covariate"]]]
        if details.empty:
            return Checks.none()
        table = self.table[self.table["column"].isin(details["column"])]
        return Checks(table.reset_index(drop=True), details.reset_index(drop=True), self.notes)


def check(
    ensemble: Ensemble,
    sources: Sources,
    seed: int,
    samples: int,
    calls: int,
    plain: Mapping[int, Tensor] | None = None,
    only: Sequence[Finding] | None = None,
) -> Checks:
    """An outside model is called `calls` times, or once or twice for each finding if that is more.

    `plain` is as for `Asker`.
    """
    dataset, rows, details, notes = sources.dataset, [], [], []
    with pool.workers(), progress.task("Checking effects", 2) as advance:
        findings = sources.all() if only is None else only
        sources.controls.forget()
        advance(1)
        asked = [finding for finding in findings if isinstance(finding.measured, Measured)]
        shares = iter(_shares(asked, calls))
        if not any(replica.is_external for replica in ensemble.replicas):
            shares, plain = iter([max(share, OWN_CALLS) for share in shares]), None
            samples = min(max(PATHS_DRAWN // dataset.panel.series, FEWEST_SAMPLES), samples)
        uniforms = Uniforms.keyed(seed, 0, dataset.panel.ids, samples, "check")
        asker = Asker(ensemble, dataset, uniforms, plain or {})
        for finding in findings:
            response, failure = None, None
            if isinstance(finding.measured, Measured):
                try:
                    origins = origins_for(sources, finding, next(shares), list(plain or ()))
                    response = modelled(sources, finding, asker, origins)
                    failure = None if response else "no_recent_surprise"
                except ModelError as error:  # the rest of the audit asked other questions, and stands
                    failure = "model_failed"
                    notes.append(f"In the check, {error}")
            rows += verdicts.rows(sources, finding, response)
            details.append(verdicts.details(sources, finding, response, failure))
            details[-1]["remedy"] = _remedy(ensemble, dataset.panel, finding.variable.column)
        advance(1)
    if only is None and (names := [lever.name for lever in sources.known[MOST_LEVERS:]]):
        notes.append(f"Only the first {MOST_LEVERS} known covariates are checked, and not {some_of(names)}.")
    return Checks(_frame(rows, COLUMNS), _frame(details, DETAILS), notes)


def _remedy(ensemble: Ensemble, panel: Panel, column: str | None) -> str | None:
    """The levers to name in `correct=`: those that are corrected already, and this column's if it is not."""
    corrected = ensemble.replicas[0].corrects
    if column is None or column in corrected:
        return None
    rivalries = {name: panel.covariates[name].rivalry for name in (*corrected, column)}
    return ",".join(dict.fromkeys(one.lever if one else name for name, one in rivalries.items()))


def _shares(findings: Sequence[Finding], calls: int) -> list[int]:
    """The levers get what does not divide, and one call of the target's: users ask about them."""
    levers = sum(finding.variable.column is not None for finding in findings)
    own = max(calls // max(len(findings), 1) - 1, 1) * (len(findings) - levers) if levers else calls
    shares = [max((calls - own) // levers, 1) if finding.variable.column else own for finding in findings]
    return [min(share, MOST_CALLS) for share in shares]


def _frame(rows: list[verdicts.Row], types: Mapping[str, type]) -> pd.DataFrame:
    cells = [[math.nan if row.get(name) is None else row[name] for name in types] for row in rows]
    return pd.DataFrame(cells, columns=list(types)).astype(types)
