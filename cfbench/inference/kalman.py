"""The Kalman filter and smoother for a batch of regressions whose coefficients drift.

    y_t = Σ_k x_kt μ_k + Σ_k z_kt u_kt + e_t,    u_k a `Drift`,    e_t ~ N(0, noise_t),    μ ~ N(0, I)

The state holds only u. The filter whitens y and the columns x with the same gains, which leaves a small
least-squares problem for μ (de Jong's augmented filter). The batch is the last dimension, so that a time
step is a few elementwise operations on contiguous memory, however many regressions there are.

Shapes: `terms` drifting coefficients of some `order` make a state of order × terms, newest lag first.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.inference.drift import Drift

_BLOCK = 2**18  # numbers worked on at a time outside the loops, so that they stay in the cache


class Filtered(NamedTuple):
    loadings: Tensor  # [time, terms, batch] z
    transition: Tensor  # [order, terms, batch]
    errors: Tensor  # [time, columns, batch] of the one-step predictions
    precision: Tensor  # [time, batch] of those errors; 0 where y is missing
    gains: Tensor  # [time, state, batch]
    covariance: Tensor  # [time, state, state, batch] of u_t given the rows up to t
    means: Tensor  # [time, state, columns, batch] of the same, were that column y

    def combined(self, weights: Tensor) -> Filtered:
        """As if the only column had been the sum of all under `weights` [columns, batch]."""
        errors = _contract(self.errors, weights[None])[:, None]
        means = _contract(self.means.transpose(1, 2), weights[None, :, None])[:, :, None]
        return self._replace(errors=errors, means=means)


class Regression(NamedTuple):
    """The posterior of μ, in float64."""

    log_likelihood: Tensor  # [batch], with μ and u integrated out
    mean: Tensor  # [regressors, batch]
    covariance: Tensor  # [regressors, regressors, batch]

    def residual_weights(self) -> Tensor:
        """The weights [columns, batch] that give y − x·μ."""
        return torch.cat([torch.ones_like(self.mean[:1]), -self.mean])


class Smoothed(NamedTuple):
    """Each row's prediction from all other rows, and the backward recursion's running sums."""

    smoothing_error: Tensor  # [time, columns, batch] Σ⁻¹y: that prediction's error times its precision
    precision: Tensor  # [time, batch] the diagonal of Σ⁻¹
    score: Tensor  # [time + 1, state, columns, batch] r_t: of the rows from t on, about the state at t
    information: Tensor  # [time + 1, state, state, batch] N_t: the variance of that score


@torch.inference_mode()
def kalman_filter(columns: Tensor, loadings: Tensor, noise: Tensor, drift: Drift) -> Filtered:
    """`columns` [time, 1 + regressors, batch] holds y, then x. `noise` [time, batch] is inf in gaps."""
    (steps, terms, batch), transition = loadings.shape, drift.coefficients()
    size = drift.order * terms
    width = size + columns.shape[1]
    # The covariance and the means lie side by side, since one rank-one update serves both.
    state, shocks = columns.new_zeros(2, size, width, batch)
    by_lag = state[:, :size].unflatten(0, (-1, terms)).unflatten(2, (-1, terms))
    by_lag.diagonal(dim1=1, dim2=3).copy_(drift.covariance().transpose(2, 3))
    shocks[:terms, :terms].diagonal().copy_(drift.innovation().T)
    decay = _decay(transition, width)

    stored, gains = columns.new_empty(steps, size, width, batch), columns.new_empty(steps, size, 1, batch)
    predicted, variances = columns.new_empty(steps, width, batch), noise.clone()
    products, newest = torch.empty_like(state[:terms]), state[:terms]
    # Views are made once, outside the loop: a step is so small that slicing would slow it down.
    inputs = zip(loadings, loadings[:, :, None], columns, variances, strict=True)
    projections = zip(
        predicted, predicted[:, :terms], predicted[:, :size, None], predicted[:, size:], strict=True
    )
    for (z, z_column, y, f), (projection, pz_newest, pz, minus_v), k, updated in zip(
        inputs, projections, gains, stored, strict=True
    ):
        # Update: v = y − zᵀa,  F = zᵀPz + noise,  K = Pz / F,  (P | a) ← (P | a) − K (zᵀP | −v)
        torch.sum(torch.mul(newest, z_column, out=products), 0, out=projection)
        minus_v.sub_(y)
        f.add_((pz_newest * z).sum(0))
        torch.addcmul(state, torch.div(pz, f, out=k), projection, value=-1, out=updated)
        _predict(updated, transition, decay, shocks, out=state)
    covariance, means = stored[:, :, :size], stored[:, :, size:]
    return Filtered(
        loadings, transition, -predicted[:, size:], 1 / variances, gains[:, :, 0], covariance, means
    )


def _predict(updated: Tensor, transition: Tensor, decay: Tensor | None, shocks: Tensor, out: Tensor) -> None:
    """(P | a) ← (T P Tᵀ + Q | T a), each [state, state + columns, batch]."""
    if decay is not None:
        torch.addcmul(shocks, updated, decay, out=out)
        return
    moved, size = _advance(transition, updated), len(updated)
    moved[:, :size] = _advance(transition, moved[:, :size].transpose(0, 1))
    torch.add(shocks, moved, out=out)


def _predict_backwards(following: Tensor, transition: Tensor, decay: Tensor | None, out: Tensor) -> None:
    """(N | r) ← (Tᵀ N T | Tᵀ r), each [state, state + columns, batch]."""
    if decay is not None:
        torch.mul(following, decay, out=out)
        return
    size = len(following)
    out.copy_(_retreat(transition, following))
    out[:, :size] = _retreat(transition, out[:, :size].transpose(0, 1))


def regress(filtered: Filtered) -> Regression:
    """μ | y ~ N(S⁻¹ Xᵀy, S⁻¹) with S = XᵀX + I, on the whitened errors (de Jong 1991)."""
    whitened = (filtered.errors * filtered.precision.sqrt()[:, None]).permute(2, 1, 0)
    whitened = whitened.to(torch.float64, memory_format=torch.contiguous_format)
    gram = whitened @ whitened.mT
    root = torch.linalg.cholesky_ex(gram[:, 1:, 1:] + torch.eye(gram.shape[1] - 1, device=gram.device)).L
    covariance = torch.cholesky_inverse(root)
    mean = torch.cholesky_solve(gram[:, 1:, :1], root)[..., 0]
    misfit = gram[:, 0, 0] - (mean * gram[:, 0, 1:]).sum(1)
    seen = filtered.precision > 0
    log_precision = (filtered.precision / (2 * math.pi)).where(seen, 1.0).log().sum(0, dtype=torch.float64)
    log_likelihood = (log_precision - misfit) / 2 - root.diagonal(dim1=1, dim2=2).log().sum(1)
    return Regression(log_likelihood, mean.T, covariance.permute(1, 2, 0))


@torch.inference_mode()
def smooth(filtered: Filtered) -> Smoothed:
    """The disturbance smoother (Durbin and Koopman 2012, section 4.5), which inverts no matrix."""
    loadings, transition, gains = filtered.loadings, filtered.transition, filtered.gains
    (steps, terms, batch), size = loadings.shape, gains.shape[1]
    width = size + filtered.errors.shape[1]
    decay = _decay(transition, width)
    stored = gains.new_empty(steps + 1, size, width, batch)
    stored[-1] = 0
    smoothing_error, precision = filtered.errors * filtered.precision[:, None], filtered.precision.clone()
    products, projection = (
        torch.empty_like(stored[0]),
        torch.empty_like(stored[0, 0]),
    )  # the second is Kᵀ(N | r)
    nk_newest, nk, kr, nk_column = (
        projection[:terms],
        projection[:size],
        projection[size:],
        projection[:size, None],
    )
    following = stored[-1]
    inputs = zip(loadings, loadings[:, :, None], gains, gains[:, :, None], strict=True)
    outputs = zip(
        smoothing_error, precision, stored[:-1], stored[:-1, :terms], stored[:-1, :, :terms], strict=True
    )
    for (z, z_column, k, k_column), (u, d, sums, newest_rows, newest_columns) in reversed(
        list(zip(inputs, outputs, strict=True))
    ):
        _predict_backwards(following, transition, decay, out=sums)
        # u = v / F − Kᵀr,  D = 1 / F + KᵀNK,  r ← r + z u,  N ← N − z KᵀN − NK zᵀ + z D zᵀ
        torch.sum(torch.mul(sums, k_column, out=products), 0, out=projection)
        d.add_((nk * k).sum(0))
        nk_newest.addcmul_(z, d, value=-0.5)  # half of z D zᵀ goes with each of the two updates of N
        kr.sub_(u)
        torch.neg(kr, out=u)
        newest_rows.addcmul_(z_column, projection, value=-1)
        newest_columns.addcmul_(nk_column, z, value=-1)
        following = sums
    return Smoothed(smoothing_error, precision, stored[:, :, size:], stored[:, :, :size])


def smoothed_means(filtered: Filtered, smoothed: Smoothed) -> Tensor:
    """[time, state, columns, batch]: the mean of u_t given all rows, were that column y."""
    means = filtered.means.clone()
    for times, ahead in _blocks(filtered):
        means[times] += _contract(ahead[:, :, :, None], smoothed.score[1:][times, :, None])
    return means


def coefficient_paths(filtered: Filtered, times: Sequence[int] = ()) -> tuple[Tensor, Tensor, Tensor]:
    """The posterior of the coefficients μ + u_t, where z is the first `terms` columns of x.

    Returns their means and variances [time, regressors, batch], and at the `times` asked for their
    covariances [times, regressors, regressors, batch].
    """
    smoothed, regression, terms = smooth(filtered), regress(filtered), filtered.loadings.shape[1]
    by_column, information = smoothed_means(filtered, smoothed)[:, :terms], smoothed.information[1:]
    fixed, covariance = regression.mean.to(by_column), regression.covariance.to(by_column)
    mean = fixed.repeat(len(by_column), 1, 1)
    mean[:, :terms] += by_column[:, :, 0] - (by_column[:, :, 1:] * fixed).sum(2)

    slopes = torch.eye(terms, len(fixed))[:, :, None] - by_column[:, :, 1:]  # of the paths in μ
    variance = covariance.diagonal().T.repeat(len(by_column), 1, 1)
    variance[:, :terms] = (torch.einsum("tkib,ijb->tkjb", slopes, covariance) * slopes).sum(2)
    variance[:, :terms] += filtered.covariance.diagonal(dim1=1, dim2=2).mT[:, :terms]
    for span, ahead in _blocks(filtered):
        weighed = _contract(information[span, :, :, None], ahead[:, :, None, :terms])
        variance[span, :terms] -= _contract(weighed, ahead[:, :, :terms])

    at = list(times)
    all_slopes = torch.eye(len(fixed))[:, :, None].to(fixed).repeat(len(at), 1, 1, fixed.shape[1])
    all_slopes[:, :terms] = slopes[at]
    joint = torch.einsum("tkib,ijb,tljb->tklb", all_slopes, covariance, all_slopes)
    ahead = _advance(filtered.transition, filtered.covariance[at])[:, :, :terms]
    joint[:, :terms, :terms] += filtered.covariance[at, :terms, :terms]
    joint[:, :terms, :terms] -= torch.einsum("tikb,tijb,tjlb->tklb", ahead, information[at], ahead)
    return mean, variance.clamp_(min=0), joint


def square_root(covariance: Tensor) -> Tensor:
    """The symmetric root of [..., size, size, batch]: it exists where Cholesky's fails, and is continuous."""
    spread, axes = torch.linalg.eigh(covariance.movedim(-1, -3).double().nan_to_num(0.0, 0.0, 0.0))
    return ((axes * spread.clamp(min=0).sqrt()[..., None, :]) @ axes.mT).movedim(-3, -1).float().contiguous()


def drift_gradient(filtered: Filtered, smoothed: Smoothed) -> tuple[Tensor, Tensor, Tensor]:
    """The log likelihood's gradient in a drift's `coefficients`, `innovation` and `covariance`.

    The filter must have one column, y − x·μ.
    """
    order, terms, batch = filtered.transition.shape
    score, information = smoothed.score[:, :, 0], smoothed.information
    by_lag = smoothed_means(filtered, smoothed).view(-1, order, terms, batch)
    coefficients = (by_lag * score[1:, None, :terms]).sum(0)
    for times, ahead in _blocks(filtered):
        weights = information[1:][times, :, None, :terms]
        coefficients -= _contract(ahead.unflatten(2, (order, terms)), weights).sum(0)
    spread = information[1:, :terms, :terms].diagonal(dim1=1, dim2=2).mT
    innovation = (score[1:, :terms].square() - spread).sum(0) / 2
    start = (score[0, :, None] * score[0] - information[0]).view(order, terms, order, terms, batch) / 2
    return coefficients, innovation, start.diagonal(dim1=1, dim2=3).transpose(2, 3)


def _contract(left: Tensor, right: Tensor) -> Tensor:
    """The sum over dimension 1 of the product, without holding the whole product."""
    total = left[:, 0] * right[:, 0]
    for index in range(1, left.shape[1]):
        total.addcmul_(left[:, index], right[:, index])
    return total


def _blocks(filtered: Filtered) -> Iterator[tuple[slice, Tensor]]:
    """Spans of time, each with the covariance of the next state (rows) and this one (columns)."""
    span = max(1, _BLOCK // filtered.covariance[0].numel())
    for start in range(0, len(filtered.covariance), span):
        times = slice(start, start + span)
        yield times, _advance(filtered.transition, filtered.covariance[times])


def _decay(transition: Tensor, width: int) -> Tensor | None:
    """At order 1 a time step only scales each entry of (covariance | means)."""
    order, terms, batch = transition.shape
    if order > 1:
        return None
    return transition[0, :, None] * torch.cat([transition[0], transition.new_ones(width - terms, batch)])


def _advance(transition: Tensor, matrix: Tensor) -> Tensor:
    """The companion matrix times `matrix` [..., state, columns, batch]."""
    order, terms, _ = transition.shape
    if order == 1:
        return transition[0, :, None] * matrix
    newest = (transition[:, :, None] * matrix.unflatten(-3, (order, terms))).sum(-4)
    return torch.cat([newest, matrix[..., :-terms, :, :]], -3)


def _retreat(transition: Tensor, matrix: Tensor) -> Tensor:
    """The companion matrix's transpose times `matrix` [state, columns, batch]."""
    terms = transition.shape[1]
    product = (transition[:, :, None] * matrix[:terms]).flatten(0, 1)
    product[:-terms] += matrix[terms:]
    return product
