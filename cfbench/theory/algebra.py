"""The algebra of a vector autoregression, x_t = A_1 x_t−1 + … + A_q x_t−q + noise.

Coefficients are [..., q, d, d], lag 1 first. A *window* stacks the last ν values, newest first, so its
entry ``lag * d + i`` is variable i, `lag` steps before the newest.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench.errors import InputError
from cfbench.inference.arrays import Numbers, as_float64

# Rounding puts an exact unit root, such as that of [0.3, 0.7], a hair inside the circle.
STABLE_BELOW = 1 - 1e-12


class Process(NamedTuple):
    """A stable process and its stationary distribution, over a window of ν ≥ q lags."""

    companion: Tensor  # [..., νd, νd]
    noise: Tensor  # [..., d, d]
    covariance: Tensor  # [..., νd, νd], Σ
    radius: Tensor  # [...]


def as_coefficients(name: str, values: Numbers) -> Tensor:
    """[..., order, d, d] in float64. A flat list is one scalar autoregression."""
    given = as_float64(name, values)
    tensor = given[:, None, None] if given.ndim == 1 else given
    if tensor.ndim < 3 or tensor.shape[-1] != tensor.shape[-2] or 0 in tensor.shape[-3:]:
        raise InputError(
            f"{name} must have shape [..., order, d, d], one square matrix a lag, not {list(given.shape)}."
        )
    return tensor


def common_batch(**shapes: torch.Size) -> torch.Size:
    try:
        return torch.Size(np.broadcast_shapes(*shapes.values()))
    except ValueError:
        listed = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
        raise InputError(f"The batch shapes do not match: {listed}.") from None


def companion(coefficients: Numbers, lags: int = 1) -> Tensor:
    """[..., νd, νd]: the matrix that moves a window on one step, with ν = max(order, lags)."""
    coefficients = as_coefficients("coefficients", coefficients)
    order, d = coefficients.shape[-3:-1]
    size = max(order, lags) * d
    matrix = coefficients.new_zeros(*coefficients.shape[:-3], size, size)
    matrix[..., :d, : order * d] = coefficients.transpose(-3, -2).flatten(-2)
    matrix.diagonal(-d, -2, -1).fill_(1)
    return matrix


def spectral_radius(coefficients: Numbers) -> Tensor:
    """[...]: the largest modulus among the companion matrix's eigenvalues. Below 1 is stable."""
    return torch.linalg.eigvals(companion(coefficients)).abs().amax(-1)


def forecast_rows(matrix: Tensor, d: int, omega: int) -> Tensor:
    """[..., d, νd]: the first d rows of A^ω, which map a window to the forecast ω steps on."""
    rows = matrix[..., :d, :]
    for _ in range(omega - 1):
        rows = rows @ matrix
    return rows


def unavoidable_error(process: Process, omega: int) -> Tensor:
    """[..., d]: each variable's share of N_ω, the variance of the noise that arrives after the window."""
    d = process.noise.shape[-1]
    total = process.noise.diagonal(0, -2, -1)
    rows = process.companion[..., :d, :]
    for _ in range(omega - 1):
        response = rows[..., :d]
        total = total + (response @ process.noise * response).sum(-1)
        rows = rows @ process.companion
    return total


def stationary(true: Numbers, noise: Numbers = 1.0, lags: int = 1) -> Process:
    """The stationary moments of a window of at least `lags` values: Σ = A Σ Aᵀ + Q.

    `noise` is a variance or a covariance [..., d, d].
    """
    true = as_coefficients("true", true)
    noise = _noise_covariance(noise, true)
    radius = spectral_radius(true)
    if (unstable := radius >= STABLE_BELOW).any():
        where = f" at batch index {unstable.nonzero()[0].tolist()}" if radius.ndim else ""
        raise InputError(
            f"The true process{where} is unstable: its spectral radius is {radius[unstable][0]:.6g}, "
            "and risks exist only below 1."
        )
    matrix = companion(true, lags)
    return Process(matrix, noise, _solve_lyapunov(matrix, window_noise(noise, matrix)), radius)


def window_noise(noise: Tensor, matrix: Tensor) -> Tensor:
    """[..., νd, νd]: the covariance that one step adds to a window."""
    older = matrix.shape[-1] - noise.shape[-1]
    return pad(noise, (0, older, 0, older))


def _noise_covariance(noise: Numbers, true: Tensor) -> Tensor:
    d = true.shape[-1]
    noise = as_float64("noise", noise).to(true.device)
    if noise.ndim == 0:
        noise = noise * torch.eye(d, dtype=true.dtype, device=true.device)
    if noise.shape[-2:] != (d, d):
        raise InputError(
            f"noise must be one variance or have shape [..., {d}, {d}], not {list(noise.shape)}."
        )
    common_batch(true=true.shape[:-3], noise=noise.shape[:-2])
    if not torch.allclose(noise, noise.mT) or torch.linalg.cholesky_ex(noise).info.any():
        raise InputError("noise must be a positive variance or a symmetric positive definite covariance.")
    return noise


def _solve_lyapunov(matrix: Tensor, added: Tensor) -> Tensor:
    """Σ = A Σ Aᵀ + Q."""
    total = _sum_by_doubling(matrix, added)
    # Squaring moves roots that cluster near the circle, unless the matrix is triangular. Torch has no
    # Schur decomposition, so only the rare cases that need one get it.
    residual = matrix @ total @ matrix.mT + added - total
    inexact = ~(residual.abs().amax((-2, -1)) < 1e-13 * total.abs().amax((-2, -1)))
    if inexact.any():
        from scipy.linalg import schur

        cases = matrix.expand_as(total)[inexact].numpy(force=True)
        factors = torch.from_numpy(np.array([schur(case, "complex") for case in cases])).to(total.device)
        triangle, basis = factors.unbind(1)
        rotated = basis.mH @ added.expand_as(total)[inexact].to(basis) @ basis
        total[inexact] = (basis @ _sum_by_doubling(triangle, rotated) @ basis.mH).real
    return (total + total.mT) / 2


def _sum_by_doubling(matrix: Tensor, added: Tensor) -> Tensor:
    """The sum of Aᵏ Q Aᵏᴴ over all k. Each round doubles the number of terms."""
    total, power = added, matrix
    for _ in range(64):
        total = total + power @ total @ power.mH
        power = power @ power
        if not (power.abs() > 1e-20).any():
            break
    return total


def window_covariance(autocovariance: Tensor, lags: Tensor) -> Tensor:
    """[..., lags · d, lags · d] for rising `lags`, from the covariances [..., h, d, d] of x_t+h with x_t."""
    ahead = lags - lags[:, None]  # how much newer the row's value is than the column's
    blocks = autocovariance[..., ahead.abs(), :, :]
    blocks = blocks.where((ahead >= 0)[..., None, None], blocks.mT)
    return blocks.transpose(-3, -2).flatten(-4, -3).flatten(-2)


def sample_covariance(series: Tensor, lags: Tensor, observed: Tensor | None = None) -> Tensor:
    """The (block) Toeplitz estimate of `window_covariance`, from the observed steps of [..., d, time].

    Every lag is divided by the same count, which keeps the matrix positive semi-definite.
    """
    observed = torch.ones_like(series, dtype=torch.bool) if observed is None else observed
    count = observed.sum(-1, keepdim=True).clamp(min=1).double()
    series = series.double().where(observed, 0)
    centred = (series - series.sum(-1, keepdim=True) / count) * observed / count.sqrt()
    size = 1 << (series.shape[-1] + int(lags.max())).bit_length()
    spectrum = torch.fft.rfft(centred, size)
    autocovariance = torch.fft.irfft(spectrum[..., None, :] * spectrum[..., None, :, :].conj(), size)
    return window_covariance(autocovariance.movedim(-1, -3), lags)
