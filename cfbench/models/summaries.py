"""From a predictive distribution to the summaries that the audit reads."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cfbench.models.interface import LEVELS, Forecast


def gaussian_quantiles(mean: Tensor, std: Tensor) -> Tensor:
    """mean + std × Φ⁻¹(level) [..., LEVELS]."""
    return mean[..., None] + std[..., None] * torch.special.ndtri(torch.tensor(LEVELS, dtype=torch.float64))


def sample_quantiles(samples: Tensor) -> Tensor:
    """[..., LEVELS] of samples [..., samples], on their device.

    Level q sits at rank q(n + 1), so that an 80% interval covers 80% of new draws however few there are.
    """
    count = samples.shape[-1]
    # On a CPU, NumPy sorts several times faster.
    ordered = torch.from_numpy(np.sort(samples.numpy(), -1)) if samples.is_cpu else samples.sort(-1).values
    levels = torch.tensor(LEVELS, dtype=torch.float64, device=samples.device)
    rank = (levels * (count + 1) - 1).clamp(0, count - 1)
    below, above = ordered[..., rank.floor().long()].double(), ordered[..., rank.ceil().long()].double()
    return below.lerp(above, rank.frac())


def nearest_rank_quantiles(samples: Tensor) -> Tensor:
    """As `sample_quantiles`, by GluonTS's rule: the sample at index round(q (n − 1)).

    An outside model's samples thus get the scores that GluonTS's Evaluator gives them.
    """
    ranks = np.round((samples.shape[-1] - 1) * np.array(LEVELS)).astype(int)
    return torch.from_numpy(np.sort(samples.numpy(), -1)[..., ranks]).double()


def joined(parts: Sequence[Forecast]) -> Forecast:
    """The forecasts of consecutive chunks of series, as one."""
    return Forecast(*(None if field[0] is None else torch.cat(field) for field in zip(*parts, strict=True)))
