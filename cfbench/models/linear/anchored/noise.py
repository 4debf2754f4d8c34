"""A step's noise is a Student-t of scale profile[t mod season] × recent error size × novelty."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.inference.placement import sums_by
from cfbench.models.linear.anchored.regressors import RegressionRows
from cfbench.models.linear.anchored.settings import AnchoredSettings

RECENT_ROWS = 400
HALF_LIVES = (6.0, 25.0, 100.0, 400.0)
DF_GRID = (3.0, 4.0, 6.0, 10.0, 20.0, 100.0)
USUAL_ROWS, FLAT_ROWS = 2.0, 8.0  # how much the long run counts, and a season without a profile
ORIGINS = 12
SLOPE_ERROR = 0.03  # the deviation added for each deviation that a history lies outside the training data


class NoiseParameters(NamedTuple):
    """What all series share."""

    half_life: float | None  # of the exponential weights on recent errors; None ignores those
    df: float
    seasonal: bool = True
    novelty: bool = True

    @classmethod
    def choose(
        cls, errors: Tensor, rows: RegressionRows, season: int, horizon: int, settings: AnchoredSettings
    ) -> NoiseParameters:
        """By the likelihood of the one-step errors [series, steps] over the horizon after some origins."""
        profile = profile_of(errors, rows, season if settings.seasonal_noise else 1)
        sizes = (errors / at(profile, rows.ticks)).abs()
        steps = torch.arange(sizes.shape[1])
        ages = torch.linspace(len(steps) // 2, len(steps) - 1, ORIGINS).long()[:, None] - 1 - steps
        ages = ages.to(sizes.device)
        ahead = ((ages < 0) & (ages >= -horizon)).double().T  # [steps, origins]
        half_lives = HALF_LIVES if settings.recent_noise else (None,)
        expected = torch.stack([_recent(sizes, rows.usable, ages, life) for life in half_lives])
        losses = (sizes @ ahead / expected + rows.usable.double() @ ahead * expected.log()).sum((1, 2))
        best = int(losses.argmin())

        scores = (sizes[..., None] / expected[best][:, None])[rows.usable[..., None] & ahead.bool()]
        df = scores.new_tensor(DF_GRID)
        student = torch.distributions.StudentT(df, 0.0, 1 / mean_size(df))
        fits = student.log_prob(scores[:: 1 + len(scores) // 20_000, None]).sum(0)
        return cls(half_lives[best], DF_GRID[int(fits.argmax())], settings.seasonal_noise, settings.novelty)

    def recent_size(self, errors: Tensor, rows: RegressionRows, profile: Tensor) -> Tensor:
        """[series]: the size of the latest errors, where the profile's is 1."""
        ages = torch.arange(errors.shape[1], device=errors.device).flip(0)[None]
        return _recent((errors / at(profile, rows.ticks)).abs(), rows.usable, ages, self.half_life)[:, 0]

    def robust_weights(self, errors: Tensor, usable: Tensor) -> Tensor:
        """[series, steps] of mean 1, ∝ 1 / (df + z²): a step of EM for a Student-t (Lange et al. 1989)."""
        scale = masked.mean(errors.abs(), usable)[:, None] / mean_size(torch.tensor(self.df)) + 1e-12
        weights = 1 / (self.df + (errors / scale).square())
        return weights / masked.mean(weights, usable)[:, None].clamp(min=1e-12)


def profile_of(errors: Tensor, rows: RegressionRows, season: int, noise: Tensor | None = None) -> Tensor:
    """The mean absolute error [series, season] at each point of the season.

    Given the series' `noise` variances, it is scaled to them: errors on fitted rows are too small.
    """
    sizes, points = errors.abs(), rows.ticks % season
    sums, counts = (sums_by(part, points, season) for part in (sizes, rows.usable.double()))
    usual = masked.mean(sizes, rows.usable)[:, None] + 1e-12
    profile = (sums + FLAT_ROWS * usual) / (counts + FLAT_ROWS)
    if noise is None:
        return profile
    fitted = masked.mean(errors.square(), rows.usable)[:, None]
    scaled = profile * (noise[:, None] / fitted).sqrt()
    return scaled.where(fitted > 0, (2 / math.pi * noise[:, None]).sqrt())


def at(profile: Tensor, ticks: Tensor) -> Tensor:
    return profile.gather(1, ticks % profile.shape[1])


def mean_size(df: Tensor) -> Tensor:
    """The mean absolute value of a standard Student-t."""
    return (df / math.pi).sqrt() * (((df - 1) / 2).lgamma() - (df / 2).lgamma()).exp()


def _recent(sizes: Tensor, usable: Tensor, ages: Tensor, half_life: float | None) -> Tensor:
    """The exponentially weighted mean size [series, origins], from the steps' ages [origins, steps]."""
    if half_life is None:
        return sizes.new_ones(len(sizes), len(ages))
    weights = (0.5 ** (ages.clamp(min=0).double() / half_life) * (ages >= 0)).T
    return (sizes @ weights + USUAL_ROWS) / (usable.double() @ weights + USUAL_ROWS)


class Novelty(NamedTuple):
    """How far a series' latest lags lie from those of its training rows: Mahalanobis's distance."""

    loc: Tensor  # [series, lags]
    whitener: Tensor  # [series, lags, lags]

    @classmethod
    def of(cls, rows: RegressionRows, lags: int, noise: Tensor) -> Novelty:
        inputs, usable = rows.inputs[:, :lags], rows.usable[:, None]
        loc = masked.mean(inputs, usable)
        centred, count = (inputs - loc[..., None]) * usable, usable.sum(-1, keepdim=True)
        # One imagined row keeps a short series' covariance from being singular.
        identity = torch.eye(lags, device=inputs.device)
        imagined = identity * noise[:, None, None].where(count > 2 * lags, 1 + count)
        covariance = (centred @ centred.mT + imagined) / (count + 1)
        return cls(loc, torch.linalg.inv(torch.linalg.cholesky(covariance)))

    def widening(self, lagged: Tensor) -> Tensor:
        """√(1 + SLOPE_ERROR² × excess d²) [series], for the lags [series, lags]. It is 1 for usual ones."""
        lags = self.loc.shape[1]
        squares = (self.whitener @ (lagged[:, :lags] - self.loc)[..., None]).square().sum((1, 2))
        return (1 + SLOPE_ERROR**2 * (squares - lags - 3 * math.sqrt(2 * lags)).clamp(min=0)).sqrt()
