"""The tables that an audit yields."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

COLUMNS = {
    "table": ["dataset", "model", "condition", "metric", "value", "low", "high"],
    "changes": ["condition", "metric", "ratio", "low", "high", "kind_low", "kind_high"],
    "by_step": ["condition", "metric", "step", "value"],
    "by_series": ["condition", "metric", "unique_id", "value"],
    "forecasts": ["unique_id", "cutoff", "ds", "condition", "replica", "mean", "q10", "q50", "q90"],
    "edits": ["unique_id", "cutoff", "ds", "condition", "column", "value"],
}


@dataclass(frozen=True)
class Results:
    table: pd.DataFrame
    changes: pd.DataFrame  # ratios to the observational condition
    by_step: pd.DataFrame  # steps count from 1
    by_series: pd.DataFrame
    forecasts: pd.DataFrame
    edits: pd.DataFrame  # the column is empty for the target
    checks: pd.DataFrame  # column, source, step, measured and its interval, modelled, ratio and its, verdict
    check_details: pd.DataFrame  # column, source, how far its check holds, and what would decide it
    notes: tuple[str, ...]  # what a reader of the tables must know

    def value(self, metric: str, condition: str = "observational") -> float:
        """One figure of the table; a KeyError where the metric does not apply."""
        return float(self.table.set_index(["metric", "condition"])["value"][metric, condition])
