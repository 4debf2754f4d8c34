"""The settings of the simulation study, checked before any work starts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cfbench.errors import InputError, require_choice, require_count
from cfbench.inference.regression import ESTIMATORS, Search, require_rows
from cfbench.theory import bounds
from cfbench.theory.processes import MOST_ORDER
from cfbench.theory.window_moments import as_indices

MOST_SAMPLES = 100_000
MOST_OMEGA = 1_000
MOST_WINDOW = 64
MOST_SETTINGS = 24
MOST_RESULTS = 5_000_000


@dataclass(frozen=True)
class Theorem:
    """The constants of Theorem 1. "authors" takes those that Vankadara et al. (2022) plot with."""

    constants: str = "stated"
    delta: float = 0.05
    loss_cap: float = 100.0
    block_length: int | None = None  # None: the best for each process
    mixing_rate: float | None = None  # None: each process's spectral radius
    norm_bound: float | None = None  # None: the norm of a corner of the box that coefficients are drawn from

    def __post_init__(self) -> None:
        require_choice("theorem.constants", self.constants, ("stated", "authors"))
        bounds.check_confidence(self.loss_cap, self.delta)
        for name, limit in (("mixing_rate", 1), ("norm_bound", math.inf)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and 0 < value < limit):
                raise InputError(f"theorem.{name} must lie above 0 and below {limit}, not {value!r}.")


@dataclass(frozen=True)
class Design:
    """One study. `orders`, `n`, `omega` and `estimators` take one value or several; all combinations run.

    `intervene` is "all", a list of window entries as in `cfbench.theory.risks`, or a list of those.
    """

    processes: int = 10_000
    orders: int | Sequence[int] = (3, 5, 7)
    n: int | Sequence[int] = 100
    omega: int | Sequence[int] = 1
    intervene: Any = (0,)
    estimators: str | Sequence[str] = ESTIMATORS
    fitted_order: int | None = None  # None: the true order
    dimension: int = 1  # variables that the forecaster sees
    hidden: int = 0  # further variables that it does not
    seed: int = 0
    search: Search = field(default_factory=Search)
    theorem: Theorem = field(default_factory=Theorem)

    def __post_init__(self) -> None:
        require_count("processes", self.processes)
        require_count("dimension", self.dimension)
        require_count("hidden", self.hidden, least=0)
        require_count("seed", self.seed, least=0)
        if self.fitted_order is not None:
            require_count("fitted_order", self.fitted_order, most=MOST_ORDER)
        for name, most in (("orders", MOST_ORDER), ("n", MOST_SAMPLES), ("omega", MOST_OMEGA)):
            for value in self.values(name):
                require_count(name, value, most=most)
        for estimator in self.values("estimators"):
            require_choice("estimators", estimator, ESTIMATORS)
        for order in self.values("orders"):
            window = self.lags(order) * self.variables
            require_count("lags × variables", window, most=MOST_WINDOW)
            require_count("processes × (lags × variables)²", self.processes * window**2, most=10**8)
            for n in self.values("n"):
                for estimator in self.values("estimators"):
                    require_rows(n, self.fitted_order or order, self.dimension, estimator, self.search)
                bounds.block_lengths(n - n % 2, self.theorem.block_length)
        settings = sum(len(self.interventions(order)) for order in self.values("orders"))
        settings *= len(self.values("n")) * len(self.values("omega"))
        require_count(
            "The number of combinations of orders, n, omega and intervene", settings, most=MOST_SETTINGS
        )
        results = self.processes * settings * len(self.values("estimators"))
        require_count("processes × combinations × estimators", results, most=MOST_RESULTS)

    @property
    def variables(self) -> int:
        return self.dimension + self.hidden

    def lags(self, order: int) -> int:
        return max(order, self.fitted_order or order)

    def values(self, name: str) -> list[Any]:
        """A setting as a list, without repeats."""
        given = getattr(self, name)
        listed = list(given) if _is_list(given) else [given]
        if not listed:
            raise InputError(f"{name} is empty.")
        return [value for position, value in enumerate(listed) if value not in listed[:position]]

    def interventions(self, order: int) -> dict[str, list[int]]:
        """Each intervention's name, and its entries among those that the forecaster sees."""
        given = self.values("intervene")
        several = any(isinstance(item, str) or _is_list(item) for item in given)
        lags = self.lags(order)
        window = f"the window of {lags} lag(s) of {self.dimension} variable(s)"
        named = {}
        for item in given if several else [given]:
            entries = as_indices("intervene", item, lags * self.dimension, window)
            named["all" if isinstance(item, str) else str(entries)] = entries
        return named


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)
