"""Keyed randomness for torch code that can only use the global generator, such as `nn.Dropout`."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from cfbench.randomness import key_to_seed

_one_at_a_time = threading.RLock()


@contextmanager
def keyed(*key: int | str) -> Iterator[None]:
    """Inside, torch's global generators follow the key. Afterwards they are as they were."""
    with _one_at_a_time, torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(key_to_seed(*key))
        yield


def is_used_by(work: Callable[[], object]) -> bool:
    def states() -> torch.Tensor:
        return torch.cat([torch.get_rng_state(), *torch.cuda.get_rng_state_all()])

    with keyed("probe"):
        before = states()
        work()
        return not torch.equal(before, states())
