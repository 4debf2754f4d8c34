"""A user's lists and arrays as checked tensors."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cfbench.errors import InputError

Numbers = Tensor | ArrayLike


def as_float64(name: str, values: Numbers) -> Tensor:
    try:
        # Copied, because torch takes neither reversed nor read-only arrays.
        tensor = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a rectangular array of numbers.") from None
    if tensor.is_complex() or not tensor.isfinite().all():
        raise InputError(f"{name} must hold finite real numbers only.")
    return tensor.double()
