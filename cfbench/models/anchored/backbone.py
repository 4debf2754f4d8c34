"""The linear backbone: a ridge regression for each series, whose centre and penalty are learnt from them all.

Coefficients are taken to be normal across series (empirical Bayes). Where series are alike they get one
fit, as sure as all their data makes it; where they differ, each keeps what its own data shows.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.models.anchored.forms import BackboneSpec, RegressionRows
from cfbench.theory.linear_system import System

ROUNDS = 8
EDGE_MARGIN, CLEAR_SCORE = 1.15, 3.0
LEAST_VARIETY = 1e-10
FIRST_VARIETY, FIRST_NOISE, LEAST_NOISE = 0.05, 0.01, 1e-8  # variances, on the scale of the series
BORROWED_ROWS = 3  # how much the typical noise counts in a series' own
DAMPINGS = (0.995, 0.99, 0.97, 0.9, 0.5)


class Moments(NamedTuple):
    gram: Tensor  # [series, columns, columns]
    products: Tensor  # [series, columns, 1]
    squares: Tensor  # [series]
    rows: Tensor  # [series] their total weight

    @classmethod
    def of(cls, rows: RegressionRows, weights: Tensor | None = None) -> Moments:
        weights = rows.usable.double() if weights is None else weights * rows.usable
        weighted = rows.inputs * weights[:, None]
        squares = (rows.target.square() * weights).sum(1)
        return cls(weighted @ rows.inputs.mT, weighted @ rows.target[..., None], squares, weights.sum(1))


class Prior(NamedTuple):
    centre: Tensor  # [columns, 1] the usual coefficients
    precision: Tensor  # [columns, columns] of a series' departure from them
    relevance: Tensor  # [columns] the variance of each usual coefficient; near 0, the column is switched off
    typical_noise: Tensor
    differing: float = 0.0  # the share of directions in which the series' coefficients clearly differ

    def covariances(self, moments: Moments, noise: Tensor) -> Tensor:
        """Of each series' coefficients, given the centre."""
        return torch.linalg.inv(moments.gram / noise[:, None, None] + self.precision)

    def coefficients(self, moments: Moments, noise: Tensor, covariances: Tensor | None = None) -> Tensor:
        """[series, columns, 1]"""
        covariances = self.covariances(moments, noise) if covariances is None else covariances
        return (
            self.centre + covariances @ (moments.products - moments.gram @ self.centre) / noise[:, None, None]
        )

    def recentred(self, moments: Moments, noise: Tensor, covariances: Tensor) -> tuple[Prior, Tensor]:
        """With the centre that these data suggest, and that centre's variances."""
        scaled = covariances / noise[:, None, None]
        information = self.precision @ (scaled @ moments.gram).sum(0) + self.relevance.reciprocal().diag()
        doubt = torch.linalg.inv(information)
        centre = doubt @ self.precision @ (scaled @ moments.products).sum(0)
        return self._replace(centre=centre), doubt.diagonal().abs()

    def matter(self, moments: Moments, noise: Tensor) -> Tensor:
        """[columns]: whether series' coefficients lie clear of 0."""
        doubt = self.recentred(moments, noise, self.covariances(moments, noise))[1]
        variety = torch.linalg.inv(self.precision).diagonal() - LEAST_VARIETY
        return self.centre[:, 0].square() + variety > CLEAR_SCORE**2 * doubt + LEAST_VARIETY

    def noise(self, moments: Moments, rounds: int = 3) -> Tensor:
        """Each series' noise variance."""
        noise = self.typical_noise.expand(len(moments.rows))
        for _ in range(rounds):
            covariances = self.covariances(moments, noise)
            own = _unexplained(moments, self.coefficients(moments, noise, covariances), covariances)
            noise = _steadied(own, moments.rows, self.typical_noise)
        return noise


def learn(moments: Moments) -> tuple[Prior, Tensor]:
    """The prior by expectation-maximisation, and each series' noise variance under it."""
    series, columns, _ = moments.products.shape
    identity, noise = torch.eye(columns).double(), torch.full_like(moments.rows, FIRST_NOISE)
    prior = Prior(0 * identity[:, :1], identity / FIRST_VARIETY, identity.diagonal(), noise[0])
    informed = moments.rows > 0
    if not informed.any():
        return prior._replace(typical_noise=noise[0] / FIRST_NOISE), noise / FIRST_NOISE
    # Few series cannot show how their coefficients vary together, so the inputs' covariance stands in.
    shape = (moments.gram[informed] / moments.rows[informed, None, None]).mean(0) + 1e-6 * identity
    borrowed = columns / (columns + 4 * series)
    for _ in range(ROUNDS):
        covariances = prior.covariances(moments, noise)
        prior, doubt = prior.recentred(moments, noise, covariances)
        coefficients = prior.coefficients(moments, noise, covariances)
        departures = (coefficients - prior.centre)[..., 0]
        variety = departures.T @ departures / series + covariances.mean(0)
        variety = variety.lerp((variety * shape).sum() / columns * torch.linalg.inv(shape), borrowed)
        own = _unexplained(moments, coefficients, covariances)
        typical = own[informed].median()
        precision = torch.linalg.inv(variety + LEAST_VARIETY * identity)
        prior = Prior(prior.centre, precision, prior.centre[:, 0].square() + doubt + 1e-10, typical)
        noise = _steadied(own, moments.rows, typical)
    # The iteration nears a variance of 0 only slowly, and what is left of it would be noise in every series.
    kept = _clear_differences(moments, prior.centre, noise)
    precision = torch.linalg.inv(kept @ variety @ kept.T + LEAST_VARIETY * identity)
    prior = prior._replace(precision=precision, differing=float(kept.trace()) / columns)
    return prior.recentred(moments, noise, prior.covariances(moments, noise))[0], noise


def _clear_differences(moments: Moments, centre: Tensor, noise: Tensor) -> Tensor:
    """The projection onto the directions in which series pull away from the centre more than chance would.

    Chance stops at the edge of Marchenko and Pastur's law.
    """
    series, columns, _ = moments.products.shape
    pulls = (moments.products - moments.gram @ centre)[..., 0] / noise.sqrt()[:, None]
    root = torch.linalg.cholesky(moments.gram.sum(0) + 1e-6 * series * torch.eye(columns))
    whitened = torch.linalg.solve_triangular(root, pulls.T, upper=False)
    strengths, directions = torch.linalg.eigh(whitened @ whitened.T)
    clear = directions[:, strengths > EDGE_MARGIN * (1 + (columns / series) ** 0.5) ** 2]
    return torch.linalg.solve_triangular(root.T, clear, upper=True) @ (root @ clear).T


def _unexplained(moments: Moments, coefficients: Tensor, covariances: Tensor) -> Tensor:
    explained = (coefficients * (2 * moments.products - moments.gram @ coefficients)).sum((1, 2))
    squares = moments.squares - explained + (covariances * moments.gram).sum((1, 2))
    return (squares / moments.rows.clamp(min=1)).clamp(min=LEAST_NOISE)


def _steadied(own: Tensor, count: Tensor, typical: Tensor) -> Tensor:
    return own.log().lerp(typical.log(), BORROWED_ROWS / (BORROWED_ROWS + count)).exp()


def hedged(coefficients: Tensor, form: BackboneSpec, season: int) -> Tensor:
    """[series, columns]"""
    weights, rest = coefficients.tensor_split([len(form.lags)], 1)
    system = system_of(weights, form)._replace(levers=rest[:, None]).hedged(form.hedge, season)
    return torch.cat([system.weights.flatten(1), system.levers[:, 0]], 1)


def system_of(weights: Tensor, form: BackboneSpec) -> System:
    """From the lags' coefficients [series, lags]."""
    return System.alone(torch.tensor(form.lags), weights)


def tamed(coefficients: Tensor, form: BackboneSpec, horizon: int) -> Tensor:
    """[series, columns]. A slightly unstable fit is normal; one that explodes by the horizon is damped."""
    lags = torch.tensor(form.lags)
    weights, rest = coefficients.tensor_split([len(lags)], 1)
    for damping in DAMPINGS:
        explodes = system_of(weights, form).explodes(horizon)
        if not explodes.any():
            break
        weights = weights.where(~explodes[:, None], weights * damping**lags)
    return torch.cat([weights, rest], 1)
