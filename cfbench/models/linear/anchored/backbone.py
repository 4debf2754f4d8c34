"""The linear backbone: a regression for each series, with a prior learnt from all (empirical Bayes).

    y_i = X_i β_i + N(0, σ_i² I),    β_i ~ N(μ, Ω),    μ_k ~ N(0, relevance_k)

Where Ω is near 0 the series share one fit; elsewhere each keeps what its own data shows.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.inference.linear_system import System
from cfbench.models.linear.anchored.regressors import BackboneSpec, RegressionRows

ROUNDS = 8
EDGE_MARGIN, CLEAR_SCORE = 1.15, 3.0
LEAST_BETWEEN_VARIANCE = 1e-10
FIRST_BETWEEN_VARIANCE, FIRST_NOISE, LEAST_NOISE = 0.05, 0.01, 1e-8  # variances, on the scale of the series
BORROWED_ROWS = 3  # how much the typical noise counts in a series' own


class SufficientStatistics(NamedTuple):
    gram: Tensor  # [series, columns, columns]
    products: Tensor  # [series, columns, 1]
    squares: Tensor  # [series]
    rows: Tensor  # [series] their total weight

    @classmethod
    def of(cls, rows: RegressionRows, weights: Tensor | None = None) -> SufficientStatistics:
        weights = rows.usable.double() if weights is None else weights * rows.usable
        weighted = rows.inputs * weights[:, None]
        squares = (rows.target.square() * weights).sum(1)
        return cls(weighted @ rows.inputs.mT, weighted @ rows.target[..., None], squares, weights.sum(1))


class Prior(NamedTuple):
    loc: Tensor  # [columns, 1] the usual coefficients
    precision: Tensor  # [columns, columns] of a series' departure from them
    relevance: Tensor  # [columns] the variance of each usual coefficient; near 0, the column is switched off
    typical_noise: Tensor
    differing: float = 0.0  # the share of directions in which the series' coefficients clearly differ

    def covariances(self, moments: SufficientStatistics, noise: Tensor) -> Tensor:
        """V_i = (X_iᵀX_i / σ_i² + Ω⁻¹)⁻¹: the posterior covariance of β_i, given μ."""
        return torch.linalg.inv(moments.gram / noise[:, None, None] + self.precision)

    def coefficients(
        self, moments: SufficientStatistics, noise: Tensor, covariances: Tensor | None = None
    ) -> Tensor:
        """The posterior mean μ + V_i X_iᵀ(y_i − X_i μ) / σ_i² [series, columns, 1]."""
        covariances = self.covariances(moments, noise) if covariances is None else covariances
        return self.loc + covariances @ (moments.products - moments.gram @ self.loc) / noise[:, None, None]

    def recentred(
        self, moments: SufficientStatistics, noise: Tensor, covariances: Tensor
    ) -> tuple[Prior, Tensor]:
        """With the posterior mean of μ given these data, and its posterior variances [columns]."""
        scaled = covariances / noise[:, None, None]
        information = self.precision @ (scaled @ moments.gram).sum(0) + self.relevance.reciprocal().diag()
        posterior_variance = torch.linalg.inv(information)
        loc = posterior_variance @ self.precision @ (scaled @ moments.products).sum(0)
        return self._replace(loc=loc), posterior_variance.diagonal().abs()

    def relevant(self, moments: SufficientStatistics, noise: Tensor) -> Tensor:
        """[columns]: whether μ_k² + Ω_kk exceeds CLEAR_SCORE² times the posterior variance of μ_k."""
        posterior_variance = self.recentred(moments, noise, self.covariances(moments, noise))[1]
        between_variance = torch.linalg.inv(self.precision).diagonal() - LEAST_BETWEEN_VARIANCE
        return (
            self.loc[:, 0].square() + between_variance
            > CLEAR_SCORE**2 * posterior_variance + LEAST_BETWEEN_VARIANCE
        )

    def noise(self, moments: SufficientStatistics, rounds: int = 3) -> Tensor:
        """Each series' noise variance."""
        noise = self.typical_noise.expand(len(moments.rows))
        for _ in range(rounds):
            covariances = self.covariances(moments, noise)
            own = _unexplained(moments, self.coefficients(moments, noise, covariances), covariances)
            noise = _steadied(own, moments.rows, self.typical_noise)
        return noise


def learn(moments: SufficientStatistics) -> tuple[Prior, Tensor]:
    """The prior by expectation-maximisation, and each series' noise variance under it."""
    series, columns, _ = moments.products.shape
    identity, noise = torch.eye(columns).to(moments.gram), torch.full_like(moments.rows, FIRST_NOISE)
    prior = Prior(0 * identity[:, :1], identity / FIRST_BETWEEN_VARIANCE, identity.diagonal(), noise[0])
    informed = moments.rows > 0
    if not informed.any():
        return prior._replace(typical_noise=noise[0] / FIRST_NOISE), noise / FIRST_NOISE
    # Few series cannot show how their coefficients vary together, so the inputs' covariance stands in.
    shape = (moments.gram[informed] / moments.rows[informed, None, None]).mean(0) + 1e-6 * identity
    borrowed = columns / (columns + 4 * series)
    for _ in range(ROUNDS):
        covariances = prior.covariances(moments, noise)
        prior, posterior_variance = prior.recentred(moments, noise, covariances)
        coefficients = prior.coefficients(moments, noise, covariances)
        departures = (coefficients - prior.loc)[..., 0]
        between_variance = departures.T @ departures / series + covariances.mean(0)
        between_variance = between_variance.lerp(
            (between_variance * shape).sum() / columns * torch.linalg.inv(shape), borrowed
        )
        own = _unexplained(moments, coefficients, covariances)
        typical = own[informed].median()
        precision = torch.linalg.inv(between_variance + LEAST_BETWEEN_VARIANCE * identity)
        prior = Prior(prior.loc, precision, prior.loc[:, 0].square() + posterior_variance + 1e-10, typical)
        noise = _steadied(own, moments.rows, typical)
    # The iteration nears a variance of 0 only slowly, and what is left of it would be noise in every series.
    kept = _clear_differences(moments, prior.loc, noise)
    precision = torch.linalg.inv(kept @ between_variance @ kept.T + LEAST_BETWEEN_VARIANCE * identity)
    prior = prior._replace(precision=precision, differing=float(kept.trace()) / columns)
    return prior.recentred(moments, noise, prior.covariances(moments, noise))[0], noise


def _clear_differences(moments: SufficientStatistics, loc: Tensor, noise: Tensor) -> Tensor:
    """The projection onto the directions in which the series' coefficients differ beyond chance.

    Those are the eigenvectors of the whitened scores' covariance whose eigenvalues exceed the edge
    (1 + √(columns / series))² of Marchenko and Pastur (1967).
    """
    series, columns, _ = moments.products.shape
    scores = (moments.products - moments.gram @ loc)[..., 0] / noise.sqrt()[:, None]
    root = torch.linalg.cholesky(moments.gram.sum(0) + 1e-6 * series * torch.eye(columns, device=loc.device))
    whitened = torch.linalg.solve_triangular(root, scores.T, upper=False)
    strengths, directions = torch.linalg.eigh(whitened @ whitened.T)
    clear = directions[:, strengths > EDGE_MARGIN * (1 + (columns / series) ** 0.5) ** 2]
    return torch.linalg.solve_triangular(root.T, clear, upper=True) @ (root @ clear).T


def _unexplained(moments: SufficientStatistics, coefficients: Tensor, covariances: Tensor) -> Tensor:
    """E‖y − Xβ‖² / rows [series] under the posterior of β: the M-step for σ²."""
    explained = (coefficients * (2 * moments.products - moments.gram @ coefficients)).sum((1, 2))
    squares = moments.squares - explained + (covariances * moments.gram).sum((1, 2))
    return (squares / moments.rows.clamp(min=1)).clamp(min=LEAST_NOISE)


def _steadied(own: Tensor, count: Tensor, typical: Tensor) -> Tensor:
    """Each noise variance shrunk towards the typical one, in logarithms, by BORROWED_ROWS rows."""
    return own.log().lerp(typical.log(), BORROWED_ROWS / (BORROWED_ROWS + count)).exp()


def system_of(weights: Tensor, spec: BackboneSpec) -> System:
    """From the lags' coefficients [series, lags]."""
    return System.alone(torch.tensor(spec.lags, device=weights.device), weights)


def damped(coefficients: Tensor, spec: BackboneSpec, horizon: int) -> Tensor:
    """[series, columns], with no series left explosive."""
    weights, rest = coefficients.tensor_split([len(spec.lags)], 1)
    return torch.cat([system_of(weights, spec).damped(horizon).weights[:, 0, :, 0], rest], 1)
