"""Random stable processes, and samples from them."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from cfbench.errors import require_count
from cfbench.theory.algebra import STABLE_BELOW, Process, spectral_radius

COEFFICIENT_LIMIT = 2.0
MOST_ORDER = 30


def stable_processes(count: int, order: int, random: np.random.Generator, dimension: int = 1) -> Tensor:
    """Coefficients [count, order, d, d] of stable processes.

    Scalar processes and the two-variable VAR(1) are uniform over the stable part of [−2, 2]^k, as in
    Vankadara et al. Larger VARs have too small a stable part to hit: their entries are drawn from the
    same box, then scaled to a spectral radius that is uniform on (0, 1).
    """
    require_count("count", count)
    require_count("order", order, most=MOST_ORDER)
    require_count("dimension", dimension)
    batches, missing = [], count
    while missing:
        size = missing + missing // 8 + 16
        if dimension == 1:
            drawn = _uniform_over_stable(size, order, random)[..., None, None]
            kept = drawn.abs().amax((1, 2, 3)) <= COEFFICIENT_LIMIT
        else:
            shape = (size, order, dimension, dimension)
            drawn = torch.from_numpy(random.uniform(-COEFFICIENT_LIMIT, COEFFICIENT_LIMIT, shape))
            radius = spectral_radius(drawn)
            if (order, dimension) != (1, 2):
                # Multiplying lag k by c^k multiplies every eigenvalue by c.
                wanted = torch.from_numpy(random.random(size))
                drawn *= ((wanted / radius)[:, None] ** torch.arange(1, order + 1))[..., None, None]
                radius = wanted
            kept = radius < STABLE_BELOW
        batches.append(drawn[kept][:missing])
        missing -= len(batches[-1])
    return torch.cat(batches)


def _uniform_over_stable(count: int, order: int, random: np.random.Generator) -> Tensor:
    """[count, order]. Independent Beta partial autocorrelations, through Durbin–Levinson, are uniform."""
    coefficients = torch.empty(count, 0, dtype=torch.float64)
    for k in range(1, order + 1):
        partial = torch.from_numpy(2 * random.beta((k + 1) // 2, k // 2 + 1, (count, 1)) - 1)
        coefficients = torch.cat([coefficients - partial * coefficients.flip(1), partial], 1)
    return coefficients


def simulate(process: Process, steps: int, random: np.random.Generator) -> Tensor:
    """[..., ν + steps, d], oldest first: a stationary window, then `steps` more values.

    A burn-in would not do: some random processes take a million steps to forget their start.
    """
    batch, size, d = process.covariance.shape[:-2], process.covariance.shape[-1], process.noise.shape[-1]
    lags = size // d
    spread, axes = torch.linalg.eigh(process.covariance)
    start = axes * spread.clamp(min=0).sqrt()[..., None, :]
    start = start @ torch.from_numpy(random.standard_normal((*batch, size, 1)))
    # Drawn step by step, so that a longer sample extends a shorter one.
    shocks = torch.from_numpy(random.standard_normal((steps, *batch, d))).movedim(0, -2)
    path = torch.cat(
        [start.view(*batch, lags, d).flip(-2), shocks @ torch.linalg.cholesky(process.noise).mT], -2
    )

    # With the batch last, a step is one multiplication and one sum over contiguous memory.
    flat = path.reshape(-1, (lags + steps) * d).T.contiguous()
    oldest_first = process.companion[..., :d, :].unflatten(-1, (lags, d)).flip(-2)
    weights = oldest_first.expand(*batch, d, lags, d).reshape(-1, d, size).permute(1, 2, 0).contiguous()
    windows, values = flat.unfold(0, size, d).mT.unbind(), flat[size:].split(d)
    for window, value in zip(windows, values, strict=False):
        value += (weights * window).sum(1)
    return flat.T.reshape(path.shape)
