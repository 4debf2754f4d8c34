"""A forecast in a sentence and a few rows, for the terminal and for notebooks."""

from __future__ import annotations

import pandas as pd

from cfbench.report.summary import counted, number

ROWS_SHOWN = 14


def headline(table: pd.DataFrame, target: str) -> str:
    series = table["unique_id"].nunique()
    first, last = table["ds"].agg(["min", "max"]).astype(str)
    steps = counted(len(table) // series, "step")
    return f"Forecasts of {target} for {series:,} series and {steps}, from {first} to {last}."


def first_rows(table: pd.DataFrame) -> pd.DataFrame:
    """As text, without the quantiles of a model that has none."""
    rows = table.head(ROWS_SHOWN).dropna(axis=1, how="all")
    return rows[["unique_id", "ds"]].astype(str).join(rows.iloc[:, 2:].map(number))
