"""A dataset: a panel, its rolling test windows and, from a simulator, the truth."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from torch import Tensor

from cfbench.data.edits import Edit, Query
from cfbench.data.panel import Covariate, Panel


class Truth(NamedTuple):
    """The simulated future after some edits; each [series, horizon]."""

    mean: Tensor  # the conditional mean: the best forecast possible
    variance: Tensor  # the conditional variance: the square error that no forecast avoids
    outcome: Tensor  # what the dataset's own future noise leads to; without edits, the held-out values


class Oracle(ABC):
    """What a simulator knows. The audit asks it; no model ever sees it."""

    @abstractmethod
    def truth(self, query: Query, edits: Sequence[Edit]) -> Truth:
        """`query` is an unedited test window, whose history starts at the panel's first column."""


@dataclass(frozen=True)
class Dataset:
    """The panel's last `windows` × `horizon` steps are the test windows. Build it with `hold_out`."""

    name: str
    panel: Panel
    horizon: int
    windows: int = 1
    oracle: Oracle | None = None
    notes: tuple[str, ...] = ()  # for the user: how the data was read, and what was left out
    instruments: Mapping[str, Covariate] = field(default_factory=dict)  # randomised; no model sees them
    rivals: Sequence[str] | None = None  # the labels that rivals share; None leaves it to the data

    def cutoff(self, window: int) -> int:
        """The number of columns before a test window."""
        return self.panel.length - (self.windows - window) * self.horizon

    @property
    def train(self) -> Panel:
        return self.panel.until(self.cutoff(0))

    @property
    def train_instruments(self) -> dict[str, Covariate]:
        return {
            name: c.along_time(lambda values: values[:, : self.cutoff(0)])
            for name, c in self.instruments.items()
        }

    def whole(self) -> Dataset:
        """With nothing held out."""
        return replace(self, windows=0)

    def held_out(self, window: int) -> Panel:
        return self.panel.between(self.cutoff(window), self.cutoff(window) + self.horizon)

    def query(self, window: int) -> Query:
        ahead = self.held_out(window).covariates
        future = {name: c.values for name, c in ahead.items() if c.role == "known"}
        return Query(self.panel.until(self.cutoff(window)), self.horizon, future)


class Source(Protocol):
    """What a YAML file under conf/dataset describes. Its constructor only checks and stores settings."""

    def load(self, seed: int) -> Dataset:
        """Only simulators use the seed."""
