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


def _shifted(bits: Tensor, places: int) -> Tensor:
    """A logical shift to the right. Torch shifts only signed integers, which repeat their sign."""
    return (bits >> places).bitwise_and_((1 << 64 - places) - 1)


def _splitmix(state: Tensor) -> Tensor:
    """SplitMix64's output function (Steele et al. 2014), in place on int64, whose products wrap around."""
    state.bitwise_xor_(_shifted(state, 30)).mul_(0xBF58476D1CE4E5B9 - 2**64)
    state.bitwise_xor_(_shifted(state, 27)).mul_(0x94D049BB133111EB - 2**64)
    return state.bitwise_xor_(_shifted(state, 31))


def counter_uniforms(keys: Tensor, counters: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Number `counters` of the sequences `keys`, both int64 and broadcast: strictly inside (0, 1).

    Integer arithmetic makes them the same on every device, and in any order of asking.
    """
    bits = _splitmix(_splitmix(keys.clone()) + (counters + 1) * (0x9E3779B97F4A7C15 - 2**64))
    places = round(-math.log2(torch.finfo(dtype).eps))
    return _shifted(bits, 64 - places).to(dtype).add_(0.5).mul_(2.0**-places)


@dataclass(frozen=True)
class Uniforms:
    """The random numbers of one forecast window, shared by all replicas and conditions.

    A series' numbers depend on the seed, the window and its id, not on its row or its chunk.
    """

    seed: int
    series_keys: np.ndarray  # [series] uint64
    samples: int
    paired: bool = False  # whether an outside model too starts from the same seed in every condition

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
        counters = torch.arange(self.samples * math.prod(shape)).view(self.samples, *shape)
        return counter_uniforms(self._keys().view(-1, *[1] * counters.dim()), counters)

    def by_step(self, steps: int, count: int, device: torch.device) -> Tensor:
        """The numbers of `draw(steps, count)` as [steps, count, series, samples], made on the device."""
        counters = torch.arange(self.samples * steps * count, device=device).view(
            self.samples, steps, count, 1
        )
        return counter_uniforms(self._keys().to(device)[:, None], counters.movedim(0, -1).contiguous())

    def _keys(self) -> Tensor:
        return torch.from_numpy(self.series_keys.astype(np.int64)) ^ self.seed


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
