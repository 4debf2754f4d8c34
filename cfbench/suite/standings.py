"""The scores of some models on one suite, and every table that follows from them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from cfbench.suite import leaderboard, signals


@dataclass(frozen=True, repr=False, eq=False)
class Standings:
    suite: str  # its name and version
    scores: pd.DataFrame  # a row for each model, task and seed

    @cached_property
    def table(self) -> pd.DataFrame:
        """The rows of leaderboard.csv."""
        return leaderboard.leaderboard(self.scores)

    @cached_property
    def win_rates(self) -> pd.DataFrame:
        return leaderboard.win_rates(self.scores)

    @cached_property
    def predictors(self) -> pd.DataFrame:
        return signals.predictors(self.scores)

    @cached_property
    def seed_agreement(self) -> pd.DataFrame:
        return signals.seed_agreement(self.scores)

    @property
    def models(self) -> list[str]:
        """By their causal skill, the best first."""
        return list(self.table["model"].unique())

    @property
    def headline(self) -> str:
        """The group of tasks that ranks the models."""
        return self.table["task"].iloc[0]

    def of(self, metric: str, task: str | None = None) -> pd.DataFrame:
        """Value, low and high by model, on a task or a group of tasks."""
        rows = self.table[(self.table["task"] == (task or self.headline)) & (self.table["metric"] == metric)]
        return rows.set_index("model")[["value", "low", "high"]].reindex(self.models)
