"""The shape of a lever's effect, which all series share: how it bends, and how it spreads over later steps.

    u[t] = y[t] − β Σ_k w_k g(x[t − k])        u[t] = φ_i · past(u)[t] + Σ_k γ_k x[t − k] + noise[t]

The w are a distributed lag, whose effect ends, as a price's does. The γ act through the series' own
dynamics, as a force does (Box and Jenkins 1970, chapter 10). The BIC chooses between the two. g is a
smoothed linear spline where the data clearly shows a bend, and otherwise, or beside γ, a line.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from cfbench.data import masked
from cfbench.preprocessing.effects import LEAST_CYCLES, EffectRegressions, centred_and_filled, ridged
from cfbench.preprocessing.lags import LagFeatures

MOST_DELAY, REACHES, OWN_LAGS = 6, (1, 3, 6, 12), 7
STEPS_PER_LAG = 10  # of a typical series
KNOTS = torch.tensor([[-0.5, -1.5], [0.5, 1.5]], dtype=torch.float64)  # in a lever's deviations
SHARPNESS = 3.0
CLEAR_BEND = 25.0  # Wald's χ² on the knots' four degrees of freedom, about the level 0.001 for 40 clusters
LEAST_BEND, LEAST_VALUES = 0.1, 10  # the second in a typical series, for a lever to have a curve
DYNAMIC_MARGIN = 0.01  # of the noise variance: with enough γ, a distributed lag can be imitated
ROUNDS, DATE_BLOCKS = 4, 40


class ResponseShape(NamedTuple):
    weights: Tensor  # [features, lags] w, from lag 0; the largest is 1
    bends: Tensor  # [features, knots]: what the slope gains beyond each
    usual: Tensor  # [features] β, pooled over the series

    def __call__(self, now: Tensor) -> Tensor:
        """Features [series, time, features] as they are felt."""
        bent = now + (_hinges(now) * self.bends).sum(-1) if self.bends.any() else now
        return _spread(bent, self.weights)

    @property
    def delay(self) -> int:
        return self.weights.shape[1] - 1


def _hinges(values: Tensor) -> Tensor:
    """[..., knots]: each is near 0 inside its knot, and has a slope of 1 beyond it."""
    side, knots = KNOTS.sign().flatten(), KNOTS.flatten()
    return side * softplus(side * (values[..., None] - knots), SHARPNESS)


def _lagged(features: Tensor, first: int, last: int) -> Tensor:
    """[series, time, features, lags]. Before the first step a lever has its usual value."""
    return LagFeatures.of(range(first, last + 1)).read(features.mT, before=0.0).movedim(3, 1)


def _spread(features: Tensor, weights: Tensor) -> Tensor:
    return (_lagged(features, 0, weights.shape[1] - 1) * weights).sum(-1)


class PooledEstimate(NamedTuple):
    coefficients: Tensor
    covariance: Tensor  # clustered by blocks of dates
    bic: float


class ShapeRegressions(NamedTuple):
    """Of some series, with steps weighted by [1, time]. Only the features `later` act on later steps."""

    rows: EffectRegressions
    season: int
    later: Tensor  # [features] bool
    weights: Tensor | None = None

    def best_lags(self) -> tuple[int, int]:
        """The last lag of w and of γ. At most one of them is above 0."""
        options = [(delay, 0) for delay in range(MOST_DELAY + 1)] + [(0, reach) for reach in REACHES]
        options = [option for option in options if max(option) <= self._most_lags * self.later.any()]
        return (
            min(options, key=lambda option: self._fit(self.rows.now, *option).bic) if options[1:] else (0, 0)
        )

    def shape(self, delay: int, reach: int, bent: Tensor | None = None) -> ResponseShape:
        """With bends in the features `bent` [features], by default those where they are clear."""
        now, features = self.rows.now, len(self.later)
        weights, usual = self._lag_weights(now, delay, reach)
        bends = now.new_zeros(features, KNOTS.numel())
        levels = (now.sort(1).values.diff(dim=1) > 0).sum(1).median(0).values
        tried = (levels >= LEAST_VALUES) & ~(self.later & bool(reach)) if bent is None else bent
        if not tried.any():
            return ResponseShape(weights, bends, usual)
        hinges = _spread(
            _hinges(now[..., tried]).flatten(2), weights[tried].repeat_interleave(KNOTS.numel(), 0)
        )
        fit = self._fit(torch.cat([_spread(now, weights), hinges], 2), 0, reach)
        places = features + torch.arange(hinges.shape[2]).view(-1, KNOTS.numel())
        gains, covariances = fit.coefficients[places], fit.covariance[places[:, :, None], places[:, None]]
        # Beyond a knot an effect may level off, but neither turn round nor more than double.
        slopes = (gains / fit.coefficients[:features][tried, None]).nan_to_num(0.0).view(-1, *KNOTS.shape)
        slopes = slopes.cumsum(2).clamp(-1, 1)
        if bent is None:
            wald = (gains[:, None] @ torch.linalg.pinv(covariances) @ gains[..., None]).flatten()
            slopes *= ((wald > CLEAR_BEND) & (slopes.abs().amax((1, 2)) > LEAST_BEND))[:, None, None]
        bends[tried] = slopes.diff(dim=2, prepend=0 * slopes[..., :1]).flatten(1)
        if bends.any():
            weights, usual = self._lag_weights(now + (_hinges(now) * bends).sum(-1), delay, reach)
        return ResponseShape(weights, bends, usual)

    def _lag_weights(self, felt: Tensor, delay: int, reach: int) -> tuple[Tensor, Tensor]:
        """w [features, 1 + delay] and β [features]."""
        found, features = self._fit(felt, delay, reach).coefficients, len(self.later)
        effects = found.new_zeros(features, 1 + delay)
        effects[:, 0] = found[:features]
        effects[self.later, 1:] = found[features:][: int(self.later.sum()) * delay].view(
            int(self.later.sum()), delay
        )
        usual = effects.gather(1, effects.abs().argmax(1, keepdim=True))
        return (effects / usual).where(usual != 0, torch.eye(1 + delay)[0]), usual[:, 0]

    @property
    def _most_lags(self) -> int:
        steps = self.rows.observed.sum(1)
        return max(int(steps.where(steps > 0, steps.max()).median()) // STEPS_PER_LAG, 1)

    def _fit(self, felt: Tensor, delay: int, reach: int) -> PooledEstimate:
        """By Gauss–Newton steps, with each series' own φ projected out.

        The coefficients are those of `felt` [series, time, columns], of its later lags, and then γ.
        """
        rows, season, most = self.rows, self.season, self._most_lags
        taken_off = [felt, _lagged(felt[..., : len(self.later)][..., self.later], 1, delay).flatten(2)]
        driving = [
            _lagged(rows.now[..., self.later], 1, reach).flatten(2),
            _lagged(rows.lagged_covariates, 1, max(reach, 1)).flatten(2),
        ]
        counted = rows.observed.double() * (1 if self.weights is None else self.weights)
        columns = torch.cat([*taken_off, *driving, rows.values[..., None]], 2).mT
        columns, latest = centred_and_filled(columns, rows.observed, counted, season)
        has_season = LEAST_CYCLES < LEAST_CYCLES * season <= STEPS_PER_LAG * most
        own = LagFeatures.of(sorted({*range(1, min(OWN_LAGS, most) + 1), *[season, season + 1] * has_season}))
        counted = counted * (own.read(latest[:, 0], before=-1) >= 0).all(1)
        counted = counted * (counted.sum(1, keepdim=True) > 2 * len(own.lags))
        inputs, target, count = columns[:, :-1], columns[:, -1], sum(part.shape[2] for part in taken_off)
        coefficients = inputs.new_zeros(inputs.shape[1])
        for _ in range(ROUNDS):
            rest = target - coefficients[:count] @ inputs[:, :count]
            past, driven = own.read(rest, before=0.0), rest - coefficients[count:] @ inputs[:, count:]
            weighted = past * counted[:, None]
            projection = torch.linalg.inv(ridged(weighted @ past.mT)) @ weighted
            phi, slopes = projection @ driven[..., None], inputs.clone()
            residuals = driven - (phi.mT @ past)[:, 0]
            for lag, weight in zip(own.lags.tolist(), phi.unbind(1), strict=True):
                slopes[:, :count, lag:] -= weight[..., None] * inputs[:, :count, :-lag]
            slopes -= (slopes @ projection.mT) @ past
            variance = masked.mean(residuals.square(), counted).clamp(min=1e-12)
            scaled = slopes * (counted / variance[:, None])[:, None]
            inverse = torch.linalg.inv(ridged((scaled @ slopes.mT).sum(0)))
            scores = (scaled * residuals[:, None]).sum(0)  # [columns, time]
            coefficients = coefficients + inverse @ scores.sum(1)
        blocks = inverse @ torch.stack([block.sum(1) for block in scores.tensor_split(DATE_BLOCKS, 1)], 1)
        bic = float(counted.sum(1) @ variance.log()) + len(coefficients) * math.log1p(float(counted.sum()))
        bic += DYNAMIC_MARGIN * bool(reach) * float(counted.sum())
        return PooledEstimate(coefficients, blocks @ blocks.T, bic)
