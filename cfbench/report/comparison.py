"""Runs side by side, with those that differ only in their seed summed up. One run is the smallest case."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from cfbench.evaluation.checks.verdicts import DECIDING_STEPS, PRECEDENCE
from cfbench.evaluation.evidence import OBSERVATIONAL

# Its values come from the series itself, so unlike across_ts it means the same on data of mixed scales.
PREFERRED_INTERVENTION = "within_ts"
LEAST_RESPONSE = 0.25  # of the median model's
KEYS = ["dataset", "model", "replicas_differ_by", "condition", "metric"]


class Scores(NamedTuple):
    """One run's small tables. Runs with the same `dataset` and `model` are seeds of one experiment."""

    dataset: str
    model: str
    replicas_differ_by: str
    table: pd.DataFrame
    changes: pd.DataFrame
    by_step: pd.DataFrame
    checks: pd.DataFrame


@dataclass(frozen=True)
class Comparison:
    """Each table has `KEYS`, then runs, value (their mean), deviation, low and high."""

    values: pd.DataFrame  # by dataset, and within one the most accurate model first
    ratios: pd.DataFrame  # to the observational value
    steps: pd.DataFrame  # with a step, and without an interval
    checks: pd.DataFrame  # apart from these: dataset, model, and the columns of checks.csv

    @classmethod
    def of(cls, runs: Sequence[Scores]) -> Comparison:
        def stacked(field: str) -> pd.DataFrame:
            parts = [
                getattr(run, field).assign(**{key: getattr(run, key) for key in KEYS[:3]}) for run in runs
            ]
            table = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
            table = table.rename(columns={"ratio": "value"})
            return table.astype({name: str if name in KEYS else float for name in table if name != "step"})

        values = _with_intervals(stacked("table"))
        mase = values[(values["metric"] == "mase") & (values["condition"] == OBSERVATIONAL)]
        accuracy = values.merge(mase, "left", ["dataset", "model"], suffixes=("", "_mase"))
        order = accuracy.sort_values(["dataset", "value_mase", "model"], kind="stable").index
        return cls(
            values.loc[order].reset_index(drop=True),
            _with_intervals(stacked("changes")),
            _over_seeds(stacked("by_step"), [*KEYS, "step"]),
            _checks_over_seeds(runs),
        )

    @property
    def datasets(self) -> list[str]:
        return list(self.values["dataset"].unique())

    @property
    def models(self) -> list[str]:
        return list(self.values["model"].unique())

    @property
    def conditions(self) -> list[str]:
        return list(self.values["condition"].unique())

    @property
    def lead(self) -> str:
        """The condition by which models are ranked and series are picked."""
        interventions = [name for name in self.conditions if name != OBSERVATIONAL] or [OBSERVATIONAL]
        return PREFERRED_INTERVENTION if PREFERRED_INTERVENTION in interventions else interventions[0]

    def has(self, metric: str) -> bool:
        return bool((self.values["metric"] == metric).any())

    def on(self, dataset: str, models: Sequence[str] | None = None) -> Comparison:
        """One dataset's part, or only that of some of its models."""
        tables = [table[table["dataset"] == dataset] for table in vars(self).values()]
        return Comparison(*(t if models is None else t[t["model"].isin(models)] for t in tables))

    @property
    def decisive_checks(self) -> pd.DataFrame:
        """On one dataset, the row that decides each column for each model. An experiment overrules."""
        rows = self.checks[self.checks["step"].isin(DECIDING_STEPS)]
        randomised = rows.loc[(rows["source"] == "experiment") & rows["measured"].notna(), "column"]
        rows = rows[(rows["source"] == "experiment") == rows["column"].isin(randomised)]
        order = rows["verdict"].map(PRECEDENCE.index).sort_values(kind="stable").index
        return rows.loc[order].drop_duplicates(["column", "model"]).sort_index()

    @property
    def unresponsive(self) -> list[str]:
        """The models of one dataset that would rank as robust only because they respond too little."""
        decisive = self.checks[self.checks["step"].isin(DECIDING_STEPS)]
        flagged = decisive.loc[decisive["verdict"].isin(["understates", "wrong_sign"]), "model"]
        response = select(self.values, "response", self.lead).set_index("model")["value"]
        return list({*flagged, *response.index[response <= LEAST_RESPONSE * response.median()]})

    def at_step(self, step: int) -> pd.DataFrame:
        """As `values`, for one step of the horizon alone."""
        return self.steps[self.steps["step"] == step].drop(columns="step").assign(low=np.nan, high=np.nan)


def select(table: pd.DataFrame, metric: str, condition: str | None = None) -> pd.DataFrame:
    rows = table[table["metric"] == metric]
    return rows if condition is None else rows[rows["condition"] == condition]


def _checks_over_seeds(runs: Sequence[Scores]) -> pd.DataFrame:
    """Means, and the commonest verdict."""
    keys = ["dataset", "model", "column", "source", "step"]
    parts = [run.checks.assign(dataset=run.dataset, model=run.model) for run in runs]
    table = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
    means = table.drop(columns="verdict").groupby(keys, sort=False, as_index=False).mean()
    counts = table.groupby([*keys, "verdict"], as_index=False).size().sort_values("size", kind="stable")
    return means.merge(counts.drop_duplicates(keys, keep="last").drop(columns="size"))


def _over_seeds(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return (
        table.groupby(keys, sort=False)["value"].agg(runs="size", value="mean", deviation="std").reset_index()
    )


def _with_intervals(table: pd.DataFrame) -> pd.DataFrame:
    """One run keeps its interval. Over several, a t-interval for the seeds joins their mean one.

    The seeds' alone would have no width for a model without randomness, and leave out the choice of series.
    Where every run's interval is above 0, the two are joined in logs, so that the result is too.
    """
    summed, keys = _over_seeds(table, KEYS), [table[key] for key in KEYS]

    def mean_of_all(column: pd.Series) -> np.ndarray:
        groups = column.groupby(keys, sort=False)
        return groups.mean().where(groups.count() == groups.size()).to_numpy()

    value, several, from_seeds = summed["value"], summed["runs"] > 1, 0.0
    if several.any():
        from scipy.special import stdtrit

        from_seeds = stdtrit(summed["runs"] - 1, 0.975) * summed["deviation"] / np.sqrt(summed["runs"])
    in_logs = mean_of_all(table["low"] > 0) == 1
    for side, sign in (("low", -1), ("high", 1)):
        plain = value + sign * np.hypot(mean_of_all(table[side] - table["value"]), from_seeds)
        with np.errstate(all="ignore"):
            reach = np.hypot(mean_of_all(np.log(table[side] / table["value"])), from_seeds / value)
            joined = np.where(in_logs, value * np.exp(sign * reach), plain)
        summed[side] = np.where(several, joined, mean_of_all(table[side]))
    return summed
