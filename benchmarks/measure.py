"""Timing and peak memory, shared by the benchmarks."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd

# A child's peak memory starts at its parent's, so a small process stands between.
WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    peak_gb: float


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The shortest wall-clock time of several calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def python_cost(arguments: Sequence[str], expected_status: int = 0) -> Cost:
    """Time and peak resident memory of a fresh Python process, start-up included. For Linux."""
    command = [sys.executable, *arguments]
    watched = subprocess.run(
        [sys.executable, "-S", "-c", WATCHER, *command], stdout=subprocess.PIPE, check=True
    )
    status, elapsed, kibibytes = map(float, watched.stdout.split())
    if status != expected_status:
        raise subprocess.CalledProcessError(int(status), command)
    return Cost(elapsed, kibibytes * 1024 / 1e9)


def show(rows: Sequence[dict[str, object]]) -> None:
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format), flush=True)
