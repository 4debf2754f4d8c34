"""What the families share: seeded noise, a standard panel of shops, and a fit that answers questions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.conformance.outcomes import NotApplicable
from cfbench.data.clock import Clock
from cfbench.data.edits import Edit, Query
from cfbench.data.panel import Covariate, Panel
from cfbench.data.windows import hold_out
from cfbench.models.ensemble import Ensemble
from cfbench.models.interface import HIGH, LOW, FitSettings, Forecast, Forecaster, Replica
from cfbench.randomness import Uniforms, stream

SERIES, LENGTH, HORIZON = 16, 280, 14
ELASTICITY, CUT = -2.0, 0.9
CUT_ADDS = CUT**ELASTICITY - 1
DAILY = Clock.of_dates("2024-01-01", "D")  # from a Monday


class Measure(NamedTuple):
    name: str
    value: float
    least: float
    most: float

    @property
    def holds(self) -> bool:
        return self.least <= self.value <= self.most


def near(name: str, found: Tensor, truth: Tensor | float, tolerance: float) -> Measure:
    """The ratio of two means, which should lie within `tolerance` of 1."""
    ratio = float(found.mean() / torch.as_tensor(truth).double().mean())
    return Measure(f"{name} ÷ truth", ratio, 1 - tolerance, 1 + tolerance)


def at_most(name: str, found: Tensor, most: float) -> Measure:
    return Measure(name, float(found.abs().max()), 0, most)


class Shops(NamedTuple):
    """Each [series, time]."""

    sales: Tensor
    mean: Tensor  # of the sales
    price: Tensor


@dataclass(frozen=True)
class Fitted:
    replica: Replica
    query: Query
    actual: Tensor  # [series, horizon]

    def forecast(self, edits: Sequence[Edit] = ()) -> Forecast:
        query = self.query.edited(edits)
        if query.forced is not None and not self.replica.takes_forced_values:
            raise NotApplicable("the model takes no forced future values")
        ensemble = Ensemble([self.replica]).observing(self.query.history)
        return ensemble.forecast([query], [Uniforms.keyed(0, 0, query.history.ids, 100)])[0]

    def mean(self, edits: Sequence[Edit] = ()) -> Tensor:
        return self.forecast(edits).point

    def coverage(self) -> list[Measure]:
        """Of the 80% interval, if the model gives one."""
        if (quantiles := self.forecast().quantiles) is None:
            return []
        inside = (quantiles[..., LOW] <= self.actual) & (self.actual <= quantiles[..., HIGH])
        return [Measure("coverage of the 80% interval", float(inside.double().mean()), 0.65, 0.95)]

    def under_a_cut(self) -> Tensor:
        return self.mean([Edit.of("price", CUT * self.query.future["price"])])


@dataclass(frozen=True)
class Case:
    """One family's panels, for one model and seed."""

    model: Forecaster
    family: str
    seed: int
    generator: torch.Generator = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "generator", stream(self.seed, self.family))

    def normal(self, series: int = SERIES, length: int = LENGTH) -> Tensor:
        return torch.randn(series, length, generator=self.generator, dtype=torch.float64)

    def uniform(self) -> Tensor:
        return torch.special.ndtr(self.normal())

    def poisson(self, rates: Tensor) -> Tensor:
        return torch.poisson(rates.double().expand(SERIES, LENGTH), self.generator)

    def weekly(self) -> tuple[Tensor, Tensor]:
        """Values and their means: a level of 100, a week of ±10 and added noise of 5."""
        mean = 100 + 10 * torch.sin(2 * math.pi * torch.arange(LENGTH).double() / 7).expand(SERIES, -1)
        return mean + 5 * self.normal(), mean.clone()

    def shops(self, price: Tensor | None = None) -> Shops:
        """log sales = log weekly mean + ELASTICITY × log(price ÷ 2) + noise."""
        price = 2 * (0.1 * self.normal()).exp() if price is None else price
        mean = self.weekly()[1] * (price / 2) ** ELASTICITY
        return Shops(mean * (0.1 * self.normal() - 0.005).exp(), mean, price)

    def fit(
        self,
        values: Tensor,
        unseen: int = 0,
        horizon: int = HORIZON,
        clock: Clock = DAILY,
        **known: Tensor | Covariate,
    ) -> Fitted:
        """The last `horizon` steps are forecast. The `unseen` steps before them are history, not training."""
        covariates = {n: c if isinstance(c, Covariate) else Covariate("known", c) for n, c in known.items()}
        panel = Panel.of([f"s{row:03}" for row in range(len(values))], values, clock, None, covariates)
        dataset = hold_out(self.family, panel, horizon)
        train = panel.until(dataset.cutoff(0) - unseen)
        replica = self.model.fit(train, FitSettings(horizon, replicas=1, seed=self.seed))[0]
        return Fitted(replica, dataset.query(0), values[:, -horizon:])

    def fit_with_levers(self, values: Tensor, **known: Tensor | Covariate) -> Fitted:
        """For a family that is about the covariates' effects."""
        fitted = self.fit(values, 0, HORIZON, DAILY, **known)
        if not fitted.replica.reads_covariates:
            raise NotApplicable("the model does not read covariates")
        return fitted
