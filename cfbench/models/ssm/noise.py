"""A regression's noise while families are scored: its changing variance and its outliers.

The log variance is a sum of slow cosines, whose weights are integrated out by Laplace's method under an
AR(1) prior. Mixture noise enters by a variational lower bound: the filter gives each row the noise
precision that it is expected to have.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.inference import mixture
from cfbench.inference.drift import Drift
from cfbench.inference.placement import HOST, moved

RATES = torch.tensor([0.0, 0.005, 0.02, 0.06, 0.15, 0.35, 0.7])
_RATE_PRIOR = torch.tensor([6.0, 1, 1, 1, 1, 1, 1]).div(12).log()

_GRID = torch.cartesian_prod(torch.tensor([0.1, 0.3, 0.8, 2.0, 5.0]), torch.tensor([0.9, 0.97, 0.99, 0.997]))
# The first of these priors on the log variance is a constant, and is as likely as all the others together.
VOLATILITIES = Drift(
    torch.cat([torch.tensor([1e-5]), _GRID[:, 0]]), torch.cat([torch.tensor([0.9]), _GRID[:, 1]])[None]
)
_VOLATILITY_PRIOR = torch.tensor([1.0] + [1 / len(_GRID)] * len(_GRID)).div(2).log()


@lru_cache(maxsize=2)
def cosines(steps: int, device: torch.device = HOST) -> tuple[Tensor, Tensor]:
    """The DCT basis [time, cosines], and its coefficients' prior variances [priors, cosines, 1]."""
    frequencies = torch.arange(1, min(max(steps // 8, 1), 400) + 1) * (math.pi / steps)
    dct = ((torch.arange(steps) + 0.5)[:, None] * frequencies).cos() * math.sqrt(2 / steps)
    return moved((dct, VOLATILITIES.spectrum(frequencies).T[..., None]), device)


class NoiseStatistics(NamedTuple):
    """The E-step for the noise: each row's expected precision under the mixture, and the scores."""

    correction: Tensor  # [batch] to the Gaussian log likelihood
    rate: Tensor  # [batch] the likeliest outlier rate
    inflation: Tensor  # [time, batch] the factor on the variance that stands in for the mixture
    score: Tensor  # [time, batch] in the log variance
    share: Tensor  # [time, batch] of the row's variance that is noise; its information is share²/2
    shift: Tensor  # [batch] of the log variance, where another rate would fit better after it; else 0
    gain: Tensor  # [batch] what that should add to the log likelihood


def noise_statistics(
    smoothing_error: Tensor,
    precision: Tensor,
    usual: Tensor,
    inflation: Tensor,
    observed: Tensor,
    rate: Tensor | None,
) -> NoiseStatistics:
    """All [time, batch]. The filter ran with the noise variance `usual` × `inflation`.

    The outlier `rate` [batch] is one of RATES, or None to weigh them all.
    """
    if rate is not None and not rate.any():
        score = usual * (smoothing_error.square() - precision) / 2
        return NoiseStatistics(rate, rate, inflation, score, usual * precision, shift=rate, gain=rate)
    used = usual * inflation
    share = used * precision
    # The noise's expected square, in units of the usual variance.
    squares = (inflation * (used * smoothing_error.square() + (1 - share).clamp(min=0))).where(observed, 0.0)
    rates, rate_prior, scales = moved((RATES, _RATE_PRIOR, torch.tensor(mixture.SCALES)), squares.device)
    scales, weights = scales[:, None, None], mixture.weights(rates)
    ratios, widest = mixture.densities(squares, scales)
    mixed = torch.tensordot(weights.T, ratios, 1).where(observed, 1.0)
    evidence = mixed.log().sum(1, dtype=torch.float64) + rate_prior[:, None]
    if rate is None:
        slopes = torch.tensordot(weights.T / scales.flatten(), ratios, 1).mul_(squares).div_(mixed)
        aimed, shift, gain = _towards_a_better_rate(evidence, slopes.sub_(observed.float()).div_(2))
    else:
        aimed = evidence = evidence.where(rates[:, None] == rate, -torch.inf)
        shift = gain = torch.zeros_like(rate)
    gaussian = (squares / inflation + inflation.log()) / -2
    correction = evidence.logsumexp(0) + ((widest - gaussian) * observed).sum(0, dtype=torch.float64)

    odds = ratios.mul_((weights @ aimed.softmax(0).float())[:, None])
    inflation = odds.sum(0) / (odds / scales).sum(0)
    score = (squares / inflation - 1) * observed / 2
    score -= (shift != 0) * observed * score.sum(0) / observed.sum(0).clamp(min=1)  # the shift's part
    return NoiseStatistics(correction, rates[evidence.argmax(0)], inflation, score, share, shift, gain)


def _towards_a_better_rate(evidence: Tensor, slopes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A joint step in the outlier rate and the variance: one at a time, a fit would stick between two rates.

    From each rate's evidence [rates, batch] and its slopes in the log variance [rates, time, batch], it gives
    the evidence to aim by, and the `shift` and `gain` of `NoiseStatistics`.
    """
    slope = slopes.sum(1)
    shifts = slope / slopes.square_().sum(1).clamp(min=1e-6)
    hoped = evidence + slope * shifts / 2
    present, best = evidence.argmax(0, keepdim=True), hoped.argmax(0, keepdim=True)
    moves = (best != present)[0]
    gain = (hoped.gather(0, best) - hoped.gather(0, present))[0].float()
    return hoped.where(moves, evidence), shifts.gather(0, best)[0] * moves, gain


class VolatilityStep(NamedTuple):
    evidence: Tensor  # [batch] what integrating over the weights adds to the log likelihood
    gain: Tensor  # [batch] what the step should add to that
    step: Tensor  # [cosines, batch]
    prior: Tensor  # [batch] the likeliest of VOLATILITIES


def volatility_step(weights: Tensor, score: Tensor, information: Tensor, changing: bool) -> VolatilityStep:
    """A Newton step on the log variance's DCT coefficients `weights` [cosines, batch], and their evidence.

    `score` and `information` [time, batch] are the log likelihood's, in each row's log variance.
    """
    if not changing:
        none = torch.zeros_like(weights[0])
        return VolatilityStep(none, none, torch.zeros_like(weights), none.long())
    dct, variances = cosines(len(score), score.device)
    log_prior = _VOLATILITY_PRIOR[:, None].to(score.device)
    usual = information.mean(0).clamp(min=1e-6)
    # Stepping by the densest stretch's information keeps that stretch from overshooting.
    most = torch.nn.functional.adaptive_avg_pool1d(information.T, max(1, len(score) // 60)).amax(1)
    # Near these weights the likelihood is that of seeing `seen`, each with the precision `usual`.
    slopes = dct.T @ score
    seen, shrink = weights + slopes / usual, 1 / (1 + 1 / (usual * variances))
    occam = torch.log1p(usual * variances).sum(1) / 2
    by_prior = log_prior + (usual * seen.square() * shrink).sum(1) / 2 - occam
    shrink = (by_prior.softmax(0)[:, None] * shrink).sum(0)
    distance, curvature = shrink * seen - weights, usual / shrink
    step = distance * curvature / (curvature + (most - usual).clamp(min=0))
    # A step of s asks for a variance 1 + s times as large, not eˢ times.
    step = dct.T @ torch.log1p((dct @ step).clamp_(min=-0.8))

    # A prior's evidence belongs at its own best weights, and can be told from here only if those are near.
    promised = by_prior.logsumexp(0) - (weights * (slopes + usual * weights / 2)).sum(0)
    far = (usual * distance.square()).sum(0) / 2
    here = (log_prior - (weights.square() / variances).sum(1) / 2 - occam).logsumexp(0)
    evidence = torch.maximum(here, promised - far * (1 + far))
    return VolatilityStep(evidence, promised - evidence, step, by_prior.argmax(0))


def volatility_of(priors: list[int], order: int) -> Drift:
    """Some of VOLATILITIES, as autoregressions of a chosen order."""
    partial = torch.nn.functional.pad(VOLATILITIES.partial[:, priors], (0, 0, 0, max(order - 1, 0)))
    return Drift(VOLATILITIES.variance[priors], partial)
