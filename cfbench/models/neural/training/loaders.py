"""Batches of random windows, each a function of the seed, the replica and its number."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cfbench import pool
from cfbench.models.neural.recipe import UNIFORMS_PER_WINDOW, Sampler
from cfbench.randomness import counter_uniforms, key_to_seed, stream

# A batch takes many small operations, so those of several steps are made together.
VALUES_AT_ONCE = {"cpu": 2_000_000, "cuda": 50_000_000}
MOST_STEPS_AT_ONCE = {"cpu": 8, "cuda": 50}
MOST_BLOCKS_AT_ONCE = 4  # of such steps, in a CPU's threads


class Batch(NamedTuple):
    examples: Any  # a named tuple of tensors [replicas, batch, ...]
    number: int  # which keys its windows and its dropout


def window_uniforms(size: int, *key: int | str) -> Tensor:
    """[UNIFORMS_PER_WINDOW, size] on the CPU. The first two choose among millions of windows."""
    generator = stream(*key)
    places = torch.rand(2, size, generator=generator, dtype=torch.float64)
    return torch.cat([places, torch.rand(UNIFORMS_PER_WINDOW - 2, size, generator=generator)])


class BatchSource:
    def __init__(self, sampler: Sampler, seed: int, replicas: int, size: int, device: torch.device) -> None:
        self.sampler, self.seed, self.size = sampler, seed, size
        self.keys = torch.tensor(
            [key_to_seed(seed, replica, "batch") for replica in range(replicas)], device=device
        )
        values = (
            sum(part.numel() for part in sampler(window_uniforms(1, "probe").to(device), None))
            * size
            * replicas
        )
        kind = "cpu" if self.keys.is_cpu else "cuda"
        self.at_once = min(max(VALUES_AT_ONCE[kind] // values, 1), MOST_STEPS_AT_ONCE[kind])

    def __call__(self, numbers: range) -> list[Batch]:
        batches = torch.arange(numbers.start, numbers.stop, numbers.step, device=self.keys.device)
        uniforms, shape = self._uniforms(batches), (len(numbers), len(self.keys), self.size)
        places = self.size * (batches[:, None] + uniforms[0].view(len(numbers), -1))
        examples = self.sampler(uniforms, places.flatten())
        parts = zip(*(part.unflatten(0, shape) for part in examples), strict=True)
        return list(map(Batch, map(examples._make, parts), numbers))

    def _uniforms(self, numbers: Tensor) -> Tensor:
        """[UNIFORMS_PER_WINDOW, numbers × replicas × size]. On a CPU, they repeat stored runs."""
        if self.keys.is_cpu:
            keys = (
                (self.seed, replica, number, "batch")
                for number in numbers.tolist()
                for replica in range(len(self.keys))
            )
            return torch.cat([window_uniforms(self.size, *key) for key in keys], 1)
        within = torch.arange(UNIFORMS_PER_WINDOW * self.size, device=self.keys.device).view(
            -1, 1, 1, self.size
        )
        firsts = numbers * within.numel()
        return counter_uniforms(self.keys[:, None], firsts[:, None, None] + within, torch.float64).flatten(1)


class WindowLoader:
    """Epoch follows epoch in one sequence of batches, of which each process takes every `processes`-th."""

    def __init__(self, source: BatchSource, per_epoch: int, rank: int, processes: int, position: int) -> None:
        self.source, self.per_epoch, self.rank, self.processes = source, per_epoch, rank, processes
        self.position, self._ready = position, dict[int, Batch]()

    def __len__(self) -> int:
        return self.per_epoch

    def __iter__(self) -> Iterator[Batch]:
        for _ in range(self.per_epoch):
            number = self.position * self.processes + self.rank
            if number not in self._ready:
                self._ready = {batch.number: batch for block in self._next_blocks() for batch in block}
            self.position += 1
            yield self._ready[number]

    def _next_blocks(self) -> list[list[Batch]]:
        first, span = self.position // self.source.at_once, self.source.at_once * self.processes
        blocks = [
            range(k * span + self.rank, (k + 1) * span, self.processes)
            for k in range(first, first + min(pool.size(), MOST_BLOCKS_AT_ONCE))
        ]
        return pool.run(self.source, blocks) if self.source.keys.is_cpu else [self.source(blocks[0])]

    def state_dict(self) -> dict[str, int]:
        """Lightning saves it with a checkpoint, so a resumed training goes on with the next batch."""
        return {"position": self.position}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.position = state["position"]


class OneBatch:
    """Lightning would take a list for several loaders, and give a DataLoader's windows to the processes."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterator[Batch]:
        yield self.batch
