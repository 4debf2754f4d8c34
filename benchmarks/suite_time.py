"""Time and peak memory of `cfbench bench`, start-up included.

    python -m benchmarks.suite_time [DIR]

A new folder DIR keeps the runs.
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

from benchmarks.measure import python_cost, show

JOBS = (("anchored", "quick"), ("deepar", "standard"))


def main(folder: Path) -> None:
    for model, suite in JOBS:
        (out := folder / suite).mkdir(parents=True)  # a finished run would take no time
        cost = python_cost(["-m", "cfbench", "bench", f"model={model}", f"suite={suite}", f"out={out}"])
        show([{"model": model, "suite": suite, **cost._asdict()}])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
