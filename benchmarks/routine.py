"""`forecast` and `whatif` on many series from the command line, start-up included.

python -m benchmarks.routine [SERIES] [LENGTH]
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

from benchmarks.measure import python_cost, show


def main(series: str = "10000", length: str = "400") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run, cut = Path(scratch, "run"), Path(scratch, "cut.csv")
        cut.write_text("column,op,value\nprice,multiply,0.9\n")
        sizes = [f"dataset.series={series}", f"dataset.length={length}", "dataset.windows=0"]
        commands = {
            "train": ["model=anchored", "dataset=demand", *sizes, f"out={run}"],
            "forecast": [f"run={run}", f"out={scratch}/forecast"],
            "whatif": [f"run={run}", f"scenario={cut}", f"out={scratch}/whatif"],
        }
        show(
            [
                {"command": name, **python_cost(["-m", "cfbench", name, *own])._asdict()}
                for name, own in commands.items()
            ]
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
