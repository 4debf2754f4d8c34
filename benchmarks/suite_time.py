"""Time and peak memory of `cfbench bench`, start-up included.

python -m benchmarks.suite_time
"""

from __future__ import annotations

import tempfile

from benchmarks.measure import python_cost, show

JOBS = (("anchored", "quick"), ("deepar", "standard"))

if __name__ == "__main__":
    for model, suite in JOBS:
        with tempfile.TemporaryDirectory() as out:
            cost = python_cost(["-m", "cfbench", "bench", f"model={model}", f"suite={suite}", f"out={out}"])
        show([{"model": model, "suite": suite, **cost._asdict()}])
