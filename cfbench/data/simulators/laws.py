"""Nonlinear laws of motion: the mean of the next value, in units of the noise's standard deviation.

All are stationary, and stay finite after any edit. In each, neighbouring values are alike, so an edit of one
of them makes a history that training never showed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softshrink


class NonlinearMap(NamedTuple):
    lags: tuple[int, ...]
    mean: Callable[..., Tensor]  # of the values at those lags
    saturates: bool = False  # whether its response to a large edit levels off, wholly or in part


def _soft_limit(x: Tensor, limit: float) -> Tensor:
    """limit · tanh(x / limit), by way of the sigmoid, which is much faster on some CPUs."""
    return limit * (2 * torch.sigmoid(2 * x / limit) - 1)


def _hump(x: Tensor, peak: float) -> Tensor:
    return x / (1 + (x / peak).square())


def _mackey_glass(last: Tensor, delayed: Tensor) -> Tensor:
    unit = 50
    return 0.9 * last + 0.2 * delayed.abs() / (1 + (delayed / unit) ** 10)


LAWS = {
    "tanh": NonlinearMap((1, 2), lambda a, b: _soft_limit(1.7 * a - 0.75 * b, 8), saturates=True),
    "clipped": NonlinearMap((1, 2), lambda a, b: (1.5 * a - 0.6 * b).clamp(-5, 5), saturates=True),
    "momentum": NonlinearMap((1, 2), lambda a, b: 0.85 * a + _soft_limit(0.9 * (a - b), 1.5), saturates=True),
    "rational": NonlinearMap((1, 2), lambda a, b: 0.3 * a + _hump(1.3 * a - 0.65 * b, 7), saturates=True),
    "sluggish": NonlinearMap(
        (1, 2, 3), lambda a, b, c: _soft_limit(a, 2.5) + 0.3 * b + 0.2 * c, saturates=True
    ),
    "threshold": NonlinearMap(
        (1, 2), lambda a, b: torch.where(a > 0, 1.5 * a - 0.65 * b, 0.9 * a - 0.05 * b)
    ),
    "transition": NonlinearMap((1, 2), lambda a, b: (1.5 * a - 0.7 * b).lerp(0.8 * a + 0.1 * b, b.sigmoid())),
    "exponential": NonlinearMap((1, 2), lambda a, b: (1.4 + 0.5 * (-a.square() / 8).exp()) * a - 0.6 * b),
    "pendulum": NonlinearMap((1, 2), lambda a, b: 1.65 * a - 0.7 * b - 0.6 * (a / 2).sin()),
    "amplifying": NonlinearMap((1, 2), lambda a, b: 1.2 * a - 0.3 * b + 0.5 * softshrink(a - b, 1.5)),
    "interaction": NonlinearMap((1, 2, 3), lambda a, b, c: (1.25 + _soft_limit(c / 10, 0.25)) * a - 0.55 * b),
    "mackey_glass": NonlinearMap((1, 18), _mackey_glass),
}
