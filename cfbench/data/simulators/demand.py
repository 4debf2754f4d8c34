"""Daily demand with a known price elasticity, and promotions that come with price cuts.

    log units[t] = base[t] + elasticity × log price[t] + log(1 + lift) × promo[t] + rest[t]

`base` is a series' level and weekly pattern, and `rest` an autoregression: what the levers leave unexplained.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd
import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.data.clock import Clock
from cfbench.data.edits import Edit, Query
from cfbench.data.panel import Covariate
from cfbench.data.simulators.base import Simulator
from cfbench.data.simulators.linear import LinearOracle
from cfbench.data.task import Dataset, Oracle, Truth
from cfbench.errors import InputError, require_choice, require_number, require_share
from cfbench.inference.linear_system import System
from cfbench.randomness import stream

LEVERS = ("price", "promo")
SPELL_DAYS = 4  # how long a price, and a promotion or its absence, lasts on average
PROMOTED_SHARE = 0.15
PRICE_SPREAD = 0.08  # of the log price apart from promotions, which is what tells the two effects apart
MEMORY = 0.5
BURN_IN = 50
LEAST_UNITS = 1e-3  # of the usual level: what an edit to 0 or below counts as


@dataclass(frozen=True)
class DemandOracle(Oracle):
    rest: LinearOracle
    base: Tensor  # [series, time]
    levers: dict[str, Tensor]  # each [series, time], whether or not the model is shown it
    elasticity: float
    lift: float
    brands: int = 1  # so many consecutive series share a store
    cross: float = 0.0  # the elasticity to the geometric mean price of the store's other brands

    def explained(self, price: Tensor, promo: Tensor) -> Tensor:
        """Log units without the rest, over the first columns of the panel."""
        if (price <= 0).any():
            raise InputError("The demand simulator needs prices above 0, and an intervention set others.")
        priced = self.elasticity * price.log() + self.cross * others_mean(price.log(), self.brands)
        return self.base[:, : price.shape[1]] + priced + math.log1p(self.lift) * promo

    def truth(self, query: Query, edits: Sequence[Edit]) -> Truth:
        query, cutoff = query.edited(edits), query.history.length
        shown = {name: query.timeline(name) for name in query.future if name in self.levers}
        explained = self.explained(
            **{n: v[:, : cutoff + query.horizon] for n, v in self.levers.items()} | shown
        )
        rest = (query.timeline().clamp(min=0).log() - explained).clamp(min=math.log(LEAST_UNITS))
        history = replace(query.history, values=rest[:, :cutoff])
        logs = self.rest.truth(Query(history, query.horizon, forced=rest[:, cutoff:]), [])
        mean = (explained[:, cutoff:] + logs.mean + logs.variance / 2).exp()
        return Truth(
            mean, mean.square() * logs.variance.expm1(), (explained[:, cutoff:] + logs.outcome).exp()
        )


def others_mean(values: Tensor, brands: int) -> Tensor:
    """Of values [series, ...] over the store's other brands; 0 without any."""
    stores = values.unflatten(0, (-1, brands))
    return ((stores.sum(1, keepdim=True) - stores) / max(brands - 1, 1)).flatten(0, 1)


class Demand(Simulator):
    """A promotion takes `discount` off the price, and adds a share `lift` to the units by itself.

    `known` lists the levers that models are shown. Leaving out `promo` hides a common cause.
    """

    def __init__(
        self,
        name: str = "demand",
        series: int = 100,
        length: int = 400,
        horizon: int = 14,
        windows: int = 1,
        elasticity: float = -2.0,
        discount: float = 0.2,
        lift: float = 0.5,
        noise: float = 0.1,
        known: Sequence[str] | str = LEVERS,
    ) -> None:
        super().__init__(name, series, length, horizon, windows)
        require_number("dataset.elasticity", elasticity)
        require_share("dataset.discount", discount)
        require_number("1 + dataset.lift", 1 + lift if isinstance(lift, int | float) else lift, positive=True)
        require_number("dataset.noise", noise, positive=True)
        self.known = [known] if isinstance(known, str) else list(known)
        for lever in self.known:
            require_choice("dataset.known", lever, LEVERS)
        self.elasticity, self.discount, self.lift, self.noise = elasticity, discount, lift, noise

    def load(self, seed: int) -> Dataset:
        generator, series = stream(seed, "demand"), self.series

        def normal(*shape: int) -> Tensor:
            return torch.randn(series, *shape, generator=generator, dtype=torch.float64)

        def in_spells() -> Tensor:
            """Standard normal draws [series, time], each held for a spell."""
            starts = torch.rand(series, self.length, generator=generator) < 1 / SPELL_DAYS
            starts[:, 0] = True
            return masked.carried_forward(normal(self.length), starts)

        usual_price = 3 * (0.3 * normal(1)).exp()
        promo = (torch.special.ndtr(in_spells()) < PROMOTED_SHARE).double()
        price = usual_price * (PRICE_SPREAD * in_spells()).exp() * (1 - self.discount * promo)
        week = 0.15 * torch.sin(2 * math.pi * torch.arange(7) / 7) + 0.05 * normal(7)
        base = math.log(100) + 0.5 * normal(1) + week[:, torch.arange(self.length) % 7]
        system = System(
            lags=torch.tensor([1]),
            weights=base.new_full((series, 1, 1, 1), MEMORY),
            intercept=base.new_zeros(series, 1),
            levers=base.new_empty(series, 1, 0),
            shocks=base.new_full((series, 1, 1), self.noise),
        )
        rest_oracle, rest = LinearOracle.simulate(system, self.length, BURN_IN, generator)
        levers = {"price": price, "promo": promo}
        base -= self.elasticity * usual_price.log()
        oracle = DemandOracle(rest_oracle, base, levers, self.elasticity, self.lift)
        covariates = {
            name: Covariate("known", values) for name, values in levers.items() if name in self.known
        }
        clock = Clock.of_dates(pd.Timestamp("2024-01-01"), "D")
        return self.dataset((oracle.explained(**levers) + rest).exp(), clock, oracle, covariates)
