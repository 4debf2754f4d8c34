"""The effect of known covariates on their own step, which a linear model takes out before its lags.

    u[t] = y[t] − β · x[t]        u[t] = level[t mod season] + φ · past(u)[t] + γ · past(x')[t] + noise[t]

x' holds the covariates that also act on later steps. This is regression with autoregressive errors, fitted by
Gauss–Newton steps. With the effect left in, last week's promotion would return through the seasonal lags.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench.inference.placement import sums_by
from cfbench.preprocessing.lags import LagFeatures

SHORT_LAGS, LEAST_MEAN_STEPS = LagFeatures.of([1, 2]), 8  # `past` is those lags, and a mean over a season
LATER_LAGS = LagFeatures.of([1, 2, 3])  # at which a covariate may act too
ROUNDS = 3
LEAST_CYCLES = 4  # for each point of the season to get a level of its own
SEASON_TO_NOISE = 4.0  # the variance of those levels, as assumed beforehand
LEAST_DIFFERENCE = 0.25  # series' effects are taken to differ by at least this share of the usual one
OWN_DATA = 30.0  # the prior variance for an interval, in sampling variances of a typical series
UNINFORMED = 1e12


class EffectRegressions(NamedTuple):
    """The regressions of some series. The target is in a unit in which their effects compare."""

    values: Tensor  # [series, time]; anything finite in gaps
    observed: Tensor  # [series, time] bool
    now: Tensor  # [series, time, features] x
    lagged_covariates: Tensor  # [series, time, features] x'
    static: Tensor  # [series, features]
    start: Tensor | None = None  # [features of x] a first guess of β, in place of least squares


class EffectFit(NamedTuple):
    effects: Tensor  # [series, features of x]
    regressors: Tensor  # [series, regressors, time]
    weights: Tensor  # [series, time]
    residuals: Tensor  # [series, time], over the series' noise variance


def fit_effects(
    rows: EffectRegressions, season: int, weights: Tensor | None = None, normals: Tensor | None = None
) -> EffectFit:
    """Steps are weighted by [1, time]. With `normals` [series, features], the fit serves an interval.

    Shrinkage trades error for bias, which no resampling shows. So such a fit leaves each series its own
    estimate. One whose data says little is drawn instead: the usual effect + normals × the series' spread.
    """
    features, counted = rows.now.shape[2], rows.observed.double() * (1 if weights is None else weights)
    columns = torch.cat([rows.now.mT, rows.lagged_covariates.mT, rows.values[:, None]], 1)
    columns, latest = centred_and_filled(columns, rows.observed, counted, season)
    counted = counted * (SHORT_LAGS.read(latest[:, 0], before=-1) >= 0).all(1)
    past, now, target = _past(columns, season), columns[:, :features], columns[:, -1]
    past_now, controls, past_target = past[:, :features], past[:, features:-1].flatten(1, 2), past[:, -1]
    df = ((counted > 0).sum(1) - features - past.shape[2] - controls.shape[1]).double()

    def solved(regressors: Tensor, response: Tensor) -> tuple[Tensor, Tensor]:
        both = torch.cat([regressors, response[:, None]], 1)
        return _pooled_fit((both * counted[:, None]) @ both.mT, df, rows.static, normals)

    effects = solved(now, target)[0] if rows.start is None else rows.start.expand(len(now), -1)
    phi = past_target.new_zeros(past_target.shape[:2])
    for _ in range(ROUNDS):
        # The product φ · past(β · x) is linearised around the present β and φ.
        filtered = torch.einsum("sj,sfjt->sft", phi, past_now)
        errors = past_target - torch.einsum("sf,sfjt->sjt", effects, past_now)
        regressors = torch.cat([now - filtered, errors, controls], 1)
        response = target - (effects[:, None] @ filtered)[:, 0]
        coefficients, variance = solved(regressors, response)
        effects, phi = coefficients[:, :features], coefficients[:, features : features + past.shape[2]]
    residuals = response - (coefficients[:, None] @ regressors)[:, 0]
    return EffectFit(effects, regressors, counted, residuals / variance[:, None])


def later_effect_scores(rows: EffectRegressions, season: int, candidates: Tensor) -> Tensor:
    """[candidates, LATER_LAGS]: the score test's z for each lag of those features of x, over all series.

    Scores are summed by date first, so shocks that series share count once.
    """
    fit = fit_effects(rows, season)
    columns = _without_levels(rows.now.mT[:, candidates], rows.observed.double(), season)
    lagged = LATER_LAGS.read(columns, before=0.0).flatten(1, 2)
    weighted = fit.regressors * fit.weights[:, None]
    partial = (
        lagged
        - torch.linalg.solve(ridged(weighted @ fit.regressors.mT), weighted @ lagged.mT).mT @ fit.regressors
    )
    by_date = (partial * (fit.weights * fit.residuals)[:, None]).sum(0)
    return (by_date.sum(1) / by_date.norm(dim=1)).nan_to_num(0.0).view(-1, len(LATER_LAGS.lags))


def centred_and_filled(
    columns: Tensor, observed: Tensor, weights: Tensor, season: int
) -> tuple[Tensor, Tensor]:
    """Columns [series, columns, time], and the latest observed step [series, 1, time], −1 before the first.

    In a gap the target and the covariates hold the same step's values, so that they still match.
    """
    columns, steps = (
        _without_levels(columns, weights, season),
        torch.arange(observed.shape[1], device=observed.device),
    )
    latest = steps.where(observed, -1).cummax(1).values[:, None]
    return columns.gather(2, latest.clamp(min=0).expand_as(columns)) * (latest >= 0), latest


def _past(columns: Tensor, season: int) -> Tensor:
    """[series, columns, 3, time]"""
    steps = max(season, LEAST_MEAN_STEPS)
    running = pad(columns, (steps + 1, 0)).cumsum(2)[..., :-1]
    mean = (running[..., steps:] - running[..., :-steps]) / steps
    return torch.cat([SHORT_LAGS.read(columns, before=0.0), mean[:, :, None]], 2)


def _without_levels(columns: Tensor, weights: Tensor, season: int) -> Tensor:
    """[series, columns, time], quasi-demeaned for a random effect at each point of the season.

    That takes off the share 1 − (1 + n × SEASON_TO_NOISE)^−½ of a point's mean (Fuller and Battese 1973).
    The rest identifies the effect of a covariate that only ever follows the season.
    """
    steps = columns.shape[2]
    columns = columns - (columns @ weights[..., None]) / weights.sum(1).clamp(min=1e-300)[:, None, None]
    if season == 1 or steps < LEAST_CYCLES * season:
        return columns
    point = torch.arange(steps, device=columns.device) % season
    counts, sums = (
        sums_by(weights, point, season)[:, None],
        sums_by(columns * weights[:, None], point, season),
    )
    return (
        columns - (sums / counts.clamp(min=1e-300) * (1 - (1 + SEASON_TO_NOISE * counts).rsqrt()))[..., point]
    )


def ridged(gram: Tensor) -> Tensor:
    return gram + (1e-9 * gram.diagonal(dim1=-2, dim2=-1) + 1e-9).diag_embed()


def _pooled_fit(moments: Tensor, df: Tensor, static: Tensor, normals: Tensor | None) -> tuple[Tensor, Tensor]:
    """Coefficients [series, regressors] and noise variances, from cross-products with the target last.

    A random-effects model: β_i = (XᵀX + σ²/τ²)⁻¹ (Xᵀy + σ²/τ² μ), with μ and τ² estimated over the series.
    """
    gram, products, squares = ridged(moments[:, :-1, :-1]), moments[:, :-1, -1:], moments[:, -1, -1]
    inverse = torch.linalg.inv(gram)
    alone = (inverse @ products)[..., 0]
    variance = (squares - (alone * products[..., 0]).sum(1)) / df
    informed = (df > 2) & (squares > 0)
    variance = variance.where(informed, squares).clamp(min=1e-12)
    sampling = (variance[:, None] * inverse.diagonal(dim1=1, dim2=2)).where(informed[:, None], UNINFORMED)

    usual, between = _usual(alone, sampling, static)
    usual = usual * informed.any()
    least = (LEAST_DIFFERENCE * usual).square()
    # The estimate of τ² has an error of about √(2 ÷ series) sampling variances. Beyond it the data decides.
    unresolved = (2 / sampling.pow(-2).sum(0)).sqrt() if normals is None else least
    prior = between.maximum(least.minimum(unresolved)).expand_as(alone)
    # A series that plainly differs from the rest is left to differ. Chance alone gives about 2 log(series).
    prior = prior.maximum((alone - usual).square() - (9 + 2 * torch.tensor(len(alone)).log()) * sampling)
    if normals is not None:
        weights = 1 / (sampling + between)
        typical = (weights * sampling).sum(0) / weights.sum(0)
        informative = (weights.sum(0).square() / weights.square().sum(0)).clamp(min=1)
        departures = (
            pad(normals, (0, alone.shape[1] - normals.shape[1])) * (between + least / informative).sqrt()
        )
        usual = usual + departures - (weights * departures).sum(0) / weights.sum(0)
        prior = prior.maximum(OWN_DATA * typical)
    penalty = variance[:, None] / prior.clamp(min=1e-12)
    return torch.linalg.solve(gram + penalty.diag_embed(), products[..., 0] + penalty * usual), variance


def _usual(alone: Tensor, sampling: Tensor, static: Tensor) -> tuple[Tensor, Tensor]:
    """The meta-regression's mean μ [series, regressors] on the static features, and the variance τ² left."""
    between = between_series_variance(alone, sampling)
    weights = 1 / (sampling + between)
    usual = (weights * alone).sum(0) / weights.sum(0)
    if not static.shape[1]:
        return usual, between
    # A ridge regression on the static features, each of which may explain as much as series differ.
    weighted = (weights * between).T[:, None] * static.T  # [regressors, features, series]
    identity = torch.eye(static.shape[1], device=static.device)
    slopes = torch.linalg.solve(weighted @ static + identity, weighted @ (alone - usual).T[..., None])
    usual = usual + static @ slopes[..., 0].T
    return usual, between_series_variance(alone - usual, sampling)


def between_series_variance(estimates: Tensor, sampling: Tensor) -> Tensor:
    """[regressors], beyond the estimates' own variances (DerSimonian and Laird 1986)."""
    precision, total = 1 / sampling, (1 / sampling).sum(0)
    scatter = (precision * (estimates - (precision * estimates).sum(0) / total).square()).sum(0)
    sure = (precision > 1e-6 * precision.amax(0)).sum(0)
    between = (scatter - sure + 1) / (total - precision.square().sum(0) / total)
    return between.where(sure > 1, 0.0).clamp(min=0)
