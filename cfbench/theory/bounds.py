"""Bounds on the causal risk G in terms of the statistical risk S (Vankadara et al., 2022, and ours).

A *factor* f promises |G − S| ≤ f · (S − N_ω), where N_ω is the error that no forecaster avoids.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.errors import InputError, require_count, require_number
from cfbench.inference.arrays import Numbers, as_float64


def condition_number(covariance: Tensor) -> Tensor:
    """κ(Σ), infinite where Σ is singular to working precision."""
    eigenvalues = torch.linalg.eigvalsh(covariance)
    least, most = eigenvalues[..., 0], eigenvalues[..., -1]
    return (most / least).where(least > 0, math.inf)


def paper_factor(kappa: Tensor) -> Tensor:
    """2κ − 1: Proposition 1 of Vankadara et al. (2022)."""
    return 2 * kappa - 1


def whitened_change(covariance: Tensor, intervened: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """L⁻¹ (Γ − Σ) L⁻ᵀ, whose eigenvalues are those of Σ⁻¹Γ less 1; L = chol(Σ); and where L exists."""
    root, failed = torch.linalg.cholesky_ex(covariance)
    regular = failed == 0
    root = root.where(regular[..., None, None], torch.eye(root.shape[-1]).to(root))
    half = torch.linalg.solve_triangular(root, intervened - covariance, upper=False)
    return torch.linalg.solve_triangular(root, half.mT, upper=False), root, regular


def sharp_factor(covariance: Tensor, intervened: Tensor) -> Tensor:
    """max |λ − 1| over the eigenvalues of Σ⁻¹Γ: the least factor that holds for every forecaster."""
    change, _, regular = whitened_change(covariance, intervened)
    return torch.linalg.eigvalsh(change).abs().amax(-1).where(regular, math.inf)


def stability_rate(radius: Numbers, lags: int) -> Tensor:
    """Corollary 2's ν (1 + δ)^2ν / (1 − δ²) for spectral radius δ. A rate: its constant is unknown."""
    require_count("lags", lags)
    delta = _as_radius("radius", radius)
    return lags * (1 + delta) ** (2 * lags) / (1 - delta**2)


def linear_rademacher(inputs: Numbers, norm_bound: float, outputs: int = 1) -> Tensor:
    """[...]: a bound on the empirical Rademacher complexity of {x ↦ Wx, ‖W‖_F ≤ norm_bound}.

    `inputs` is [..., points, features].
    """
    inputs = as_float64("inputs", inputs)
    return norm_bound * math.sqrt(outputs) * torch.linalg.matrix_norm(inputs) / inputs.shape[-2]


class FiniteSampleBound(NamedTuple):
    bound: Tensor  # on G; infinite where there is no guarantee
    guaranteed: Tensor  # δ′ > 0
    block_length: Tensor  # m


def finite_sample_bound(
    empirical_risk: Numbers,
    kappa: Numbers,
    rademacher: Numbers | Callable[[int], Tensor],
    n: int,
    mixing_rate: Numbers,
    loss_cap: float = 100.0,
    delta: float = 0.05,
    block_length: int | None = None,
) -> FiniteSampleBound:
    """Theorem 1: with probability 1 − δ, a bound on G under the square loss truncated at `loss_cap` (M).

    The n rows are cut into 2μ blocks of `block_length` (m) rows. By default each process gets the m, among
    those with μ ≥ 2, that gives its `mixing_rate` (ρ, usually the spectral radius) the least confidence term.
    `rademacher` is the class's complexity on μ points, or a function of m that gives it.
    """
    lengths = block_lengths(n, block_length)
    check_confidence(loss_cap, delta)
    rho = _as_radius("mixing_rate", mixing_rate)
    risk = as_float64("empirical_risk", empirical_risk)
    rho = rho.to(risk.device)
    terms = torch.stack([_confidence_term(n // (2 * m), m, rho, delta) for m in lengths])
    term, choice = terms.min(0)
    if callable(rademacher):
        complexity = sum((rademacher(m) * (choice == i) for i, m in enumerate(lengths)), torch.zeros(()))
    else:
        complexity = as_float64("rademacher", rademacher)
    bound = 2 * torch.as_tensor(kappa, dtype=risk.dtype) * (risk + complexity + loss_cap * term)
    chosen = choice.new_tensor(lengths)[choice]
    return FiniteSampleBound(*torch.broadcast_tensors(bound, term.isfinite(), chosen))


def authors_plotted_bound(
    statistical: Tensor, kappa: Tensor, rademacher: Tensor, n: int, loss_cap: Tensor | float
) -> Tensor:
    """Vankadara et al.'s plotted curve: ζ = 1 + κ, δ = 0.5, μ = m = √n, ρ = 0.1. It guarantees nothing."""
    term = _confidence_term(math.sqrt(n), math.sqrt(n), statistical.new_tensor(0.1), 0.5)
    return (1 + kappa) * (statistical + rademacher + loss_cap * term)


def block_lengths(n: int, block_length: int | None) -> list[int]:
    """The values of m that Theorem 1 may use."""
    require_count("n", n, least=4)
    if block_length is not None:
        require_count("block_length", block_length)
    if n % (2 * (block_length or 1)):
        raise InputError(f"Theorem 1 needs n = 2μm, but n = {n} is no multiple of {2 * (block_length or 1)}.")
    return [block_length] if block_length else [m for m in range(1, n // 4 + 1) if n % (2 * m) == 0]


def check_confidence(loss_cap: float, delta: float) -> None:
    if not (isinstance(delta, float) and 0 < delta < 1):
        raise InputError(f"delta must lie strictly between 0 and 1, not {delta!r}.")
    require_number("loss_cap", loss_cap, positive=True)


def _confidence_term(blocks: float, length: float, rho: Tensor, delta: float) -> Tensor:
    slack = delta - 2 * (blocks - 1) * rho**length  # δ′
    return (3 * torch.sqrt(torch.log(4 / slack) / (2 * blocks))).where(slack > 0, math.inf)


def _as_radius(name: str, values: Numbers) -> Tensor:
    radius = as_float64(name, values)
    if ((radius < 0) | (radius >= 1)).any():
        raise InputError(f"{name} must be at least 0 and below 1.")
    return radius
