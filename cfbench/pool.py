"""A pool of single-threaded torch workers. Its size changes the speed, never the numbers.

Small tensors gain little from torch's own threads, and a threaded sum depends on their number.
So work is cut into pieces by shape alone, and each piece runs on one thread.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

import torch

from cfbench.errors import require_count

_open_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)
_in_a_worker: ContextVar[bool] = ContextVar("worker", default=False)


def available_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _start_worker() -> None:
    _in_a_worker.set(True)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


@contextmanager
def workers(count: int | None = None) -> Iterator[ThreadPoolExecutor]:
    """Open the pool, one worker a CPU by default. Inside an open pool, that one serves."""
    if current := _open_pool.get():
        yield current[0]
        return
    count = available_cpus() if count is None else count
    require_count("workers", count)
    # Once it has freed a block this large, glibc keeps smaller ones for reuse. Otherwise it returns each
    # training step's memory to the system, and fetching it again takes a third of the step.
    torch.empty(30 << 20, dtype=torch.uint8)
    executor = ThreadPoolExecutor(count, "cfbench", _start_worker)
    token = _open_pool.set((executor, count))
    try:
        with _torch_threads(1):
            yield executor
    finally:
        _open_pool.reset(token)
        executor.shutdown(cancel_futures=True)


def run[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`function` of each item, side by side, in order. Workers do not inherit `torch.no_grad`."""
    if _in_a_worker.get():  # the others are busy too
        return list(map(function, items))
    with workers() as executor:
        return list(executor.map(function, items))


def all_threads() -> AbstractContextManager[None]:
    """Lend the pool's CPUs to torch itself, for code that is not ours to cut into pieces."""
    return _torch_threads(size() if _open_pool.get() else torch.get_num_threads())


def size() -> int:
    """How many pieces of work run at once."""
    current = _open_pool.get()
    return current[1] if current else available_cpus()


def chunks(count: int, most: int) -> list[slice]:
    """Near-equal slices of at most `most` items that cover `count` items."""
    pieces = -(-count // max(most, 1))
    return [slice(count * piece // pieces, count * (piece + 1) // pieces) for piece in range(pieces)]
