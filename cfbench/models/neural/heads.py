"""Predictive distributions: from a network's outputs to a loss, a draw and a mean."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from cfbench.models.neural.stacking import is_stacked
from cfbench.randomness import categorical_in_two_steps, student_t

LAST_EDGE = 30.0  # of the bins, in a window's usual changes or deviations
GAUSSIAN_DF = 1e4


class Head(nn.Module, ABC):
    outputs: int
    reach = math.inf  # the largest mean that it can give

    @abstractmethod
    def loss(self, outputs: Tensor, target: Tensor, intermittent: Tensor) -> Tensor:
        """Negative log-likelihood [...] of a target [...] under outputs [..., outputs].

        Where the series is `intermittent`, the rare large values carry the mean, and are no outliers.
        """

    @abstractmethod
    def draw(self, outputs: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        """A draw and the distribution's mean, each [...], from uniforms [2, ...]."""


def student_t_loss(df: Tensor, loc: Tensor, scale: Tensor, target: Tensor) -> Tensor:
    """−log p = (ν + 1)/2 log(1 + z²/ν) + log(σ √(νπ)) + log Γ(ν/2) − log Γ((ν + 1)/2).

    Torch's StudentT always checks ν, which waits for the host.
    """
    squares, half = ((target - loc) / scale).square(), df / 2
    constant = half.lgamma() - (half + 0.5).lgamma() + (math.pi * df).log() / 2
    return (half + 0.5) * (squares / df).log1p() + scale.log() + constant


class StudentTHead(Head):
    outputs = 3

    @staticmethod
    def parameters_of(outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Degrees of freedom, loc and scale."""
        loc, scale, df = outputs.movedim(-1, 0).contiguous()
        # Under 3 degrees of freedom, outliers would rule the sample paths.
        return 3 + 4 * softplus(df), loc, softplus(scale) + 0.01

    def loss(self, outputs: Tensor, target: Tensor, intermittent: Tensor) -> Tensor:
        df, loc, scale = self.parameters_of(outputs)
        return student_t_loss(df.masked_fill(intermittent, GAUSSIAN_DF), loc, scale, target)

    def draw(self, outputs: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        df, loc, scale = self.parameters_of(outputs)
        return loc + scale * student_t(df, *uniforms), loc


class BinnedHead(Head):
    """A categorical distribution over signed bins, fine near 0 and coarse in the tails."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.outputs = count
        knee = 0.5
        edges = knee * (torch.linspace(-1, 1, count + 1) * torch.tensor(LAST_EDGE / knee).asinh()).sinh()
        centres = (edges[1:] + edges[:-1]) / 2
        self.reach = float(edges[-2])
        self.edges: Tensor
        self.centres: Tensor
        self.prior: Tensor
        self.register_buffer("edges", edges, False)
        self.register_buffer("centres", centres, False)
        # Outputs of 0 mean a Laplace distribution, so the tails are thin before training has reached them.
        self.register_buffer("prior", edges.diff().log() - centres.abs(), False)

    def loss(self, outputs: Tensor, target: Tensor, intermittent: Tensor) -> Tensor:
        bins = torch.bucketize(target.contiguous(), self.edges[1:-1])
        return cross_entropy(outputs, self.prior, bins) + self.edges.diff().log()[bins]

    def draw(self, outputs: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        weights = log2_weights(outputs, self.prior).exp2_()
        bins, total = categorical_in_two_steps(weights, uniforms[0])
        return self.edges[bins].lerp(self.edges[bins + 1], uniforms[1]), weights @ self.centres / total


def log2_weights(outputs: Tensor, prior: Tensor | None) -> Tensor:
    """At most 0. Powers of 2 take a third of the time of powers of e. Without a prior, `outputs` is spent."""
    factor = 1 / math.log(2)
    logs = outputs.mul_(factor) if prior is None else torch.add(prior / math.log(2), outputs, alpha=factor)
    return logs.sub_(logs.amax(-1, keepdim=True))


def cross_entropy(outputs: Tensor, prior: Tensor | None, bins: Tensor) -> Tensor:
    """−log softmax(outputs + prior)[bins]."""
    if is_stacked.get():
        return (
            -(outputs if prior is None else outputs + prior)
            .log_softmax(-1)
            .gather(-1, bins[..., None])[..., 0]
        )
    return _CrossEntropy.apply(outputs, prior, bins)


class _CrossEntropy(torch.autograd.Function):
    """In one buffer. Torch's own fills four as large as the outputs, which can be most of a step."""

    @staticmethod
    def forward(context: Any, outputs: Tensor, prior: Tensor | None, bins: Tensor) -> Tensor:
        logs, bins = log2_weights(outputs, prior), bins[..., None]
        chosen, weights = logs.gather(-1, bins), logs.exp2_()
        context.saved = weights, (total := weights.sum(-1, keepdim=True)), bins
        return (total.log() - math.log(2) * chosen)[..., 0]

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, None, None]:
        weights, total, bins = context.saved
        del context.saved  # the buffer is spent
        return weights.mul_(slope[..., None] / total).scatter_add_(-1, bins, -slope[..., None]), None, None
