"""Given a graph, the posterior paths of the coefficients and the log variances, by Gibbs sampling.

The simulation smoother (Durbin and Koopman 2002) draws the coefficients exactly, so particles carry only the
log variance. Its autoregression is refitted to their paths by stochastic EM.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench import pool
from cfbench.inference import kalman, mixture
from cfbench.inference.drift import Drift, fit_drift, lagged_moments
from cfbench.inference.particles import conditional_sweep
from cfbench.models.ssm import noise, scoring
from cfbench.models.ssm.families import FamilyFit, as_fitted, batches
from cfbench.models.ssm.parameters import ModelParameters, parameters_of
from cfbench.models.ssm.settings import Dynamics
from cfbench.models.ssm.table import LaggedTable, RegressionBatch
from cfbench.randomness import stream

CHAINS, PARTICLES = 4, 8
_DRAWS_A_CHAIN = 100
_ROUNDS, _SWEEPS = 4, 5  # draws of the coefficients; sweeps of the log variance after each


class SmoothedPaths(NamedTuple):
    """One equation's posterior means and standard deviations, in standardised units."""

    mean: Tensor  # [time, terms]
    std: Tensor  # [time, terms]
    draws: Tensor  # [chosen times, draws, terms] of all coefficients together
    log_variance: Tensor  # [time] of the noise, outliers included
    log_variance_std: Tensor  # [time]


def sample_paths(
    table: LaggedTable, fits: Sequence[FamilyFit], dynamics: Dynamics, seed: int, times: Sequence[int] = ()
) -> tuple[list[SmoothedPaths], ModelParameters]:
    """Each equation's paths, and the parameters with the log variances' refitted to those paths."""
    parameters = parameters_of(table, fits, dynamics)
    groups = batches([fit.family for fit in fits], CHAINS * table.rows * dynamics.order**2)

    def sample_group(positions: list[int]) -> tuple[list[SmoothedPaths], Tensor, Drift]:
        group = [fits[position] for position in positions]
        return _sample(table, group, dynamics, times, stream(seed, "paths", positions[0]))

    paths: dict[int, SmoothedPaths] = {}
    for positions, (found, level, volatility) in zip(groups, pool.run(sample_group, groups), strict=True):
        paths.update(zip(positions, found, strict=True))
        parameters.level[positions] = level
        parameters.volatility.variance[positions], parameters.volatility.partial[:, positions] = volatility
    return [paths[position] for position in range(len(fits))], parameters


def _sample(
    table: LaggedTable,
    fits: Sequence[FamilyFit],
    dynamics: Dynamics,
    times: Sequence[int],
    generator: torch.Generator,
) -> tuple[list[SmoothedPaths], Tensor, Drift]:
    """The batch is [chain, equation], flat."""
    (design, start), count = as_fitted(table, [*fits] * CHAINS, dynamics), len(fits)
    drift, fixed = (
        Drift.of_shape(start.shape),
        scoring.fixed_noise(design, start.sizes).expand(table.rows, -1),
    )
    level, volatility = (
        start.level[:count],
        noise.volatility_of([fit.volatility for fit in fits], dynamics.volatility_order),
    )
    changing = torch.tensor([fit.volatility > 0 for fit in fits])
    rate = torch.tensor([fit.rate for fit in fits] * CHAINS)
    log_likelihood = partial(noise_likelihood, rate=rate[None, None] if rate.any() else None)

    log_variances = start.usual_noise(design)[1].log().where(changing.repeat(CHAINS), start.level)
    scales, kept = start.inflation, []
    for _ in range(_ROUNDS if changing.any() or rate.any() else 0):
        errors = _draw_errors(design, drift, (log_variances.exp() + fixed) * scales, dynamics, generator)
        for _ in range(_SWEEPS if changing.any() else 0):
            loc = level.repeat(CHAINS)
            process = Drift(
                volatility.variance.repeat(1, CHAINS), volatility.partial[:, None].repeat(1, 1, CHAINS)
            )
            data = [torch.stack([errors, fixed, loc.expand_as(errors)], 1)]
            moved = conditional_sweep(
                (log_variances - loc)[:, None],
                process,
                log_likelihood,
                data,
                design.observed,
                PARTICLES,
                generator,
            )
            log_variances = (loc + moved[:, 0]).where(changing.repeat(CHAINS), log_variances)
            kept.append(log_variances.view(-1, CHAINS, count))
        if kept:
            level, volatility = _refitted(kept[-1], changing, level, volatility)
        shares = mixture.responsibilities(errors.square() / (log_variances.exp() + fixed), rate[None])
        scales = mixture.draw_scales(shares, torch.rand(errors.shape, generator=generator))

    filtered = scoring.run_filter(design, drift, (log_variances.exp() + fixed) * scales)
    mean, variance, joint = kalman.coefficient_paths(filtered, times)
    normals = torch.randn(_DRAWS_A_CHAIN, *mean.shape[1:], generator=generator)
    chosen = mean[list(times), None] + torch.einsum("tijb,djb->tdib", kalman.square_root(joint), normals)
    chosen = chosen.unflatten(3, (CHAINS, count)).transpose(2, 3).flatten(1, 2)
    mean, variance = (part.unflatten(2, (CHAINS, count)) for part in (mean, variance))
    mean, std = mean.mean(2), (variance.mean(2) + mean.var(2)).sqrt()
    draws = torch.cat(kept[_SWEEPS:] or [log_variances.view(-1, CHAINS, count)], 1)
    widening = (mixture.weights(rate[:count]) * torch.tensor(mixture.SCALES)[:, None]).sum(0)
    draws = ((draws.exp() + design.floor[:count]) * widening).log()
    # The mean of a few chains errs too (Gelman and Rubin 1992), and so does the level of all their paths.
    between = draws.unflatten(1, (-1, CHAINS)).mean(1).var(1)
    spread = (draws.var(1) + between / CHAINS + 2 / design.observed[:, :count].sum(0)).sqrt()
    paths = [
        SmoothedPaths(
            mean[:, :terms, at],
            std[:, :terms, at],
            chosen[:, :, :terms, at],
            draws[..., at].mean(1),
            spread[:, at],
        )
        for at, terms in enumerate(len(fit.family.terms) for fit in fits)
    ]
    return paths, level, volatility


def noise_likelihood(log_variances: Tensor, data: Tensor, rate: Tensor | None) -> Tensor:
    """Of a log variance around its level. `data` holds the errors, the fixed variance and that level."""
    return mixture.log_density(data[0], (log_variances[0] + data[2]).exp_() + data[1], rate)


def _refitted(
    log_variances: Tensor, changing: Tensor, level: Tensor, volatility: Drift
) -> tuple[Tensor, Drift]:
    """A step of stochastic EM, from paths [time, chain, equation]."""
    mean, fitted = fit_drift(lagged_moments(log_variances, volatility.order).mean(2))
    parts = (new.float().where(changing, old) for new, old in zip(fitted, volatility, strict=True))
    return mean.float().where(changing, level), Drift(*parts)


def _draw_errors(
    design: RegressionBatch, drift: Drift, variance: Tensor, dynamics: Dynamics, generator: torch.Generator
) -> Tensor:
    """A posterior draw of the noise [time, batch], by Durbin and Koopman's simulation smoother."""

    def normals(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator)

    loadings, errors = design.loadings, variance.sqrt() * normals(*variance.shape)
    segments = scoring.segments_of(design, dynamics)
    paths = Drift(*map(segments.share, drift)).simulate(segments.fold(normals(*loadings.shape)))
    columns = design.columns.clone()
    columns[:, 0] -= (loadings * segments.unfold(paths)).sum(1) + errors
    columns[:, 0] -= (columns[:, 1:] * normals(*columns[0, 1:].shape)).sum(1)
    run = scoring.kalman_pass(design._replace(columns=columns), drift, variance, segments)
    return errors + variance * run.smoothing_error
