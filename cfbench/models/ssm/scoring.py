"""A family's score: its log marginal likelihood, with the drift's parameters integrated out too.

The Kalman filter integrates the coefficients exactly. Their drift's variance and persistence, and the
noise level, are found by Fisher scoring and integrated by Laplace's method.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from cfbench.inference import kalman
from cfbench.inference.drift import MAX_PARTIAL, Drift
from cfbench.inference.segments import Segments
from cfbench.models.ssm import noise
from cfbench.models.ssm.hyperpriors import log_prior
from cfbench.models.ssm.information import calibrated, fisher_information
from cfbench.models.ssm.settings import Dynamics
from cfbench.models.ssm.table import RegressionBatch

_CENTRED = 4.0  # the odds that a drifting coefficient has no mean worth the name


class Hyperparameters(NamedTuple):
    shape: Tensor  # [1 + order, drifting slots, batch] log variance, then atanh of the partials
    level: Tensor  # [batch] mean log variance of the noise
    dct: Tensor  # [cosines, batch] of the log variance
    inflation: Tensor  # [time, batch] see `noise.NoiseStatistics`
    sizes: Tensor  # [slots, batch] mean squares of the coefficients, which scale an imputed term's variance

    def usual_noise(self, design: RegressionBatch) -> tuple[Tensor, Tensor]:
        """The variance [time, batch] of a row that is no outlier, and the part of it that can change."""
        basis, _ = noise.cosines(len(design.observed), self.dct.device)
        free = (self.level + basis @ self.dct).clamp_(-30, 30).exp_()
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


def fixed_noise(design: RegressionBatch, sizes: Tensor) -> Tensor:
    """The variance that rounding and filled-in terms add to each row."""
    return (
        design.floor
        if design.imputation_variance is None
        else design.floor + (design.imputation_variance * sizes).sum(1)
    )


def run_filter(design: RegressionBatch, drift: Drift, variance: Tensor) -> kalman.Filtered:
    return kalman.kalman_filter(
        design.columns, design.loadings, variance.where(design.observed, torch.inf), drift
    )


class KalmanPass(NamedTuple):
    """The filter and the smoother of y − x·μ, in `segments`, with μ at its posterior mean."""

    segments: Segments
    regression: kalman.Regression
    filtered: kalman.Filtered
    smoothed: kalman.Smoothed

    @property
    def smoothing_error(self) -> Tensor:
        return self.segments.unfold(self.smoothed.smoothing_error[:, 0])

    @property
    def precision(self) -> Tensor:
        return self.segments.unfold(self.smoothed.precision)


def segments_of(design: RegressionBatch, dynamics: Dynamics) -> Segments:
    """Without drift no row depends on another, so the segments can be as short as a state allows."""
    independent = dynamics.restart is not None and not design.drifts.any()
    return Segments.of(len(design.observed), dynamics.order + 1 if independent else dynamics.restart)


def kalman_pass(design: RegressionBatch, drift: Drift, variance: Tensor, segments: Segments) -> KalmanPass:
    """The drift starts afresh in each segment; the coefficients' means are the same in all."""
    columns = segments.fold(design.columns)
    filtered = kalman.kalman_filter(
        columns,
        columns[:, 1 : 1 + len(design.drifts)] * segments.share(design.drifts),
        segments.fold(variance.where(design.observed, torch.inf), torch.inf),
        Drift(*map(segments.share, drift)),
    )
    regression = kalman.regress(
        filtered._replace(
            errors=segments.unfold(filtered.errors), precision=segments.unfold(filtered.precision)
        )
    )
    filtered = filtered.combined(segments.share(regression.residual_weights().float()))
    return KalmanPass(segments, regression, filtered, kalman.smooth(filtered))


def evaluate(
    design: RegressionBatch, at: Hyperparameters, dynamics: Dynamics
) -> tuple[FamilyScores, Hyperparameters]:
    """One pass of the filter and the smoother: the score at these parameters, and better parameters."""
    drift, (usual, free) = Drift.of_shape(at.shape), at.usual_noise(design)
    run = kalman_pass(design, drift, usual * at.inflation, segments_of(design, dynamics))
    segments, regression, filtered, smoothed = run
    smoothing_error, precision = run.smoothing_error, run.precision

    rate = None if dynamics.outliers else torch.zeros_like(at.level)
    rows = noise.noise_statistics(smoothing_error, precision, usual, at.inflation, design.observed, rate)
    noise_score, noise_share = rows.score * free / usual, rows.share * free / usual
    dct = noise.volatility_step(at.dct, noise_score, noise_share.square() / 2, dynamics.volatility_order > 0)
    variances = regression.covariance.diagonal().T
    # Each fitted mean takes one row's worth of residual away from the noise.
    fitted_away = (1 - variances).sum(0).float() * noise_share.sum(0) / design.observed.sum(0).clamp(min=1)

    with torch.enable_grad():
        shape = at.shape.clone().requires_grad_()
        live = Drift.of_shape(shape)
        parameters = (live.coefficients(), live.innovation(), live.covariance())
        by_parameter = list(map(segments.total, kalman.drift_gradient(filtered, smoothed)))
        (slopes,) = torch.autograd.grad(parameters, shape, by_parameter)
    prior, prior_slopes, prior_curvature = log_prior(at.shape, at.level, design.drifts)
    gradient = (
        torch.cat([slopes.flatten(0, 1), (noise_score.sum(0) + fitted_away / 2)[None]]).T + prior_slopes
    )
    curvature = fisher_information(at.shape, design.loadings.square() * precision[:, None], noise_share)
    spread = segments.total(smoothed.information.diagonal(dim1=1, dim2=2).sum(0).T).T[:, : len(design.drifts)]
    traces = torch.cat([spread * drift.innovation().T, noise_share.sum(0)[:, None]], 1)
    curvature = calibrated(curvature, traces)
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


def _growth(step: Tensor) -> Tensor:
    """log(1 + s). Fisher scoring is nearly exact in a variance, so a step s in its log scales it by 1 + s."""
    return step.clamp(-0.9, 30).log1p()
