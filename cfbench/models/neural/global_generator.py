"""Keyed randomness for torch code that can only use the global generator, such as `nn.Dropout`."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from cfbench.randomness import key_to_seed

CPU = torch.device("cpu")
_one_at_a_time = threading.RLock()


@contextmanager
def keyed(*key: int | str, device: torch.device = CPU) -> Iterator[None]:
    """Inside, the device's global generator follows the key. Afterwards it is as it was."""
    generator = (
        torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    )
    with _one_at_a_time:
        before = generator.get_state()
        generator.manual_seed(key_to_seed(*key))
        try:
            yield
        finally:
            generator.set_state(before)


def is_used_by(work: Callable[[], object]) -> bool:
    """Whether work on the CPU draws from its global generator."""
    with keyed("probe"):
        before = torch.get_rng_state()
        work()
        return not torch.equal(before, torch.get_rng_state())
