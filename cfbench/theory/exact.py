"""Exact statistical and causal risks of a linear forecaster of a stable linear process."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.errors import InputError, require_count
from cfbench.inference.arrays import Numbers
from cfbench.theory import algebra, bounds
from cfbench.theory.algebra import Process
from cfbench.theory.window_moments import Indices, as_indices, intervened_covariance, intervened_moments

MOST_STEPS = 100_000


class Risks(NamedTuple):
    """Mean square errors, summed over the variables. Each has the batch's shape."""

    statistical: Tensor  # S
    causal: Tensor  # G
    kappa: Tensor  # κ(Σ)
    paper_bound: Tensor  # on |G − S|, Proposition 1; NaN for an intervention that it does not cover
    sharp_bound: Tensor  # on |G − S|
    gap: Tensor  # G − S, Lemmas 1 and 10, without the rounding of a subtraction
    unavoidable: Tensor  # N_ω


def risks(
    true: Numbers,
    fitted: Numbers,
    omega: int = 1,
    intervene: Indices = (0,),
    *,
    noise: Numbers = 1.0,
    shift: Numbers | None = None,
    value: Numbers | None = None,
    propagate: bool = False,
    observed: Indices = "all",
) -> Risks:
    """The risks of forecasting the process `true` [..., q, d, d] with `fitted` [..., p, d, d].

    Args:
        true, fitted: coefficients, lag 1 first; batch dimensions broadcast. `fitted` may be unstable.
        omega: how many steps after the window the target lies.
        intervene: entries ``lag * d + variable`` of the window of max(p, q) lags, 0 the newest, or "all".
            Each is redrawn on its own from its marginal distribution, unless `shift` or `value` is given.
        noise: the innovations' variance, or their covariance [..., d, d].
        shift: add this to the entries: one number, or one for each.
        value: set the entries to this: one number, or one for each.
        propagate: let the window's newer entries respond to an older one. By default they are held.
        observed: the k variables that the forecaster sees and is scored on; `fitted` is then [..., p, k, k].
    """
    require_count("omega", omega, most=MOST_STEPS)
    true, fitted = algebra.as_coefficients("true", true), algebra.as_coefficients("fitted", fitted)
    d, lags = true.shape[-1], max(true.shape[-3], fitted.shape[-3])
    seen = as_indices("observed", observed, d, "the true process")
    if fitted.shape[-1] != len(seen):
        raise InputError(
            f"The shapes do not match: fitted {list(fitted.shape)} has {fitted.shape[-1]} variable(s), "
            f"but {len(seen)} of true {list(true.shape)} are observed."
        )
    entries = _window_entries(intervene, lags, d)
    process = algebra.stationary(true, noise, lags)
    algebra.common_batch(true=process.covariance.shape[:-2], fitted=fitted.shape[:-3])

    intervened = intervened_moments(process, entries, shift, value, propagate)
    excess, gap, unavoidable = risk_terms(process, fitted, omega, intervened, seen)
    kappa = bounds.condition_number(process.covariance)
    responds = propagate and sorted(entries) != list(range(len(entries))) and max(entries) >= d
    covered = shift is None and value is None and not responds
    paper = _scaled(bounds.paper_factor(kappa), excess) if covered else torch.full_like(excess, math.nan)
    sharp = _scaled(bounds.sharp_factor(process.covariance, intervened), excess)
    statistical = excess + unavoidable
    fields = torch.broadcast_tensors(statistical, statistical + gap, kappa, paper, sharp, gap, unavoidable)
    return Risks(*(field.contiguous() for field in fields))


def risk_terms(
    process: Process, fitted: Tensor, omega: int, intervened: Tensor, seen: list[int]
) -> tuple[Tensor, Tensor, Tensor]:
    """S − N_ω, G − S and N_ω, for arguments already checked."""
    d = process.noise.shape[-1]
    lags = process.companion.shape[-1] // d
    truth = algebra.forecast_rows(process.companion, d, omega)[..., seen, :]
    forecast = algebra.forecast_rows(algebra.companion(fitted, lags), len(seen), omega)
    reads = forecast.new_zeros(*forecast.shape[:-1], lags * d)
    reads[..., visible_entries(seen, lags, d)] = forecast
    error = truth - reads  # Δ [..., k, νd]
    excess = (error @ process.covariance * error).sum((-2, -1)).clamp(min=0)
    gap = (error @ (intervened - process.covariance) * error).sum((-2, -1))
    overflowed = ~(excess.isfinite() & gap.isfinite())  # an unstable fit, very many steps ahead
    excess, gap = excess.masked_fill(overflowed, math.inf), gap.masked_fill(overflowed, math.inf)
    return excess, gap, algebra.unavoidable_error(process, omega)[..., seen].sum(-1)


def visible_entries(seen: list[int], lags: int, d: int) -> list[int]:
    return [lag * d + variable for lag in range(lags) for variable in seen]


def worst_fit(true: Numbers, intervene: Indices = (0,), *, noise: Numbers = 1.0) -> Tensor:
    """Coefficients, shaped as `true`, that attain the sharp bound at ω = 1 with S − N = 1."""
    true = algebra.as_coefficients("true", true)
    lags, d = true.shape[-3:-1]
    covariance = algebra.stationary(true, noise).covariance
    intervened = intervened_covariance(covariance, _window_entries(intervene, lags, d))
    change, root, _ = bounds.whitened_change(covariance, intervened)
    eigenvalues, vectors = torch.linalg.eigh(change)
    worst = vectors.take_along_dim(eigenvalues.abs().argmax(-1)[..., None, None], -1)
    error = torch.linalg.solve_triangular(root.mT, worst, upper=True)  # [..., νd, 1]
    fitted = true.expand(*error.shape[:-2], lags, d, d).clone()
    fitted[..., 0, :] += error.reshape(*error.shape[:-2], lags, d)
    return fitted


def _window_entries(intervene: Indices, lags: int, d: int) -> list[int]:
    return as_indices("intervene", intervene, lags * d, f"the window of {lags} lag(s) of {d} variable(s)")


def _scaled(factor: Tensor, excess: Tensor) -> Tensor:
    return (factor * excess).where(factor.isfinite(), math.inf)
