"""The estimator of Huang et al. (2019): stochastic-approximation EM with all edges free, then a threshold.

Its E-step is one sweep of the conditional particle filter over each equation's coefficients in turn, and
one over the log variances. With both directions free, the likelihood includes |det(I − B_t)|, which is
linear in any one row of B_t. Several systems of one shape can run side by side.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import networkx as nx
import torch
from torch import Tensor

from cfbench import progress
from cfbench.discovery.posterior import noise_likelihood
from cfbench.inference import kalman, mixture
from cfbench.inference.drift import Drift, fit_drift, lagged_moments
from cfbench.inference.particles import conditional_sweep
from cfbench.models.ssm import noise, scoring
from cfbench.models.ssm.families import FamilyFit, WarmStart, as_fitted, fit_families
from cfbench.models.ssm.search import Graph
from cfbench.models.ssm.settings import Dynamics, Edge, GraphSpace
from cfbench.models.ssm.table import Family, LaggedTable
from cfbench.randomness import stream

PARTICLES = 20
THRESHOLD = 0.05  # an edge is dropped if its path's absolute mean and its variance are both below this
_FULL_STEPS = 0.75  # the share of the iterations before the steps start to shrink
_SHRINKAGE = 3.5  # a mean then passes the threshold from about 3 standard errors on
_LEAST_PERSISTENCE = 0.8  # a path that forgets faster is noise, and would pass for an edge
_REFRESH = 25  # iterations between exact inversions of I − B


class _Chain:
    """The sampled paths and the parameters. The last two dimensions are [equation, system]."""

    def __init__(self, tables: Sequence[LaggedTable], space: GraphSpace, dynamics: Dynamics) -> None:
        count = space.variables
        free = [(variable, lag) for lag in range(space.lags + 1) for variable in range(count)]
        # An equation's slots start with the other variables in the same period.
        self.families = [Family(i, tuple(term for term in free if term != (i, 0)), ()) for i in range(count)]
        self.open = torch.tensor(
            [[space.allows(f.effect, term) for term in f.drifting] for f in self.families]
        ).T
        starts = [self._kalman_start(table, dynamics) for table in tables]
        columns, self.observed, self.floor, self.paths, self.log_variances, variance, partials = (
            torch.stack(part, -1) for part in zip(*starts, strict=True)
        )
        self.targets, self.inputs = columns[:, 0], columns[:, 1:]
        self.mean, self.drift = self.paths.mean(0), Drift(variance, partials)
        self.level, self.rate = self.log_variances.mean(0), torch.zeros_like(self.log_variances[0])
        partials = torch.zeros(max(dynamics.volatility_order, 1), *self.level.shape)
        partials[0] = 0.98
        self.volatility = Drift(self.log_variances.var(0) + 0.05, partials)

    def _kalman_start(self, table: LaggedTable, dynamics: Dynamics) -> tuple[Tensor, ...]:
        """Each variable regressed on all others, as if the determinant were 1."""
        fits = fit_families(table, dict.fromkeys(self.families, WarmStart()), dynamics)
        design, at = as_fitted(table, fits, dynamics)
        # The determinant couples the equations, so a row with any gap is left out of all of them.
        complete = design.observed.all(1) & (
            design.imputation_variance is None or (design.imputation_variance == 0).flatten(1).all(1)
        )
        columns = design.columns - design.columns.mean(0)
        columns[:, 1:] *= self.open
        drift, usual = Drift.of_shape(at.shape), at.usual_noise(design)[0]
        filtered = scoring.run_filter(design._replace(columns=columns), drift, usual * at.inflation)
        paths = kalman.coefficient_paths(filtered)[0]
        return columns, complete, design.floor, paths, usual.log(), *drift

    def others(self, effect: int) -> list[int]:
        return [cause for cause in range(len(self.families)) if cause != effect]

    def invert(self) -> None:
        """(I − B_t)⁻¹ as [time, row, column, system]."""
        count = len(self.families)
        matrix = torch.eye(count, dtype=torch.float64)[..., None].repeat(
            len(self.paths), 1, 1, self.paths.shape[-1]
        )
        for effect in range(count):
            matrix[:, effect, self.others(effect)] = -(self.paths * self.open[..., None])[
                :, : count - 1, effect
            ].double()
        self.inverse = (
            torch.linalg.inv_ex(matrix.permute(0, 3, 1, 2)).inverse.permute(0, 2, 3, 1).contiguous()
        )

    def sweep_coefficients(self, effect: int, generator: torch.Generator, expand: bool) -> None:
        others, mean, inputs = self.others(effect), self.mean[:, effect], self.inputs[:, :, effect]
        old, allowed = self.paths[:, :, effect] - mean, self.open[: len(others), effect, None]
        cofactors = self.inverse[:, others, effect].float() * allowed
        errors = self.targets[:, effect] - (inputs * mean).sum(1)
        variance = self.log_variances[:, effect].exp() + self.floor[effect]
        rows = torch.stack([errors, variance, 1 + (cofactors * old[:, : len(others)]).sum(1)], 1)
        drift = Drift(self.drift.variance[:, effect], self.drift.partial[:, :, effect])
        likelihood = partial(_row_likelihood, rate=self.rate[None, None, effect] if self.rate.any() else None)
        new = conditional_sweep(
            old, drift, likelihood, [rows, inputs, cofactors], self.observed, PARTICLES, generator
        )
        if expand:
            new = _expanded(mean, new, rows, inputs, cofactors, self.observed)
        self.paths[:, :, effect] = new + mean
        # Sherman and Morrison's update of the inverse.
        change = (new - old)[:, : len(others)] * allowed
        moved = (change[:, :, None] * self.inverse[:, others]).sum(1)
        self.inverse += self.inverse[:, :, effect, None] * (moved / (1 - moved[:, effect, None]))[:, None]

    def sweep_log_variances(self, generator: torch.Generator, changing: bool) -> Tensor:
        """Returns the errors [time, equation, system]."""
        errors = self.targets - (self.inputs * self.paths).sum(1)
        if not changing:
            squares = errors.square()
            shares = mixture.responsibilities(
                squares / (self.log_variances.exp() + self.floor), self.rate[None]
            )
            squares *= (shares / mixture.scales_for(squares)).sum(0)
            self.log_variances = (
                squares.where(self.observed[:, None], torch.nan).nanmean(0).log().expand_as(errors)
            )
            return errors
        data = torch.stack([errors, self.floor.expand_as(errors), self.level.expand_as(errors)], 1).flatten(2)
        process = Drift(self.volatility.variance.flatten()[None], self.volatility.partial.flatten(1)[:, None])
        likelihood = partial(noise_likelihood, rate=self.rate.view(1, 1, -1) if self.rate.any() else None)
        old, observed = (
            (self.log_variances - self.level).flatten(1)[:, None],
            self.observed.repeat(1, len(self.level)),
        )
        new = conditional_sweep(old, process, likelihood, [data], observed, PARTICLES, generator)
        self.log_variances = self.level + new.reshape(errors.shape)
        return errors


def _row_likelihood(
    drift: Tensor, rows: Tensor, inputs: Tensor, cofactors: Tensor, rate: Tensor | None
) -> Tensor:
    """`rows` holds the error, the noise variance and the determinant's ratio, were the drift 0."""
    determinant = rows[2] - (cofactors * drift[: len(cofactors)]).sum(0)
    errors = rows[0] - (inputs * drift).sum(0)
    return mixture.log_density(errors, rows[1], rate) + determinant.abs_().clamp_(min=1e-20).log_()


def _expanded(
    mean: Tensor, drift: Tensor, rows: Tensor, inputs: Tensor, cofactors: Tensor, observed: Tensor
) -> Tensor:
    """The paths shifted and stretched by a Newton step on the likelihood: parameter-expanded EM.

    Plain EM needs thousands of steps to let an absent edge fade. The means are also pulled towards 0,
    since with both directions free the data fix only their sum, and the rest would wander.
    """
    cofactors = torch.nn.functional.pad(cofactors, (0, 0, 0, drift.shape[1] - cofactors.shape[1]))
    errors, determinant = rows[:, 0] - (inputs * drift).sum(1), rows[:, 2] - (cofactors * drift).sum(1)
    scale = (observed / rows[:, 1]).sqrt()
    fit, volume = (
        torch.cat([part, part * drift], 1).permute(2, 1, 0).double()
        for part in (inputs * scale[:, None], cofactors * (observed / determinant)[:, None])
    )
    slope = fit @ (errors * scale).T[..., None].double() - volume.sum(2, keepdim=True)
    loc = mean + drift.mean(0)
    smoothing_error = torch.cat([_SHRINKAGE / (loc.square() + 1e-3), torch.ones_like(loc)]).T
    slope -= (smoothing_error * torch.cat([loc, 0 * loc]).T)[..., None]
    step = torch.linalg.solve_ex(
        fit @ fit.mT + volume @ volume.mT + smoothing_error.diag_embed(), slope
    ).result
    shift, stretch = step[..., 0].T.float().nan_to_num(0.0).clamp(-0.5, 0.5).chunk(2)
    return shift + (1 + stretch) * drift


def saem(
    tables: Sequence[LaggedTable], space: GraphSpace, dynamics: Dynamics, iterations: int, seed: int = 0
) -> list[Graph]:
    """Each system's graph. An edge's probability is the share of the late draws in which it is kept."""
    chain, generator = _Chain(tables, space, dynamics), stream(seed, "saem")
    full_steps = int(_FULL_STEPS * iterations)
    averages: list[Tensor] = []
    kept = torch.zeros_like(chain.mean)
    with progress.task("Stochastic EM", iterations) as advance:
        for iteration in range(iterations):
            if iteration % _REFRESH == 0:
                chain.invert()
            for effect in range(space.variables):
                chain.sweep_coefficients(effect, generator, expand=iteration < full_steps)
            errors = chain.sweep_log_variances(generator, dynamics.volatility_order > 0)

            drawn = [
                lagged_moments(chain.paths, dynamics.order),
                lagged_moments(chain.log_variances, chain.volatility.order),
            ]
            if dynamics.outliers:
                densities = mixture.log_density(
                    errors[None], chain.log_variances.exp()[None] + chain.floor, noise.RATES.view(-1, 1, 1, 1)
                )
                drawn.append((densities * chain.observed[:, None]).sum(1))
            step = max(1, iteration + 1 - full_steps) ** -0.7
            averages = [old.lerp(new, step) for old, new in zip(averages or drawn, drawn, strict=True)]
            (chain.mean, chain.drift), (chain.level, chain.volatility) = map(_maximised, averages[:2])
            chain.drift.partial[0].clamp_(min=_LEAST_PERSISTENCE)
            if dynamics.outliers:
                chain.rate = noise.RATES[averages[2].argmax(0)]
            if iteration >= full_steps:
                kept += (_strength(drawn[0]) >= 1) / (iterations - full_steps)
            advance(1)
    strengths = _strength(averages[0]) * chain.open[..., None]
    return [
        _thresholded(table, chain.families, strengths[..., at], kept[..., at] * chain.open, space, dynamics)
        for at, table in enumerate(tables)
    ]


def _maximised(moments: Tensor) -> tuple[Tensor, Drift]:
    mean, drift = fit_drift(moments)
    return mean.float(), Drift(drift.variance.float(), drift.partial.float())


def _strength(moments: Tensor) -> Tensor:
    """How many times over a path passes the threshold."""
    mean = moments[0, -1]
    return torch.maximum(mean.abs(), moments[0, 0] - mean.square()) / THRESHOLD


def _thresholded(
    table: LaggedTable,
    full: list[Family],
    strengths: Tensor,
    kept: Tensor,
    space: GraphSpace,
    dynamics: Dynamics,
) -> Graph:
    """Strongest first, leaving out any edge that would close a cycle."""
    edges = {
        (cause, family.effect, lag): (float(strengths[slot, family.effect]), float(kept[slot, family.effect]))
        for family in full
        for slot, (cause, lag) in enumerate(family.drifting)
    }
    edges |= dict.fromkeys(space.required, (torch.inf, 1.0))
    graph, families = nx.empty_graph(space.variables, nx.DiGraph), [Family(f.effect) for f in full]
    for cause, effect, lag in sorted(edges, key=lambda edge: -edges[edge][0]):
        if edges[cause, effect, lag][0] >= 1 and (lag or not nx.has_path(graph, effect, cause)):
            families[effect] = families[effect].having((cause, lag), drifting=True)
            graph.add_edges_from([] if lag else [(cause, effect)])
    fits: list[FamilyFit] = fit_families(table, dict.fromkeys(families, WarmStart()), dynamics)
    probability: dict[Edge, float] = {}
    for (cause, effect, lag), (_, share) in edges.items():
        both = share + (edges[effect, cause, 0][1] if lag == 0 else 0.0)
        probability[cause, effect, lag] = share / max(both, 1.0)
    return Graph(fits, probability)
