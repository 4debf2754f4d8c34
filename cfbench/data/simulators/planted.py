"""A price planted in any series of amounts u, so that noise and seasons are theirs and the effect is known.

    y[t] = u[t] × exp(Σ_k elasticities[k] × g(p[t − k]))        p = log price
    p[t] = strength × tanh(recent mean of y ÷ its mean so far − 1) + surprise[t]

g(p) is p, or s × tanh(p ÷ s) where the effect saturates. The policy sees only earlier outcomes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.data.edits import Edit, Query
from cfbench.data.panel import Covariate
from cfbench.data.simulators.shared_settings import require_within
from cfbench.data.task import Dataset, Oracle, Source, Truth
from cfbench.errors import InputError, require_count, require_number
from cfbench.randomness import stream
from cfbench.specs import Described

LEVER = "price"


class PriceResponse(NamedTuple):
    elasticities: Tensor  # [lags], from lag 0
    saturation: float | None

    def factors(self, log_price: Tensor) -> Tensor:
        """[series, time]: what the price multiplies the target by."""
        felt = (
            log_price if self.saturation is None else self.saturation * (log_price / self.saturation).tanh()
        )
        lags = len(self.elasticities)
        return (
            torch.nn.functional.pad(felt, (lags - 1, 0)).unfold(1, lags, 1) @ self.elasticities.flip(0)
        ).exp()


@dataclass(frozen=True)
class PlantedOracle(Oracle):
    """Of real series no mean is known, so the values that followed stand in for it."""

    base: Dataset
    response: PriceResponse

    def truth(self, query: Query, edits: Sequence[Edit]) -> Truth:
        base, cutoff = self.base, query.history.length
        if any(edit.column != LEVER or (edit.value <= 0).any() for edit in edits):
            raise InputError(f"With a planted lever, only {LEVER} can be changed, and to values above 0.")
        factors = self.response.factors(query.edited(edits).timeline(LEVER).log())[:, cutoff:]
        window = (cutoff - base.cutoff(0)) // base.horizon
        values = base.held_out(window).values
        plain = (
            base.oracle.truth(base.query(window), []) if base.oracle else Truth(values, 0 * values, values)
        )
        return Truth(plain.mean * factors, plain.variance * factors.square(), plain.outcome * factors)


class PlantedLever(Described):
    """`memory` is the number of steps in the policy's recent mean. The base's covariates are dropped."""

    def __init__(
        self,
        base: Source,
        elasticities: Sequence[float] = (-1.5,),
        saturation: float | None = None,
        strength: float = 0.5,
        memory: int = 7,
        surprise: float = 0.05,
    ) -> None:
        require_count("The number of elasticities", len(elasticities))
        for elasticity in elasticities:
            require_within("An elasticity", elasticity, -10, 10)
        if saturation is not None:
            require_number("saturation", saturation, positive=True)
        require_within("strength", strength, 0, 2)
        require_within("surprise", surprise, 0, 1)
        require_count("memory", memory)
        self.base, self.strength, self.memory, self.surprise = base, strength, memory, surprise
        self.response = PriceResponse(torch.tensor(elasticities, dtype=torch.float64), saturation)

    def load(self, seed: int) -> Dataset:
        base = self.base.load(seed)
        panel, lags = base.panel, len(self.response.elasticities)
        if not (panel.never_negative() and panel.observed.all()):
            raise InputError(f"A lever is planted only in amounts without gaps, and {base.name} has others.")
        values, generator = panel.values.clone(), stream(seed, "planted", base.name)
        log_price = self.surprise * torch.randn(values.shape, generator=generator, dtype=torch.float64)
        total = torch.zeros_like(values[:, 0])
        for step in range(panel.length):
            excess = values[:, max(step - self.memory, 0) : step].mean(1) * step / total - 1
            log_price[:, step] += self.strength * excess.nan_to_num(0.0).tanh()
            values[:, step] *= self.response.factors(log_price[:, : step + 1][:, -lags:])[:, -1]
            total += values[:, step]
        planted = replace(panel, values=values, covariates={LEVER: Covariate("known", log_price.exp())})
        return replace(base, panel=planted, oracle=PlantedOracle(base, self.response))
