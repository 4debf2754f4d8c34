"""The effect of known covariates on their own step, which a VAR takes out before its lags see the target.

Otherwise last week's promotion would return through the seasonal lags, and a lasting change count twice.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import pad

CONTROL_LAGS = 2
LEAST_CYCLES = 4  # for each point of the season to get a level of its own
SEASON_TO_NOISE = 4.0  # the variance of those levels, as assumed beforehand
HUBER, HUBER_ROUNDS = 1.0, 2  # in deviations of the noise
LEAST_VARIETY = 0.25  # series' effects are taken to differ by at least this share of the usual one


def same_step_effects(
    values: Tensor, weights: Tensor, now: Tensor, lingering: Tensor, static: Tensor, season: int, robust: bool
) -> Tensor:
    """[series, features of `now`], given the last steps of everything and the point of the season.

    `values` (NaN before a start) and `weights` are [series, time]; `now` and `lingering` add features.
    """
    steps = values.shape[1]
    earlier = pad(torch.cat([values[..., None], lingering], -1), (0, 0, CONTROL_LAGS, 0), value=torch.nan)
    rows = torch.cat(
        [now, *(earlier[:, lag : lag + steps] for lag in range(CONTROL_LAGS)), values[..., None]], -1
    )
    weights = weights.where(~rows.sum(-1).isnan(), 0.0)
    rows = _without_levels(rows.nan_to_num_(0.0), weights, season)
    freedom = ((weights > 0).sum(1) - rows.shape[-1]).double()
    trusted = weights
    for _ in range(1 + HUBER_ROUNDS * robust):
        coefficients, variance = _pooled_fit((rows * trusted[..., None]).mT @ rows, freedom, static)
        residuals = rows[..., -1] - (rows[..., :-1] @ coefficients[..., None])[..., 0]
        trusted = weights * (HUBER * variance.sqrt()[:, None] / residuals.abs()).clamp(max=1)
    return coefficients[:, : now.shape[-1]]


def _without_levels(rows: Tensor, weights: Tensor, season: int) -> Tensor:
    """Less each series' mean and nearly all of each point of the season's, as for random effects.

    The little that is left serves a covariate that never leaves the rhythm of the season.
    """
    steps = rows.shape[1]
    rows = rows - (weights[:, None] @ rows) / weights.sum(1).clamp(min=1e-300)[:, None, None]
    if season == 1 or steps < LEAST_CYCLES * season:
        return rows
    point = torch.arange(steps) % season
    counts = weights.new_zeros(len(rows), season).index_add_(1, point, weights)[..., None]
    sums = rows.new_zeros(len(rows), season, rows.shape[2]).index_add_(1, point, rows * weights[..., None])
    return rows - (sums / counts.clamp(min=1e-300) * (1 - (1 + SEASON_TO_NOISE * counts).rsqrt()))[:, point]


def _pooled_fit(moments: Tensor, freedom: Tensor, static: Tensor) -> tuple[Tensor, Tensor]:
    """Coefficients [series, regressors] and noise variances, from cross-products with the target last.

    Each series leans on the others as far as its own data is unsure and theirs agree: a random-effects model.
    """
    gram, products, squares = moments[:, :-1, :-1], moments[:, :-1, -1:], moments[:, -1, -1]
    gram = gram + (1e-9 * gram.diagonal(dim1=1, dim2=2) + 1e-9).diag_embed()
    inverse = torch.linalg.inv(gram)
    alone = (inverse @ products)[..., 0]
    variance = (squares - (alone * products[..., 0]).sum(1)) / freedom
    informed = (freedom > 2) & (squares > 0)
    variance = variance.where(informed, squares).clamp(min=1e-12)
    doubt = (variance[:, None] * inverse.diagonal(dim1=1, dim2=2)).where(informed[:, None], 1e12)

    usual, variety = _usual(alone, doubt, static)
    usual = usual * informed.any()
    # A series that plainly differs from the rest is left to differ.
    variety = variety.maximum((LEAST_VARIETY * usual).square()).maximum((alone - usual).square() - 4 * doubt)
    pull = variance[:, None] / variety.clamp(min=1e-12)
    return torch.linalg.solve(gram + pull.diag_embed(), products[..., 0] + pull * usual), variance


def _usual(alone: Tensor, doubt: Tensor, static: Tensor) -> tuple[Tensor, Tensor]:
    """What the others lead one to expect of each estimate [series, regressors], and the variance left."""
    variety = _variety(alone, doubt)
    weights = 1 / (doubt + variety)
    usual = (weights * alone).sum(0) / weights.sum(0)
    if not static.shape[1]:
        return usual, variety
    # A ridge regression on the static features, each of which may explain as much as series differ.
    weighted = (weights * variety).T[:, None] * static.T  # [regressors, features, series]
    slopes = torch.linalg.solve(
        weighted @ static + torch.eye(static.shape[1]), weighted @ (alone - usual).T[..., None]
    )
    usual = usual + static @ slopes[..., 0].T
    return usual, _variety(alone - usual, doubt)


def _variety(estimates: Tensor, doubt: Tensor) -> Tensor:
    """DerSimonian and Laird's variance [regressors] between series, beyond their estimates' own."""
    precision, total = 1 / doubt, (1 / doubt).sum(0)
    scatter = (precision * (estimates - (precision * estimates).sum(0) / total).square()).sum(0)
    sure = (precision > 1e-6 * precision.amax(0)).sum(0)
    variety = (scatter - sure + 1) / (total - precision.square().sum(0) / total)
    return variety.where(sure > 1, 0.0).clamp(min=0)
