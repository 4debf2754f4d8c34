"""The fitted equations of some series, and their forecasts under do()."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench.inference import mixture
from cfbench.inference.structural import CONSTANT, Structure
from cfbench.models.jackknife import least_squares
from cfbench.models.ssm.differences import InLevels, differences
from cfbench.models.ssm.naive_weight import NaiveWeight
from cfbench.models.ssm.nowcast import density_of, metropolis_hastings
from cfbench.models.ssm.parameters import (
    CONTEXT,
    FilteredState,
    ModelParameters,
    condition,
    draw_future,
    with_drift,
)
from cfbench.models.ssm.table import EMPTY, LaggedTable, Scaling
from cfbench.randomness import Uniforms

TRAINING_ROWS = 3000  # the latest, besides those that their lags read


class Origin(NamedTuple):
    """All that a forecast needs of a history."""

    filtered_state: FilteredState
    recent: Tensor  # [reach + 1, variables] standardised, gaps filled; a differenced one summed, ending at 0
    sizes: Tensor  # [variables] the largest standardised value of late
    anchor: Tensor  # [variables] the last level of a differenced variable; 0 for the rest


class Block(NamedTuple):
    """Its variables are its series, each with an equation, and then their covariates."""

    rows: Tensor  # [series] of the panel
    scaling: Scaling
    differenced: Tensor  # [variables] bool
    parameters: ModelParameters
    naive_weight: NaiveWeight | None = None

    def state(self) -> list[Any]:
        return [
            self.rows,
            list(self.scaling),
            self.differenced,
            self.parameters.state(),
            *(self.naive_weight or ()),
        ]

    @classmethod
    def restore(cls, state: list[Any]) -> Block:
        rows, scaling, differenced, parameters, *naive_weight = state
        return cls(
            rows,
            Scaling(*scaling),
            differenced,
            ModelParameters.restore(parameters),
            NaiveWeight(*naive_weight) if naive_weight else None,
        )

    @property
    def structure(self) -> Structure:
        return Structure(self.parameters.terms[..., 0].clamp(min=CONSTANT), self.parameters.terms[..., 1])

    def origin(self, levels: Tensor, season: int = 1, filtered_state: FilteredState | None = None) -> Origin:
        """`levels` is [time, variables], with NaN in gaps. The filter runs unless its state is given."""
        table, differenced = self._table(levels, season), self.differenced
        # A last level that is missing is the latest one seen, plus the changes expected since.
        times = torch.arange(len(levels), device=levels.device)[:, None]
        latest = times.where(~levels.isnan(), 0).amax(0)
        since = (
            torch.arange(len(levels) - len(table.filled), len(levels), device=levels.device)[:, None] > latest
        )
        expected = ((table.filled * self.scaling.scale + self.scaling.loc) * since).sum(0)
        anchor = (levels.gather(0, latest[None])[0].nan_to_num(0.0) + expected) * differenced
        recent = table.filled[-table.skip - 1 :]
        recent = (recent.cumsum(0) - recent.sum(0)).where(differenced, recent)
        return Origin(
            filtered_state or condition(self.parameters, self.parameters.design(table)),
            recent.float(),
            table.filled.abs().amax(0).float(),
            anchor,
        )

    def paths(self, origin: Origin, forced: Tensor, present: Tensor, uniforms: Uniforms) -> Tensor:
        """[series, horizon, 2 × samples]. `forced` [horizon, variables] is NaN where free.

        `present` is a replica's own normals.
        """
        parameters, horizon, series = self.parameters, len(forced), len(self.parameters.effects)
        differenced, order = self.differenced, parameters.volatility.order
        steps = torch.arange(1, horizon + 1, device=forced.device)[:, None].where(differenced, 1)
        offset = origin.anchor + self.scaling.loc * steps
        scaled = ((forced - offset) / self.scaling.scale).float()

        draws = uniforms.draw(order + horizon, 3 + len(parameters.drifts)).to(forced.device)
        draws = draws.permute(2, 3, 0, 1).contiguous()
        scales = mixture.draw_scales(mixture.weights(parameters.rate[:, None]), draws[order:, 0])
        normals = torch.special.ndtri(draws[:, 1:])
        means, drift, variances = draw_future(
            parameters, origin.filtered_state, present[..., None], normals[:, 0], normals[order:, 2:]
        )
        shocks = (variances * scales).sqrt_() * normals[order:, 1]
        if self.naive_weight:
            shocks = shocks * self.naive_weight.widening[:, None]
        rewritten, limit = InLevels(self.structure, differenced), self._limit(origin, scaled, horizon)

        def coefficients(step: int) -> Tensor:
            drawn = with_drift(means, drift[step])
            blended = self.naive_weight.applied(drawn) if self.naive_weight else drawn
            return rewritten.coefficients(blended).repeat(1, 1, 2)

        # Antithetic pairs: the mean of two paths with opposite shocks has no sampling error from them.
        mirrored = torch.cat([shocks, -shocks], -1)
        paths = rewritten.structure.roll(
            origin.recent[..., None], scaled[..., None], coefficients, mirrored, (-limit, limit)
        )
        return (paths * self.scaling.scale[:series, None] + offset[:, :series, None]).transpose(0, 1)

    def nowcast(self, levels: Tensor, target: int, generator: torch.Generator) -> Tensor:
        """Samples of one variable in the last row of `levels`, given the others there."""
        density = density_of(
            self.parameters, self.parameters.design(self._table(levels)), [target], generator
        )
        scaled = metropolis_hastings(density, generator, kept=300).double()[0]
        anchor = self.origin(levels[:-1]).anchor[target]
        return anchor + self.scaling.loc[target] + self.scaling.scale[target] * scaled

    def with_first_lag(self) -> Block:
        """With a further slot, at 0, for each series' own last value where the fit dropped it."""
        parameters = self.parameters
        term = torch.stack([parameters.effects, torch.ones_like(parameters.effects)], 1)
        term = term.where(~(parameters.terms == term).all(2).any(0)[:, None], torch.tensor(EMPTY))
        parameters = parameters._replace(
            terms=torch.cat([parameters.terms, term[None]]),
            mean=pad(parameters.mean, (0, 0, 0, 1)),
            root=pad(parameters.root, (0, 0, 0, 1, 0, 1)),
            sizes=pad(parameters.sizes, (0, 0, 0, 1)),
        )
        return self._replace(parameters=parameters, naive_weight=None)

    def least_squares(self, levels: Tensor, weights: Tensor, season: int) -> Tensor:
        """The coefficients' means [slots, series], with the steps of `levels` weighted by [1, time]."""
        design = self.parameters.design(self._table(levels, season, min(len(levels), TRAINING_ROWS)))
        columns, steps = design.columns.double().permute(2, 1, 0), len(design.observed)
        counted = design.observed.T * pad(weights, (steps, 0))[:, -steps:]
        if design.imputation_variance is not None:  # a row whose lags precede the series says nothing
            counted = counted * (design.imputation_variance.amax(1).T < 1)
        return least_squares(
            columns[:, 1:], columns[:, 0], counted, self.parameters.mean.T.double()
        ).T.float()

    def _table(self, levels: Tensor, season: int = 1, rows: int = CONTEXT) -> LaggedTable:
        """The last rows as the model sees them."""
        reach = int(self.structure.lag.max())
        before = (0, 0, reach + self.parameters.volatility.order, 0)
        modelled = pad(differences(levels, self.differenced), before, value=torch.nan)
        return LaggedTable(modelled[-rows - reach :], reach, self.scaling, season if season <= reach else 1)

    def _limit(self, origin: Origin, forced: Tensor, horizon: int) -> Tensor:
        """[series, 1]. A coefficient can drift to where the system explodes; such a path stops here.

        The limit is well beyond the series' own recent values and those of all its ancestors.
        """
        cause, series = self.structure.cause, len(self.parameters.effects)
        sizes = origin.sizes * torch.where(self.differenced, horizon, 1)
        sizes = torch.maximum(sizes, forced.nan_to_num(0.0).abs().amax(0))
        others = (cause != CONSTANT) & (cause != torch.arange(series, device=cause.device))
        upstream = torch.zeros_like(sizes)
        while not (reached := (torch.maximum(sizes, upstream)[cause] * others).amax(0)).equal(
            upstream[:series]
        ):
            upstream[:series] = reached
        return (5 + 2 * sizes + 10 * upstream * torch.where(self.differenced, horizon, 1))[:series, None]
