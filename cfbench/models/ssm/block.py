"""The fitted equations of some series, and their forecasts under do()."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench.models.interface import Forecast
from cfbench.models.ssm.hedge import Hedge
from cfbench.models.ssm.laws import CONTEXT, Belief, Laws, condition, draw_future, with_drift
from cfbench.models.ssm.nowcast import density_of, metropolis_hastings
from cfbench.models.ssm.table import Scaling, Table
from cfbench.models.ssm.transforms import InLevels, Transforms
from cfbench.randomness import Uniforms
from cfbench.theory import mixture
from cfbench.theory.rollout import CONSTANT, Wiring, rollout


class Origin(NamedTuple):
    """All that a forecast needs of a history."""

    belief: Belief
    recent: Tensor  # [reach + 1, variables] standardised, gaps filled; a differenced one summed, ending at 0
    sizes: Tensor  # [variables] the largest standardised value of late
    anchor: Tensor  # [variables] the last level of a differenced variable; 0 for the rest


class Block(NamedTuple):
    """Its variables are its series, each with an equation, and then their covariates."""

    scaling: Scaling
    transforms: Transforms
    laws: Laws
    hedge: Hedge | None = None

    def state(self) -> list[Any]:
        return [list(self.scaling), list(self.transforms), self.laws.state(), *(self.hedge or ())]

    @classmethod
    def restore(cls, state: list[Any]) -> Block:
        scaling, transforms, laws, *hedge = state
        return cls(
            Scaling(*scaling), Transforms(*transforms), Laws.restore(laws), Hedge(*hedge) if hedge else None
        )

    @property
    def wiring(self) -> Wiring:
        return Wiring(self.laws.terms[..., 0].clamp(min=CONSTANT), self.laws.terms[..., 1])

    def origin(self, history: Tensor, season: int = 1) -> Origin:
        """`history` is [time, variables] in the data's units, with NaN in gaps."""
        (levels, table), differenced = self._recent(history, season), self.transforms.differenced
        # A last level that is missing is the latest one seen, plus the changes expected since.
        latest = torch.arange(len(levels))[:, None].where(~levels.isnan(), 0).amax(0)
        since = torch.arange(len(levels) - len(table.filled), len(levels))[:, None] > latest
        expected = ((table.filled * self.scaling.spread + self.scaling.centre) * since).sum(0)
        anchor = (levels.gather(0, latest[None])[0].nan_to_num(0.0) + expected) * differenced
        recent = table.filled[-table.skip - 1 :]
        recent = (recent.cumsum(0) - recent.sum(0)).where(differenced, recent)
        return Origin(
            condition(self.laws, self.laws.design(table)),
            recent.float(),
            table.filled.abs().amax(0).float(),
            anchor,
        )

    def forecast(self, origin: Origin, forced: Tensor, present: Tensor, uniforms: Uniforms) -> Forecast:
        """`forced` [horizon, variables] is NaN where free. `present` is a replica's own normals."""
        laws, horizon, series = self.laws, len(forced), len(self.laws.effects)
        differenced, order = self.transforms.differenced, laws.volatility.order
        steps = torch.arange(1, horizon + 1)[:, None].where(differenced, 1)
        offset = origin.anchor + self.scaling.centre * steps
        scaled = ((self.transforms.levels(forced) - offset) / self.scaling.spread).float()

        draws = uniforms.draw(order + horizon, 3 + len(laws.drifts)).permute(2, 3, 0, 1).contiguous()
        scales = mixture.draw_scales(mixture.weights(laws.rate[:, None]), draws[order:, 0])
        normals = torch.special.ndtri(draws[:, 1:])
        means, drift, variances = draw_future(
            laws, origin.belief, present[..., None], normals[:, 0], normals[order:, 2:]
        )
        shocks = (variances * scales).sqrt_() * normals[order:, 1]
        coefficients: Iterable[Tensor] = (with_drift(means, step) for step in drift)
        if self.hedge:
            coefficients, shocks = (
                map(self.hedge.applied, coefficients),
                shocks * self.hedge.widening[:, None],
            )
        # Each path has a twin with the opposite shocks. Their mean is free of the noise's sampling error.
        rewritten, limit = InLevels(self.wiring, differenced), self._limit(origin, scaled, horizon)
        paths = rollout(
            rewritten.wiring,
            origin.recent[..., None],
            scaled[..., None],
            (rewritten.coefficients(step).repeat(1, 1, 2) for step in coefficients),
            torch.cat([shocks, -shocks], -1),
            (-limit, limit),
        )
        levels = paths * self.scaling.spread[:series, None] + offset[:, :series, None]
        mean, quantiles = self.transforms.select(slice(series)).summary(levels.transpose(0, 1))
        given = forced[:, :series].T
        return Forecast(
            mean.where(given.isnan(), given), quantiles.where(given.isnan()[..., None], given[..., None])
        )

    def nowcast(self, history: Tensor, target: int, generator: torch.Generator) -> Tensor:
        """Samples of one variable in the history's last row, given the others there, in the data's units."""
        before = self.origin(history[:-1])
        _, table = self._recent(history)
        density = density_of(self.laws, self.laws.design(table), [target], generator)
        scaled = metropolis_hastings(density, generator, kept=300).double()
        levels = before.anchor[target] + self.scaling.centre[target] + self.scaling.spread[target] * scaled
        return self.transforms.select(slice(target, target + 1)).values(levels[None])[0, 0]

    def _recent(self, history: Tensor, season: int = 1) -> tuple[Tensor, Table]:
        """All levels, and the last rows as the model sees them."""
        reach, levels = int(self.wiring.lag.max()), self.transforms.levels(history)
        before = (0, 0, reach + self.laws.volatility.order, 0)
        modelled = pad(self.transforms.modelled(levels), before, value=torch.nan)
        return levels, Table(
            modelled[-CONTEXT - reach :], reach, self.scaling, season if season <= reach else 1
        )

    def _limit(self, origin: Origin, forced: Tensor, horizon: int) -> Tensor:
        """[series, 1]. A coefficient can drift to where the system explodes; such a path stops here.

        The limit is well beyond the series' own recent values and those of all its ancestors.
        """
        cause, series = self.wiring.cause, len(self.laws.effects)
        sizes = origin.sizes * torch.where(self.transforms.differenced, horizon, 1)
        sizes = torch.maximum(sizes, forced.nan_to_num(0.0).abs().amax(0))
        others, upstream = (cause != CONSTANT) & (cause != torch.arange(series)), torch.zeros_like(sizes)
        while not (reached := (torch.maximum(sizes, upstream)[cause] * others).amax(0)).equal(
            upstream[:series]
        ):
            upstream[:series] = reached
        return (5 + 2 * sizes + 10 * upstream * torch.where(self.transforms.differenced, horizon, 1))[
            :series, None
        ]
