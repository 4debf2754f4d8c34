"""The settings that several autoregressions share."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from cfbench import theory
from cfbench.errors import InputError, require_number


def require_within(name: str, value: float, least: float, most: float) -> None:
    require_number(name, value)
    if not least <= value <= most:
        raise InputError(f"{name} must be from {least:,} to {most:,}, not {value!r}.")


def spread_scales(series: int, spread: float, generator: torch.Generator) -> Tensor:
    """Log-normal scales [series, 1]."""
    return (spread * torch.randn(series, 1, generator=generator, dtype=torch.float64)).exp()


def burn_in(coefficients: Tensor) -> int:
    """The steps after which a linear process keeps under a hundredth of its start."""
    return 50 + math.ceil(math.log(0.01) / math.log(max(float(theory.spectral_radius(coefficients)), 0.5)))
