"""Keyed randomness: each draw is a function of its key, never of a global generator."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor


def key_to_seed(*key: int | str) -> int:
    """A 63-bit seed that is the same in every process."""
    digest = hashlib.blake2b("\0".join(map(str, key)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def stream(*key: int | str) -> torch.Generator:
    """A CPU generator for one purpose, such as ``stream(seed, "batch", replica, step)``."""
    return torch.Generator().manual_seed(key_to_seed(*key))


def numpy_stream(*key: int | str) -> np.random.Generator:
    """As `stream`, for the distributions that torch cannot draw from a generator."""
    return np.random.default_rng(key_to_seed(*key))


def _splitmix(state: np.ndarray) -> np.ndarray:
    """SplitMix64's output function, in place. NumPy, because torch cannot shift unsigned integers."""
    state ^= state >> np.uint64(30)
    state *= np.uint64(0xBF58476D1CE4E5B9)
    state ^= state >> np.uint64(27)
    state *= np.uint64(0x94D049BB133111EB)
    state ^= state >> np.uint64(31)
    return state


@dataclass(frozen=True)
class Uniforms:
    """The random numbers of one forecast window, shared by all replicas and conditions.

    A series' numbers depend on the seed, the window and its id, not on its row or its chunk.
    """

    seed: int
    series_keys: np.ndarray  # [series] uint64
    samples: int

    @classmethod
    def keyed(
        cls, seed: int, window: int, ids: Sequence[str], samples: int, purpose: str = "paths"
    ) -> Uniforms:
        keys = np.fromiter((key_to_seed(name) for name in ids), np.uint64, len(ids))
        return cls(key_to_seed(seed, purpose, window), keys, samples)

    def select(self, rows: slice | np.ndarray) -> Uniforms:
        return replace(self, series_keys=self.series_keys[rows])

    def draw(self, *shape: int) -> Tensor:
        """[series, samples, *shape] float32, strictly inside (0, 1)."""
        counters = np.arange(1, self.samples * math.prod(shape) + 1, dtype=np.uint64)
        starts = _splitmix(self.series_keys ^ np.uint64(self.seed))
        bits = _splitmix(starts[:, None] + counters * np.uint64(0x9E3779B97F4A7C15))
        grid = torch.from_numpy((bits >> np.uint64(41)).view(np.int64)).float()
        return grid.add_(0.5).mul_(2.0**-23).view(len(starts), self.samples, *shape)


def block_weights(shape: Sequence[int], steps: int, block: int, generator: torch.Generator) -> Tensor:
    """Bootstrap weights [*shape, steps], one draw a block. Unlike resampling, they keep lags intact."""
    draws = torch.empty(*shape, -(-steps // block), dtype=torch.float64).exponential_(generator=generator)
    return draws[..., torch.arange(steps) // block]


def student_t(df: Tensor, u: Tensor, v: Tensor) -> Tensor:
    """Standard Student-t draws from two uniforms (Bailey's polar method)."""
    return torch.sqrt(df * torch.expm1(-2 * u.log() / df)) * torch.cos(2 * math.pi * v)


def categorical(weights: Tensor, u: Tensor) -> Tensor:
    """Indices [..., draws] by inverse CDF, from weights [..., classes] and uniforms [..., draws]."""
    cumulative = weights.cumsum(-1)
    return torch.searchsorted(cumulative, u * cumulative[..., -1:]).clamp_(max=weights.shape[-1] - 1)


def categorical_in_two_steps(weights: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
    """One index [...] by inverse CDF, and the weights' sum. A group comes first: long sums are slow."""
    classes = weights.shape[-1]
    size = min(size for size in range(math.isqrt(classes - 1) + 1, classes + 1) if classes % size == 0)
    grouped = weights.reshape(-1, classes // size, size)
    totals = grouped @ weights.new_ones(size)
    cumulative = totals.cumsum(-1)
    target = u.reshape(-1, 1) * cumulative[:, -1:]
    group = (cumulative[:, :-1] < target).sum(-1, keepdim=True)
    within = grouped[torch.arange(len(group), device=group.device), group[:, 0]].cumsum(-1)
    left = target - (cumulative.gather(1, group) - totals.gather(1, group))
    return (size * group[:, 0] + (within[:, :-1] < left).sum(-1)).view(u.shape), cumulative[:, -1].view(
        u.shape
    )
