"""The tables that an audit yields."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Results:
    table: pd.DataFrame  # dataset, model, condition, metric, value, low, high
    changes: pd.DataFrame  # condition, metric, ratio to observational, low, high, kind_low, kind_high
    by_step: pd.DataFrame  # condition, metric, step (from 1), value
    by_series: pd.DataFrame  # condition, metric, unique_id, value
    forecasts: pd.DataFrame  # unique_id, cutoff, ds, condition, replica, mean, q10, q50, q90
    edits: pd.DataFrame  # unique_id, cutoff, ds, condition, column (empty for the target), value
    checks: pd.DataFrame  # column, source, step, measured and its interval, modelled, ratio and its, verdict
    check_details: pd.DataFrame  # column, source, how far its check holds, and what would decide it
    notes: tuple[str, ...]  # what a reader of the tables must know

    def value(self, metric: str, condition: str = "observational") -> float:
        """One figure of the table; a KeyError where the metric does not apply."""
        return float(self.table.set_index(["metric", "condition"])["value"][metric, condition])
