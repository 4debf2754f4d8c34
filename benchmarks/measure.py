"""Timing and peak memory, shared by the benchmarks."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd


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
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != expected_status:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9)


def show(rows: Sequence[dict[str, object]]) -> None:
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format), flush=True)
