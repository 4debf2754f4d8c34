"""Random acyclic systems whose coefficients and variances drift, as in Huang et al. (2019)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.errors import InputError, require_count
from cfbench.inference import mixture
from cfbench.inference.drift import Drift
from cfbench.inference.structural import Structure
from cfbench.randomness import stream


class DriftingSystem(NamedTuple):
    """One system's parameters and one history of it, in float64. An equation has a slot for each edge."""

    structure: Structure
    mean: Tensor  # [slots, variables] of the coefficients; an empty slot has no mean and no drift
    drift: Drift  # [slots, variables]
    level: Tensor  # [variables] mean of the log variances
    volatility: Drift  # [variables]
    coefficients: Tensor  # [time, slots, variables]
    log_variances: Tensor  # [time, variables]
    shocks: Tensor  # [time, variables]
    values: Tensor  # [time, variables]
    observed: Tensor  # [time, variables] bool

    def with_gaps(self) -> Tensor:
        return self.values.where(self.observed, torch.nan)

    def paths(self) -> dict[tuple[int, int, int], Tensor]:
        """Each edge (cause, effect, lag), with its coefficient [time]."""
        cause, lag = self.structure
        return {
            (int(cause[slot, effect]), effect, int(lag[slot, effect])): self.coefficients[:, slot, effect]
            for slot, effect in (cause >= 0).nonzero().tolist()
        }


@dataclass(frozen=True)
class RandomSystems:
    """The ranges that systems are drawn from. The defaults are those of the simulation study."""

    variables: int = 5
    steps: int = 1000
    edge_probability: float = 0.3  # of each pair, at each lag
    drifting: bool = True  # otherwise every coefficient is a constant of size 0.3 to 0.9
    changing_variances: bool = False
    order: int = 1  # of the coefficients' and log variances' autoregressions
    lags: int = 0  # above 0, every variable also follows its own last value
    outlier_rate: float = 0.0  # of the Gaussian mixture; 0 is Gaussian noise
    missing: float = 0.0  # the share of cells hidden

    def __post_init__(self) -> None:
        require_count("variables", self.variables, most=200)
        require_count("order", self.order, most=10)
        require_count("steps", self.steps, least=self.order + 1, most=100_000)
        require_count("lags", self.lags, least=0, most=24)
        for name in ("edge_probability", "outlier_rate", "missing"):
            if not isinstance(value := getattr(self, name), int | float) or not 0 <= value <= 1:
                raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")

    def draw(self, *key: int | str) -> DriftingSystem:
        generator, count = stream("drifting graph", *key), self.variables

        def uniform(low: float, high: float, *shape: int) -> Tensor:
            return low + (high - low) * torch.rand(shape, generator=generator, dtype=torch.float64)

        def normals(*shape: int) -> Tensor:
            return torch.randn(shape, generator=generator, dtype=torch.float64)

        def drift_of(persistence: Tensor, innovation: Tensor) -> Drift:
            partial = torch.cat([persistence[None], uniform(-0.4, 0.4, self.order - 1, *persistence.shape)])
            return Drift(innovation / (1 - partial.square()).prod(0), partial)

        # Lagged edges follow the same ranking, so that no drift can make a feedback loop explode.
        rank = torch.randperm(count, generator=generator)
        linked = (rank[:, None] < rank) & (uniform(0, 1, self.lags + 1, count, count) < self.edge_probability)
        linked[1:2] |= torch.eye(count, dtype=torch.bool)
        flat = linked.flatten(0, 1)  # [lag × cause, effect]
        slots = flat.byte().argsort(dim=0, descending=True, stable=True)[: max(1, int(flat.sum(0).max()))]
        used = flat.gather(0, slots)
        structure = Structure((slots % count).where(used, -1), slots // count * used)
        own = structure.cause == torch.arange(count)

        shape = used.shape
        moves = used & ~own & self.drifting
        drift = drift_of(uniform(0.8, 0.998, *shape), uniform(0.01, 0.1, *shape) * moves)
        constant = uniform(0.3, 0.9, *shape) * uniform(-1, 1, *shape).sign() * (used & ~moves)
        mean = uniform(0.2, 0.7, *shape).where(own, constant)
        level = uniform(0.1, 0.5, count).log() * (not self.changing_variances)
        ones = torch.ones(count, dtype=torch.float64)
        volatility = drift_of(0.99 * ones, 0.02 * self.changing_variances * ones)

        coefficients = mean + drift.simulate(normals(self.steps, *shape))
        log_variances = level + volatility.simulate(normals(self.steps, count))
        scales = mixture.draw_scales(
            mixture.weights(self.outlier_rate * ones), uniform(0, 1, self.steps, count)
        )
        shocks = (log_variances.exp() * scales).sqrt() * normals(self.steps, count)
        rest, free = torch.zeros(self.lags, count, 1), torch.full((self.steps, count, 1), torch.nan)
        values = structure.roll(rest, free, lambda step: coefficients[step, ..., None], shocks[..., None])[
            ..., 0
        ]
        observed = uniform(0, 1, self.steps, count) >= self.missing
        return DriftingSystem(
            structure, mean, drift, level, volatility, coefficients, log_variances, shocks, values, observed
        )
