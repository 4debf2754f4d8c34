"""US inflation as in Huang et al. (2019): nowcasts of 2007 to 2017, refitted every quarter."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from cfbench import pool, progress
from cfbench.data import catalog
from cfbench.errors import require_count
from cfbench.models.ssm.settings import MAX_LAG
from cfbench.randomness import numpy_stream
from cfbench.studies.nowcasters import METHODS, OURS, NowcastTask, nowcasts

FIRST, FIRST_TESTED, LAST = "1965Q1", "2007Q1", "2017Q4"
BLOCK, RESAMPLES = 4, 10_000  # quarters in a block of the bootstrap
BEST = "best of the five"


def quarterly_series() -> pd.DataFrame:
    """Inflation first. Growth rates are annualised percentages."""
    import rdata

    with warnings.catch_warnings(action="ignore"):  # the file does not state its text's encoding
        levels = rdata.read_rda(catalog.local_path("macro/fred_qd.rda"))["fred_qd"]
    levels.index = pd.to_datetime(levels.index).to_period("Q")
    levels = levels[["GDPCTPI", "GDPC1", "UNRATE", "FEDFUNDS"]].astype(float)
    growth = 400 * levels[["GDPCTPI", "GDPC1"]].apply(np.log).diff()
    series = pd.concat([growth, levels[["UNRATE", "FEDFUNDS"]]], axis=1)
    return series.set_axis(["inflation", "growth", "unemployment", "interest rate"], axis=1).loc[FIRST:LAST]


@dataclass(frozen=True)
class InflationStudy:
    lags: int = 1
    window: int = 40
    quarters: int = 44  # the first so many of 2007 to 2017

    def __post_init__(self) -> None:
        require_count("study.lags", self.lags, 0, MAX_LAG)
        require_count("study.window", self.window, least=10)
        require_count("study.quarters", self.quarters, 2, 44)

    def run(self, seed: int) -> dict[str, pd.DataFrame]:
        return self.on(quarterly_series(), seed)

    def on(self, series: pd.DataFrame, seed: int) -> dict[str, pd.DataFrame]:
        first = int((series.index < FIRST_TESTED).sum())
        loc, spread = series.iloc[:first].mean(), series.iloc[:first].std()
        values, rows = torch.tensor(((series - loc) / spread).to_numpy()), []
        with pool.workers(), progress.task("Quarters", self.quarters) as advance:
            for row in range(first, first + self.quarters):
                found = nowcasts(NowcastTask(values[: row + 1], row, [0], self.lags, self.window, seed))
                found |= {
                    "last value": values[row - 1, 0],
                    "four-quarter mean": values[row - 4 : row, 0].mean(),
                }
                rows.append(
                    {"actual": float(values[row, 0])} | {name: float(value) for name, value in found.items()}
                )
                advance(1)
        scaled = pd.DataFrame(
            rows, index=series.index[first : first + self.quarters].astype(str).rename("quarter")
        )
        summary = ratios(scaled.drop(columns="actual").sub(scaled["actual"], axis=0), seed)
        summary.insert(3, "rmse_points", summary["rmse"] * spread.iloc[0])
        return {
            "summary.csv": summary,
            "nowcasts.csv": (loc.iloc[0] + spread.iloc[0] * scaled).reset_index(),
        }


def ratios(errors: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Each method's RMSE, and ours over it with a 95% interval from a circular block bootstrap."""
    count, squares = len(errors), errors.to_numpy() ** 2
    starts = numpy_stream(seed, "blocks").integers(count, size=(RESAMPLES, -(-count // BLOCK), 1))
    picks = np.vstack(
        [np.arange(count), ((starts + np.arange(BLOCK)) % count).reshape(RESAMPLES, -1)[:, :count]]
    )
    rmse = pd.DataFrame(
        np.sqrt(squares[picks].mean(1)), columns=errors.columns
    )  # the first row is the data's
    rmse.insert(len(METHODS), BEST, rmse[[name for name in METHODS if name != OURS]].min(axis=1))
    ratio = rmse.drop(columns=OURS).rdiv(rmse[OURS], axis=0)
    table = {
        "sees": {name: "same quarter" if name in (*METHODS, BEST) else "past only" for name in rmse},
        "rmse": rmse.iloc[0],
        "ours_over_this": ratio.iloc[0],
        "low": ratio.iloc[1:].quantile(0.025),
        "high": ratio.iloc[1:].quantile(0.975),
    }
    return pd.DataFrame(table, index=rmse.columns.rename("method")).reset_index()
