"""The time and size of reports on m4_hourly: one run's, and one over 100 runs.

    python -m benchmarks.report_scale [FOLDER]

The runs take about 1 GB. With a folder, they are kept there for the next call.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import python_cost, seconds, show
from cfbench.report.audit_page import folder_report
from cfbench.runs.saved import SavedRun

SECONDS_FOR_100, MEGABYTES_FOR_ONE = 30, 5
SWEEPS = (
    ["model=seasonal_naive"],
    ["model=var", "model.order=1,2,3", "model.difference=0", "model.penalty=1e-4"],
)


def measure(folder: Path) -> None:
    shared = ["dataset=m4_hourly", "seed=range(25)", "report=false", f"out={folder}"]
    for sweep in SWEEPS if len(list(folder.glob("*/results.csv"))) < 100 else ():
        command = [sys.executable, "-m", "cfbench", "train", "-m", *sweep, *shared]
        subprocess.run(command, check=True, capture_output=True)

    run, pages = SavedRun.open(next(folder.glob("var-*"))), []
    results, dataset = run.results, run.dataset
    one = seconds(lambda: pages.append(folder_report(run.folder, results, dataset).html()))
    many = python_cost(["-m", "cfbench", "report", f"runs={folder}"])
    sizes = [len(pages[0].encode()) / 1e6, (folder / "report/report.html").stat().st_size / 1e6]
    show(
        [
            {"report": "one run, imports excluded", "seconds": one, "page MB": sizes[0]},
            {
                "report": "100 runs, with PDFs",
                "seconds": many.seconds,
                "page MB": sizes[1],
                "peak GB": many.peak_gb,
            },
        ]
    )
    if many.seconds > SECONDS_FOR_100 or sizes[0] > MEGABYTES_FOR_ONE:
        sys.exit(f"The targets are {SECONDS_FOR_100} s for 100 runs and {MEGABYTES_FOR_ONE} MB for one page.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
