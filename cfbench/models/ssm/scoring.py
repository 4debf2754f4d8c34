"""A family's score: its log marginal likelihood, with the drift's parameters integrated out too.

The Kalman filter integrates the coefficients exactly. Their drift's variance and persistence, and the
noise level, are found by Fisher scoring and integrated by Laplace's method.
"""

from __future__ import annotations

import math
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn.functional import softplus

from cfbench.inference import kalman
from cfbench.inference.drift import MAX_PARTIAL, Drift, frequency_grid
from cfbench.models.ssm import noise
from cfbench.models.ssm.settings import Dynamics
from cfbench.models.ssm.table import RegressionBatch

# A drift's variance over the noise's has a beta-prime prior: drift too faint to see is unlikely, since
# it is no different from a constant, and strong drift is not ruled out.
_FAINT, _STRONG, _TYPICAL = 1.5, 0.5, math.log(0.1)
# Normal priors on atanh of the first partial autocorrelation (0.92, mostly 0.4 to 0.99), and of the rest.
_FIRST, _LATER = (1.6, 0.6), (0.0, 0.5)
_LEVEL = (-1.0, 4.0)
_CENTRED = 4.0  # the odds that a drifting coefficient has no mean worth the name

TOLERANCE = 0.4  # a fit is done once a further step promises less log likelihood than this


class Hyperparameters(NamedTuple):
    shape: Tensor  # [1 + order, drifting slots, batch] log variance, then atanh of the partials
    level: Tensor  # [batch] mean log variance of the noise
    dct: Tensor  # [cosines, batch] of the log variance
    inflation: Tensor  # [time, batch] see `noise.NoiseStatistics`
    sizes: Tensor  # [slots, batch] mean squares of the coefficients, which scale an imputed term's variance

    def usual_noise(self, design: RegressionBatch) -> tuple[Tensor, Tensor]:
        """The variance [time, batch] of a row that is no outlier, and the part of it that can change."""
        free = (self.level + noise.cosines(len(design.observed))[0] @ self.dct).clamp_(-30, 30).exp_()
        return free + fixed_noise(design, self.sizes), free


class FamilyScores(NamedTuple):
    """All with the batch last."""

    score: Tensor
    gain: Tensor  # what `target` should add to the score
    rate: Tensor  # of outliers
    volatility: Tensor  # which of `noise.VOLATILITIES`
    support: Tensor  # [slots, batch] roughly the log likelihood that each term's mean brings
    drift_support: Tensor  # [drifting slots, batch] the same for its drift
    smoothing_error: Tensor  # [time, batch] as in `kalman.Smoothed`
    precision: Tensor  # [time, batch]


Batch = TypeVar("Batch", Hyperparameters, FamilyScores)


def fixed_noise(design: RegressionBatch, sizes: Tensor) -> Tensor:
    """The variance that rounding and filled-in terms add to each row."""
    return (
        design.floor
        if design.imputation_variance is None
        else design.floor + (design.imputation_variance * sizes).sum(1)
    )


def drift_of(shape: Tensor) -> Drift:
    return Drift(shape[0].exp(), shape[1:].tanh())


def run_filter(design: RegressionBatch, drift: Drift, variance: Tensor) -> kalman.Filtered:
    return kalman.kalman_filter(
        design.columns, design.loadings, variance.where(design.observed, torch.inf), drift
    )


def evaluate(
    design: RegressionBatch, at: Hyperparameters, dynamics: Dynamics
) -> tuple[FamilyScores, Hyperparameters]:
    """One pass of the filter and the smoother: the score at these parameters, and better parameters."""
    drift, (usual, free) = drift_of(at.shape), at.usual_noise(design)
    filtered = run_filter(design, drift, usual * at.inflation)
    regression = kalman.regress(filtered)
    filtered = filtered.combined(regression.residual_weights().float())
    smoothed = kalman.smooth(filtered)
    smoothing_error, precision = smoothed.smoothing_error[:, 0], smoothed.precision

    rate = None if dynamics.outliers else torch.zeros_like(at.level)
    rows = noise.noise_statistics(smoothing_error, precision, usual, at.inflation, design.observed, rate)
    noise_score, noise_share = rows.score * free / usual, rows.share * free / usual
    dct = noise.volatility_step(at.dct, noise_score, noise_share.square() / 2, dynamics.volatility_order > 0)
    variances = regression.covariance.diagonal().T
    # Each fitted mean takes one row's worth of residual away from the noise.
    fitted_away = (1 - variances).sum(0).float() * noise_share.sum(0) / design.observed.sum(0).clamp(min=1)

    with torch.enable_grad():
        shape = at.shape.clone().requires_grad_()
        live = drift_of(shape)
        parameters = (live.coefficients(), live.innovation(), live.covariance())
        (slopes,) = torch.autograd.grad(parameters, shape, kalman.drift_gradient(filtered, smoothed))
    prior, prior_slopes, prior_curvature = _prior(at, design.drifts)
    gradient = (
        torch.cat([slopes.flatten(0, 1), (noise_score.sum(0) + fitted_away / 2)[None]]).T + prior_slopes
    )
    curvature = _information(at.shape, filtered.loadings.square() * precision[:, None], noise_share)
    spread = smoothed.information.diagonal(dim1=1, dim2=2).sum(0)[:, : len(design.drifts)]
    traces = torch.cat([spread * drift.innovation().T, noise_share.sum(0)[:, None]], 1)
    curvature = _calibrated(curvature, traces)
    root = torch.linalg.cholesky_ex((curvature + prior_curvature).double()).L
    step = torch.cholesky_solve(gradient.double()[..., None], root)[..., 0].float()
    occam = -root.diagonal(dim1=1, dim2=2).log().sum(1)

    # Savage and Dickey's ratio gives the evidence that a coefficient drifts around 0.
    at_zero = (regression.mean.square() / variances + variances.log())[: len(design.drifts)] / -2
    centred = ((softplus(at_zero + math.log(_CENTRED)) - math.log1p(_CENTRED)) * design.drifts).sum(0)
    score = regression.log_likelihood + rows.correction + dct.evidence + prior + occam + centred
    gain = (step * gradient).sum(1) / 2 + dct.gain + rows.gain

    terms = len(design.drifts)
    shape = at.shape + torch.cat([_growth(step.T[:terms]), step.T[terms:-1].clamp(-0.7, 0.7)]).view_as(
        at.shape
    )
    shape[1:].clamp_(-math.atanh(MAX_PARTIAL), math.atanh(MAX_PARTIAL))
    sizes = regression.mean.square().float()
    sizes[:terms] += drift.variance * design.drifts
    level = torch.maximum(at.level + rows.shift + _growth(step[:, -1]), design.floor.log() - 2)
    target = Hyperparameters(shape, level, at.dct + dct.step, rows.inflation, sizes)
    score = score.nan_to_num(-torch.inf, -torch.inf, -torch.inf)
    supports = regression.mean.square() / variances / 2, curvature.diagonal(dim1=1, dim2=2).T[:terms] / 2
    return FamilyScores(score, gain, rows.rate, dct.prior, *supports, smoothing_error, precision), target


def optimise(
    design: RegressionBatch, start: Hyperparameters, dynamics: Dynamics, passes: int
) -> tuple[FamilyScores, Hyperparameters]:
    """The best parameters found in at most `passes` passes. A regression leaves the batch once it is done."""
    scores, target = evaluate(design, start, dynamics)
    best, reach = start, torch.ones_like(scores.gain)
    for _ in range(passes - 1):
        (active,) = (scores.gain * reach > TOLERANCE).nonzero(as_tuple=True)
        if not len(active):
            break
        pairs = zip(_members(best, active), _members(target, active), strict=True)
        trial = Hyperparameters(*(old.lerp(new, reach[active]) for old, new in pairs))
        found, onward = evaluate(design.select(active), trial, dynamics)
        better = found.score > scores.score[active]
        scores = _updated(scores, active[better], _members(found, better))
        best = _updated(best, active[better], _members(trial, better))
        target = _updated(target, active[better], _members(onward, better))
        reach[active] = (reach[active] * torch.where(better, 1.5, 0.35)).clamp(max=1)
    # What one more step would gain is known well enough, when it is small, to be counted without taking it.
    gain = (scores.gain * reach).nan_to_num(0.0)
    return scores._replace(score=scores.score + gain.clamp(0, TOLERANCE), gain=gain), best


def _growth(step: Tensor) -> Tensor:
    """log(1 + s). Fisher scoring is nearly exact in a variance, so a step s in its log scales it by 1 + s."""
    return step.clamp(-0.9, 30).log1p()


def _members(batch: Batch, members: Tensor) -> Batch:
    return type(batch)(*(part[..., members] for part in batch))


def _updated(batch: Batch, members: Tensor, new: Batch) -> Batch:
    return type(batch)(*(part.index_copy(-1, members, fresh) for part, fresh in zip(batch, new, strict=True)))


def _prior(at: Hyperparameters, drifts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The log prior [batch] plus ½ log 2π a parameter, its gradient [batch, parameters] and its curvature.

    The parameters are `shape`, flat, then `level`. A slot that does not drift adds nothing.
    """
    terms, order = len(drifts), len(at.shape) - 1
    loc, spread = torch.tensor([_FIRST] + [_LATER] * (order - 1)).T[..., None, None]
    partial, level = (at.shape[1:] - loc) / spread, (at.level - _LEVEL[0]) / _LEVEL[1]
    ratio, both = at.shape[0] - at.level - _TYPICAL, _FAINT + _STRONG
    constant = math.lgamma(both) - math.lgamma(_FAINT) - math.lgamma(_STRONG) + math.log(2 * math.pi) / 2
    each = constant + _FAINT * ratio - both * softplus(ratio) - (partial.square() / 2 + spread.log()).sum(0)
    density = (each * drifts).sum(0) - level.square() / 2

    smoothing_error = (_FAINT - both * ratio.sigmoid()) * drifts
    slopes = [
        smoothing_error,
        (-partial / spread * drifts).flatten(0, 1),
        (-smoothing_error.sum(0) - level / _LEVEL[1])[None],
    ]
    # Far in a tail the true curvature is near 0, and the posterior is no wider than the prior.
    bend = (both * ratio.sigmoid() * (-ratio).sigmoid()).clamp(min=0.2)
    diagonal = torch.cat([bend[None], spread.pow(-2).expand_as(partial)]).where(drifts, 1.0).flatten(0, 1)
    curvature = torch.cat([diagonal, ((bend * drifts).sum(0) + _LEVEL[1] ** -2)[None]]).T.diag_embed()
    curvature[:, -1, :terms] = curvature[:, :terms, -1] = -(bend * drifts).T
    return density, torch.cat(slopes).T, curvature


def _information(shape: Tensor, weights: Tensor, noise_share: Tensor) -> Tensor:
    """An approximate Fisher information [batch, parameters, parameters].

    `weights` [time, terms, batch] is how sharply each row measures each coefficient. Within a term the
    information is Whittle's, as if all rows did so equally. Across terms it comes from their competing
    for the same rows' variance.
    """
    steps, size = len(weights), len(shape)
    frequencies, widths = frequency_grid(steps)
    widths = widths[:, None, None]
    nudged = shape[:, None] + 0.02 * torch.eye(size, size + 1)[..., None, None]
    spectra = drift_of(nudged).spectrum(frequencies)  # [frequency, nudges, terms, batch]
    spectrum, slopes = spectra[:, -1], (spectra[:, :-1] / spectra[:, -1:]).log() * spectra[:, -1:] / 0.02
    effective_precision = usual = weights.mean(0)
    for _ in range(3):  # undo the part of the rows' precision that this very term takes away
        effective_precision = usual / (widths / (1 + effective_precision * spectrum)).sum(0)
    damped = slopes / (1 + effective_precision * spectrum)[:, None]
    own = (
        steps
        * effective_precision.square()
        * (widths[:, None, None] * damped[:, :, None] * damped[:, None]).sum(0)
    )
    # The part of that which acts like white noise in the coefficient is counted row by row instead.
    flat = 1 / (1 + effective_precision * spectrum)
    white = ((widths * flat)[:, None] * damped).sum(0) / (widths * flat.square()).sum(0).sqrt()
    white = white * effective_precision / usual.clamp(min=1e-20)
    own = own - steps * usual.square() * white[:, None] * white

    rows = torch.cat([weights, noise_share[:, None]], 1).permute(2, 1, 0).contiguous()
    terms = weights.shape[1]
    index = torch.cat([torch.arange(terms).repeat(size), torch.tensor([terms])])
    factors = torch.cat([white.flatten(0, 1), torch.ones_like(white[0, :1])]).T
    total = (rows @ rows.mT)[:, index][:, :, index] * factors[:, :, None] * factors[:, None]
    total[:, :-1, :-1] += own.permute(3, 0, 1, 2).diag_embed(dim1=2, dim2=4).flatten(3).flatten(1, 2)
    return total / 2


def _calibrated(information: Tensor, traces: Tensor) -> Tensor:
    """The information plus a rank-one correction, which matters when the terms are correlated.

    The sum of one log variance's information with all of them is exactly tr(Σ⁻¹ ∂Σ) / 2, which `traces`
    [batch, terms + 1] gives.
    """
    variances = [*range(traces.shape[1] - 1), -1]
    missed = torch.zeros_like(information[:, 0])
    missed[:, variances] = (traces / 2 - information[:, variances][:, :, variances].sum(2)).clamp(min=0)
    return information + missed[:, :, None] * missed[:, None] / (missed.sum(1)[:, None, None] + 1e-6)
