"""The second moments Γ of a window under an intervention."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from cfbench.errors import InputError
from cfbench.inference.arrays import Numbers, as_float64
from cfbench.theory.algebra import Process, window_noise

Indices = int | Sequence[int] | np.ndarray | Tensor | Literal["all"]


def as_indices(name: str, indices: Indices, size: int, of: str) -> list[int]:
    if isinstance(indices, str) and indices == "all":
        return list(range(size))
    array = np.atleast_1d(np.asarray(indices))
    if array.ndim > 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f'{name} must be "all" or a list of whole numbers, not {indices!r}.')
    listed = array.tolist()
    if outside := [index for index in listed if not 0 <= index < size]:
        raise InputError(f"{name} index {outside[0]} is out of range: {of} has indices 0 to {size - 1}.")
    if len(set(listed)) < len(listed):
        raise InputError(f"{name} names an index twice: {listed}.")
    return listed


def intervened_covariance(covariance: Tensor, entries: Sequence[int]) -> Tensor:
    """Lemma 4: the entries are redrawn, each on its own, from their marginal distributions."""
    kept = covariance.new_ones(covariance.shape[-1])
    kept[list(entries)] = 0
    return covariance * torch.outer(kept, kept).fill_diagonal_(1)


def intervened_moments(
    process: Process, entries: list[int], shift: Numbers | None, value: Numbers | None, propagate: bool
) -> Tensor:
    """Γ when the entries are shifted, set to values or, given neither, redrawn."""
    if shift is not None and value is not None:
        raise InputError("Give shift or value, not both.")
    covariance = process.covariance
    size, d = covariance.shape[-1], process.noise.shape[-1]
    amounts = covariance.new_zeros(size)
    if shift is not None:
        amounts[entries] = _one_per_entry("shift", shift, entries).to(amounts)
    if value is not None:
        amounts[entries] = _one_per_entry("value", value, entries).to(amounts)

    # With propagation the process is run forward from the oldest entry, each set while it is the newest.
    lags = range(max(entries, default=0) // d, -1, -1) if propagate else range(1)
    spread, mean = covariance, covariance.new_zeros(size, 1)
    for lag in lags:
        if lag != lags[0]:
            matrix = process.companion
            spread = matrix @ spread @ matrix.mT + window_noise(process.noise, matrix)
            mean = matrix @ mean
        sources = [entry for entry in entries if entry // d == lag or not propagate]
        targets = [entry - lag * d for entry in sources]
        if shift is None:
            spread = intervened_covariance(spread, targets)
            spread[..., targets, targets] = covariance[..., sources, sources] if value is None else 0.0
            mean[..., targets, 0] = 0
        mean[..., targets, 0] += amounts[sources]
    return spread + mean * mean.mT


def _one_per_entry(name: str, amounts: Numbers, entries: list[int]) -> Tensor:
    amounts = as_float64(name, amounts)
    if amounts.shape not in ((), (len(entries),)):
        raise InputError(
            f"{name} must be one number, or one for each of the {len(entries)} intervened entries, "
            f"not of shape {list(amounts.shape)}."
        )
    return amounts
