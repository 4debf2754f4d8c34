"""Noise that mixes three centred Gaussians: usual, wide and very wide. At a rate of 0 it is Gaussian."""

from __future__ import annotations

import torch
from torch import Tensor

SCALES = (1.0, 9.0, 81.0)  # of the variance


def weights(rate: Tensor) -> Tensor:
    """[components, ...]: each component is `rate` [...] times as likely as the one before."""
    odds = torch.stack([torch.ones_like(rate), rate, rate.square()])
    return odds / odds.sum(0)


def draw_scales(probabilities: Tensor, uniforms: Tensor) -> Tensor:
    """Variance factors, from the components' probabilities [components, ...] and uniforms [...]."""
    component = (uniforms > probabilities[0]).long() + (uniforms > probabilities[0] + probabilities[1])
    return probabilities.new_tensor(SCALES)[component]


def densities(squares: Tensor, variances: Tensor) -> tuple[Tensor, Tensor]:
    """Densities of squared errors [...] under variances [components, ...], without the factor 1/√2π.

    They come as ratios to the widest component's, which cannot all underflow, and the log of that one.
    """
    exponents = squares / variances / -2
    ratios = (exponents - exponents[-1]).clamp_(min=-60).exp_() * (variances[-1] / variances).sqrt_()
    return ratios, exponents[-1] - variances[-1].log() / 2


def component_variances(variance: Tensor) -> Tensor:
    """[components, ...], from the usual component's variance [...]."""
    return torch.stack([scale * variance for scale in SCALES])


def log_density(errors: Tensor, variance: Tensor, rate: Tensor | None) -> Tensor:
    """Without the term −½ log 2π. `rate` has as many dimensions as the rest; None is Gaussian noise."""
    if rate is None:
        return (errors.square() / variance + variance.log()) / -2
    squares = errors.square() / variance
    ratios, widest = densities(squares, squares.new_tensor(SCALES).view(-1, *[1] * squares.dim()))
    return (ratios * weights(rate)).sum(0).log() + widest - variance.log() / 2
