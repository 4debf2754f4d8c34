"""Daily demand whose price follows it, so that the plain correlation of the two misleads.

    log units[t] = base[t] + elasticity × log price[t] + log(1 + lift) × promo[t] + rest[t]
    log price[t] = usual + policy(last week's log units − their usual level) + weekend[t] + surprise[t]

`rest` is a persistent autoregression. Prices are set before the day's demand is seen.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from cfbench.data.clock import Clock
from cfbench.data.groups import id_part
from cfbench.data.panel import Covariate
from cfbench.data.readers.layout import names_in
from cfbench.data.simulators.base import Simulator
from cfbench.data.simulators.demand import DemandOracle, others_mean
from cfbench.data.simulators.linear import LinearOracle
from cfbench.data.simulators.shared_settings import require_within
from cfbench.data.task import Dataset
from cfbench.errors import InputError, require_choice, require_count, require_number, require_share
from cfbench.inference.linear_system import System
from cfbench.randomness import stream

WEEK, BURN_IN = 7, 200
MEMORY = (0.28, 0.2, 0.15, 0.11, 0.09, 0.08, 0.07)
WEEKEND_PRICE, WEEKEND_DEMAND = 0.12, 0.5  # rises in logs: busy days are dear ones
PROMOTED_SHARE, DISCOUNT = 0.15, 0.2
POLICIES: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda excess: 0.5 * excess,
    "nonlinear": lambda excess: 0.1 * torch.tanh(10 * excess) + 0.3 * excess.clamp(min=0),
    "random": torch.zeros_like,
}


class Pricing(Simulator):
    """`surprise` and `experiment` are deviations of the log price. The second is recorded as an instrument.

    `common` is the share of demand's noise that all series have in common. With `lift`, promotions that no
    model sees cut the price and add that share to the units. With `brands`, so many series share a
    store, and `cross` is each one's elasticity to the geometric mean price of the others there.
    """

    def __init__(
        self,
        name: str = "pricing",
        series: int = 120,
        length: int = 420,
        horizon: int = 7,
        windows: int = 1,
        elasticity: float = -2.0,
        policy: str = "linear",
        surprise: float = 0.04,
        noise: float = 0.19,
        common: float = 0.0,
        lift: float = 0.0,
        experiment: float = 0.0,
        brands: int = 1,
        cross: float = 0.0,
        rivals: Sequence[str] | None = None,
    ) -> None:
        super().__init__(name, series, length, horizon, windows)
        require_choice("dataset.policy", policy, POLICIES)
        require_number("dataset.noise", noise, positive=True)
        require_share("dataset.common", common)
        for key, value in (("surprise", surprise), ("lift", lift), ("experiment", experiment)):
            require_within(f"dataset.{key}", value, 0, 10)
        require_within("dataset.elasticity", elasticity, -6, 1)  # beyond, the policy's feedback is unstable
        require_count("dataset.brands", brands)
        require_within("dataset.cross", cross, -3, 3)
        if series % brands or (cross and brands == 1):
            raise InputError("dataset.brands must divide dataset.series, and be above 1 for dataset.cross.")
        self.brands, self.cross, self.rivals = brands, cross, None if rivals is None else names_in(rivals)
        self.elasticity, self.policy, self.surprise, self.noise = elasticity, policy, surprise, noise
        self.common, self.lift, self.experiment = common, lift, experiment

    def load(self, seed: int) -> Dataset:
        generator, series, steps = stream(seed, "pricing"), self.series, BURN_IN + self.length

        def normal(*shape: int) -> Tensor:
            return torch.randn(*shape, generator=generator, dtype=torch.float64)

        ones = torch.ones(series, 1, 1, dtype=torch.float64)
        weights = ones[..., None] * torch.tensor(MEMORY, dtype=torch.float64)[:, None]
        system = System(torch.arange(1, WEEK + 1), weights, 0 * ones[:, 0], ones[..., :0], self.noise * ones)
        noise = math.sqrt(1 - self.common) * normal(series, steps) + math.sqrt(self.common) * normal(steps)
        noise = self.noise * noise[..., None]
        rest = system.roll(None, noise[..., None])[..., 0, 0]

        day = (torch.arange(steps) - BURN_IN) % WEEK  # from a Monday
        promo = (torch.special.ndtr(normal(series, steps)) < PROMOTED_SHARE * bool(self.lift)).double()
        randomised = self.experiment * normal(series, steps).sign()
        log_price = WEEKEND_PRICE * (day >= 5) + self.surprise * normal(series, steps) + randomised
        log_price += math.log(1 - DISCOUNT) * promo
        excess = rest + math.log1p(self.lift) * promo  # of the log units over their usual level
        for step in range(WEEK, steps):
            log_price[:, step] += POLICIES[self.policy](excess[:, step - WEEK : step].mean(1))
            excess[:, step] += self.elasticity * log_price[:, step]
            excess[:, step] += self.cross * others_mean(log_price[:, step], self.brands)

        usual_price, kept = 3 * (0.3 * normal(series, 1)).exp(), slice(BURN_IN, None)
        week = WEEKEND_DEMAND * (day[kept] >= 5)
        base = math.log(100) + 0.5 * normal(series, 1) + week - self.elasticity * usual_price.log()
        base -= self.cross * others_mean(usual_price.log(), self.brands)
        levers = {"price": usual_price * log_price[:, kept].exp(), "promo": promo[:, kept]}
        law = (self.elasticity, self.lift, self.brands, self.cross)
        oracle = DemandOracle(LinearOracle(system, noise[:, kept]), base, levers, *law)
        covariates = {"price": Covariate("known", levers["price"])}
        if self.experiment:
            covariates["experiment"] = Covariate("instrument", randomised[:, kept])
        units = (oracle.explained(**levers) + rest[:, kept]).exp()
        dataset = self.dataset(units, Clock.of_dates("2024-01-01", "D"), oracle, covariates)
        rows = torch.arange(series)
        parts = {"store": rows // self.brands + 1, "brand": rows % self.brands + 1} if self.brands > 1 else {}
        id_parts = {name: id_part(map(str, part.tolist())) for name, part in parts.items()}
        panel = replace(dataset.panel, target="units", id_parts=id_parts)
        return replace(dataset, panel=panel, rivals=self.rivals)
