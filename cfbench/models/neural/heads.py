"""Predictive distributions: from a network's outputs to a loss, a draw and a mean."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus

from cfbench.models.neural.windows import INPUT_LIMIT
from cfbench.randomness import categorical, student_t


class Head(nn.Module, ABC):
    outputs: int

    @abstractmethod
    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        """Negative log-likelihood [...] of a target [...] under outputs [..., outputs]."""

    @abstractmethod
    def draw(self, outputs: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        """A draw and the distribution's mean, each [...], from uniforms [2, ...]."""


class StudentT(Head):
    outputs = 3

    @staticmethod
    def _parameters_of(outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        location, scale, freedom = outputs.movedim(-1, 0).contiguous()
        # Under 3 degrees of freedom, outliers would rule the sample paths.
        return 3 + 4 * softplus(freedom), location, softplus(scale) + 0.01

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        # Written out, because torch's distribution raises on NaN before training can say what to lower.
        freedom, location, scale = self._parameters_of(outputs)
        half = (freedom + 1) / 2
        normaliser = (freedom / 2).lgamma() - half.lgamma() + (math.pi * freedom).log() / 2 + scale.log()
        return normaliser + half * (((target - location) / scale).square() / freedom).log1p()

    def draw(self, outputs: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        freedom, location, scale = self._parameters_of(outputs)
        return location + scale * student_t(freedom, *uniforms), location


class Bins(Head):
    """A categorical distribution over signed bins, fine near 0 and coarse in the tails."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.outputs = count
        knee = 0.5
        edges = knee * (torch.linspace(-1, 1, count + 1) * torch.tensor(INPUT_LIMIT / knee).asinh()).sinh()
        centres = (edges[1:] + edges[:-1]) / 2
        self.edges: Tensor
        self.centres: Tensor
        self.prior: Tensor
        self.register_buffer("edges", edges, False)
        self.register_buffer("centres", centres, False)
        # Outputs of 0 mean a Laplace distribution, so the tails are thin before training has reached them.
        self.register_buffer("prior", edges.diff().log() - centres.abs(), False)

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        bins = torch.bucketize(target.contiguous(), self.edges[1:-1])
        losses = cross_entropy((outputs + self.prior).flatten(0, -2), bins.flatten(), reduction="none")
        return losses.view_as(target) + self.edges.diff().log()[bins]

    def draw(self, outputs: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        weights = (outputs + self.prior).softmax(-1)
        bins = categorical(weights, uniforms[0][..., None])[..., 0]
        return self.edges[bins].lerp(self.edges[bins + 1], uniforms[1]), weights @ self.centres
