"""Least squares, Ridge, Lasso and Elastic Net for a batch of data sets, tuned by cross-validation.

Objectives, folds, scores and ties follow scikit-learn's `GridSearchCV`, without an intercept.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench import pool
from cfbench.errors import InputError, require_choice, require_count
from cfbench.inference.arrays import Numbers, as_float64
from cfbench.inference.elastic_net import solve_elastic_net
from cfbench.inference.placement import HOST, chunk_factor

ESTIMATORS = ("ols", "ridge", "lasso", "elastic_net")
CHUNK_NUMBERS = 4_000_000


@dataclass(frozen=True)
class Search:
    """The grid and the folds. The defaults are those of Vankadara et al. (2022)."""

    alphas: Sequence[float] = tuple(10.0**power for power in range(-5, 7))
    l1_ratios: Sequence[float] = tuple(tenths / 10 for tenths in range(1, 10))
    folds: int = 5
    split: str = "forward"  # scikit-learn's TimeSeriesSplit; "blocks" is its KFold

    def __post_init__(self) -> None:
        require_count("folds", self.folds, least=2, most=100)
        require_choice("split", self.split, ("forward", "blocks"))
        alphas, ratios = as_float64("alphas", self.alphas), as_float64("l1_ratios", self.l1_ratios)
        if alphas.ndim != 1 or not len(alphas) or (alphas <= 0).any():
            raise InputError(f"alphas must be a list of positive numbers, not {self.alphas!r}.")
        if ratios.ndim != 1 or not len(ratios) or ((ratios <= 0) | (ratios > 1)).any():
            raise InputError(f"l1_ratios must be a list of numbers above 0, up to 1, not {self.l1_ratios!r}.")

    def working_numbers(self, features: int, outputs: int) -> int:
        """Roughly what the search holds in memory for one data set."""
        return 3 * self.folds * len(self.l1_ratios) * outputs * features**2

    def held_out(self, n: int) -> list[slice]:
        if self.split == "forward":
            size = n // (self.folds + 1)
            return [slice(start, start + size) for start in range(n - self.folds * size, n, size)]
        edges = [fold * (n // self.folds) + min(fold, n % self.folds) for fold in range(self.folds + 1)]
        return [slice(edges[fold], edges[fold + 1]) for fold in range(self.folds)]


DEFAULT_SEARCH = Search()


class Fit(NamedTuple):
    coefficients: Tensor  # [..., order, d, d]
    alpha: Tensor  # [...], NaN for least squares
    l1_ratio: Tensor  # [...], NaN for least squares and Ridge


def require_rows(n: int, order: int, dimension: int, estimator: str, search: Search) -> None:
    """Refuse a sample that cannot determine the coefficients or fill the folds."""
    if n <= order * dimension:
        raise InputError(
            f"Too few samples for the order: order {order} in {dimension} variable(s) needs at least "
            f"{order * dimension + 1} training rows, but there are {max(n, 0)}."
        )
    if estimator != "ols" and n <= search.folds:
        raise InputError(f"Too few samples for {search.folds} folds: {n} training rows.")


def lagged_rows(series: Tensor, order: int) -> tuple[Tensor, Tensor]:
    """Windows [..., n, order · d] and the values [..., n, d] that follow, of series [..., order + n, d]."""
    windows = series[..., :-1, :].unfold(-2, order, 1).flip(-1).mT.flatten(-2)
    return windows, series[..., order:, :]


def fit_var(series: Numbers, order: int, estimator: str = "ols", search: Search = DEFAULT_SEARCH) -> Fit:
    """Fit one autoregression to each of the series [..., time, d], oldest value first."""
    require_count("order", order)
    require_choice("estimator", estimator, ESTIMATORS)
    series = as_float64("series", series)
    series = series[:, None] if series.ndim == 1 else series
    if series.ndim < 2 or not series.numel():
        raise InputError("series must have shape [..., time, d], and not be empty.")
    *batch, time, d = series.shape
    require_rows(time - order, order, d, estimator, search)
    inputs, targets = lagged_rows(series.reshape(-1, time, d), order)
    if estimator == "ols":
        weights = _least_squares(inputs, targets)
        alpha = ratio = weights.new_full(batch, math.nan)
    else:
        most = chunk_factor(inputs.device) * CHUNK_NUMBERS // search.working_numbers(order * d, d)
        pieces = pool.chunks(len(inputs), most)
        parts = [_cross_validate(inputs[piece], targets[piece], estimator, search) for piece in pieces]
        weights, alpha, ratio = map(torch.cat, zip(*parts, strict=True))
    coefficients = weights.reshape(*batch, order, d, d).mT
    return Fit(coefficients, alpha.reshape(batch), ratio.reshape(batch))


def _least_squares(inputs: Tensor, targets: Tensor) -> Tensor:
    """The solution [sets, k, d] of least norm."""
    if inputs.device == HOST:
        return torch.linalg.lstsq(inputs, targets, driver="gelsd").solution
    # A GPU's own solver assumes full rank. With X = QR, the solution is R⁺ Qᵀy.
    n, k = inputs.shape[1:]
    factor = torch.linalg.qr(torch.cat([inputs, targets], -1), mode="r").R[:, :k]
    return torch.linalg.pinv(factor[..., :k], rtol=n * torch.finfo(inputs.dtype).eps) @ factor[..., k:]


def _cross_validate(
    inputs: Tensor, targets: Tensor, estimator: str, search: Search
) -> tuple[Tensor, Tensor, Tensor]:
    """The refitted weights [sets, k, d], and the alpha and l1 ratio [sets] that won."""
    sets, n, k = inputs.shape
    rows = torch.cat([inputs, targets], -1)
    held_out = search.held_out(n)
    products = torch.stack([rows[:, fold].mT @ rows[:, fold] for fold in held_out])  # [folds, sets, ·, ·]
    first = rows[:, : held_out[0].start]
    through = products.cumsum(0) + first.mT @ first
    if search.split == "forward":
        training, counts = through - products, [fold.start for fold in held_out]
    else:
        training, counts = through[-1] - products, [n - (fold.stop - fold.start) for fold in held_out]

    alphas = rows.new_tensor(search.alphas)
    ratios = rows.new_tensor({"ridge": [0.0], "lasso": [1.0]}.get(estimator, search.l1_ratios))
    # Ridge's objective is a sum over the rows, and the others' a mean.
    divisors = rows.new_tensor([1] * (len(counts) + 1) if estimator == "ridge" else [*counts, n])
    gram, moment = _problems(training / divisors[:-1, None, None, None], k, len(ratios))
    ratio = ratios.repeat(moment.shape[1] // len(ratios))

    # A held-out block's triangular factor has the block's residual norms in at most k + d rows.
    factors = [
        torch.linalg.qr(rows[:, fold], mode="r").R / math.sqrt(fold.stop - fold.start) for fold in held_out
    ]
    scores = rows.new_zeros(sets, len(alphas), len(ratios))
    weights = torch.zeros_like(moment)
    for index in alphas.argsort(descending=True).tolist():  # each solution starts the next
        weights = _solve(gram, moment, alphas[index], ratio, weights)
        by_fold = weights.view(k, len(held_out), sets, -1).permute(1, 2, 0, 3)  # [folds, sets, k, d · ratios]
        for factor, fitted in zip(factors, by_fold, strict=True):
            residuals = (factor[..., :k] @ fitted).unflatten(-1, (-1, len(ratios))) - factor[..., k:, None]
            scores[:, index] += residuals.square_().sum((1, 2))

    scores = scores.flatten(1)
    best = (scores <= scores.amin(1, keepdim=True) * (1 + 1e-13)).byte().argmax(1)  # the first of equals
    alpha, ratio = alphas[best // len(ratios)], ratios[best % len(ratios)]
    gram, moment = _problems(through[-1:] / divisors[-1], k, 1)
    d = targets.shape[-1]
    weights = _solve(gram, moment, alpha.repeat_interleave(d), ratio.repeat_interleave(d), 0 * moment)
    return weights.view(k, sets, d).transpose(0, 1), alpha, ratio.where(ratio > 0, math.nan)


def _problems(products: Tensor, k: int, copies: int) -> tuple[Tensor, Tensor]:
    """G [k, k, folds · sets] and c [k, folds · sets · d · copies] from [folds, sets, k + d, k + d]."""
    last = products.flatten(0, 1).permute(1, 2, 0)
    return last[:k, :k].contiguous(), last[:k, k:].mT.flatten(1).repeat_interleave(copies, 1)


def _solve(gram: Tensor, moment: Tensor, alpha: Tensor, ratio: Tensor, start: Tensor) -> Tensor:
    return solve_elastic_net(gram, moment, alpha * ratio, alpha * (1 - ratio), start)
