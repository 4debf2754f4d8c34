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


def densities(squares: Tensor, scales: Tensor) -> tuple[Tensor, Tensor]:
    """Of squared errors [...] in usual variances, under `scales` [components, ...], without the factor 1/√2π.

    They come as ratios to the widest component's, which cannot all underflow, and the log of that one.
    """
    exponents = squares / scales / -2
    ratios = (exponents - exponents[-1]).clamp_(min=-60).exp_() * (scales[-1] / scales).sqrt_()
    return ratios, exponents[-1] - scales[-1].log() / 2


def scales_for(squares: Tensor) -> Tensor:
    """`SCALES`, shaped to divide `squares` [...] into [components, ...]."""
    return squares.new_tensor(SCALES).view(-1, *[1] * squares.dim())


def responsibilities(squares: Tensor, rate: Tensor) -> Tensor:
    """The components' posterior probabilities [components, ...], for squared errors in usual variances."""
    odds = densities(squares, scales_for(squares))[0] * weights(rate)
    return odds / odds.sum(0)


def log_density(errors: Tensor, variance: Tensor, rate: Tensor | None) -> Tensor:
    """Without the term −½ log 2π. `rate` has as many dimensions as the rest; None is Gaussian noise."""
    if rate is None:
        return (errors.square() / variance + variance.log()) / -2
    squares = errors.square() / variance
    ratios, widest = densities(squares, scales_for(squares))
    return (ratios * weights(rate)).sum(0).log() + widest - variance.log() / 2
