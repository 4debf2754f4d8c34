"""How a coefficient or a log variance drifts: a stationary Gaussian autoregression around zero."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

MAX_PARTIAL = 0.9995


class Drift(NamedTuple):
    """A batch of autoregressions. Any partial autocorrelations inside (−1, 1) give a stationary one."""

    variance: Tensor  # [...] of the stationary distribution; 0 for a constant
    partial: Tensor  # [order, ...]

    @classmethod
    def of_shape(cls, shape: Tensor) -> Drift:
        """From unconstrained parameters [1 + order, ...]: the log variance, then atanh of the partials."""
        return cls(shape[0].exp(), shape[1:].tanh())

    @property
    def order(self) -> int:
        return len(self.partial)

    def innovation(self) -> Tensor:
        """The variance [...] of one step's shock."""
        return self.variance * (1 - self.partial.square()).prod(0)

    def coefficients(self) -> Tensor:
        """[order, ...], lag 1 first, by the Durbin–Levinson recursion."""
        found = self.partial[:1]
        for partial in self.partial[1:]:
            found = torch.cat([found - partial * found.flip(0), partial[None]])
        return found

    def shortened(self, order: int) -> Drift:
        """The best linear predictor of a value from only the `order` before it."""
        return Drift(self.variance, self.partial[:order])

    def covariance(self) -> Tensor:
        """[order, order, ...] of consecutive values."""
        by_lag = self.variance[None]
        for lag in range(1, self.order):
            following = (self.shortened(lag).coefficients() * by_lag.flip(0)).sum(0, keepdim=True)
            by_lag = torch.cat([by_lag, following])
        lags = torch.arange(self.order)
        return by_lag[(lags[:, None] - lags).abs()]

    def spectrum(self, frequencies: Tensor) -> Tensor:
        """σ² / |1 − Σ φ_k e^(−ikω)|² [frequencies, ...], whose average over (0, π) is the variance."""
        angles = frequencies[:, None] * torch.arange(1, self.order + 1, device=frequencies.device)
        coefficients = self.coefficients()
        real = 1 - torch.tensordot(angles.cos(), coefficients, 1)
        return self.innovation() / (real.square() + torch.tensordot(angles.sin(), coefficients, 1).square())

    def extend(self, past: Tensor, normals: Tensor) -> Tensor:
        """The values [steps, ...] that follow `past` [at least order, ...]. Time runs forwards in both."""
        path = torch.cat([past[-self.order :], normals * self.innovation().sqrt()])
        values, coefficients = path.unbind(), self.coefficients().unbind()
        for step in range(self.order, len(values)):
            for lag, coefficient in enumerate(coefficients, 1):
                values[step].addcmul_(coefficient, values[step - lag])
        return path[self.order :]

    def simulate(self, normals: Tensor) -> Tensor:
        """Stationary paths [steps, ...], from normals of that shape."""
        path = normals[:1] * self.variance.sqrt()
        for known in range(1, self.order):
            path = torch.cat([path, self.shortened(known).extend(path, normals[known : known + 1])])
        return torch.cat([path, self.extend(path, normals[self.order :])])


def lagged_moments(paths: Tensor, order: int) -> Tensor:
    """Sufficient statistics [order + 2, order + 2, ...] of paths [time, ...]: lags 0 to order, then 1."""
    columns = [paths[order - lag : len(paths) - lag].double() for lag in range(order + 1)]
    stacked = torch.stack([*columns, torch.ones_like(columns[0])], 1)
    return torch.einsum("ti...,tj...->ij...", stacked, stacked) / len(stacked)


def fit_drift(moments: Tensor) -> tuple[Tensor, Drift]:
    """The mean [...] and the drift around it, by Burg's method, which is always stationary."""
    mean, order = moments[:-1, -1], len(moments) - 2
    covariance = moments[:-1, :-1] - mean[:, None] * mean
    # Rows: the weights on the lags that give the forward and the backward prediction error.
    forward = torch.zeros_like(mean)
    forward[0] = 1
    backward, partials = forward, []

    def product(left: Tensor, right: Tensor) -> Tensor:
        return (left[:, None] * covariance * right).sum((0, 1))

    for _ in range(order):
        backward = backward.roll(1, 0)
        energy = product(forward, forward) + product(backward, backward)
        partial = (2 * product(forward, backward) / energy.clamp(min=1e-30)).clamp(-MAX_PARTIAL, MAX_PARTIAL)
        forward, backward = forward - partial * backward, backward - partial * forward
        partials.append(partial)
    stacked = torch.stack(partials)
    variance = product(forward, forward).clamp(min=1e-12) / (1 - stacked.square()).prod(0)
    return mean.mean(0), Drift(variance, stacked)


def frequency_grid(steps: int, nodes: int = 24) -> tuple[Tensor, Tensor]:
    """Frequencies that crowd towards 0, where drift lives, and weights that average over (0, π)."""
    edges = torch.logspace(math.log10(1 / steps), math.log10(math.pi), nodes)
    edges = torch.cat([edges.new_zeros(1), edges])
    return (edges[1:] + edges[:-1]) / 2, edges.diff() / math.pi
