"""What five covariates add to a whole `cfbench train`, start-up and report included.

    python -m benchmarks.covariate_cost [MODEL ...]

Both runs read the same file of 100 series × 400 days: the demand simulator's, with three more columns.
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import numpy as np

import cfbench
from benchmarks.measure import python_cost, show

FIVE = ["dataset.known=[price,promo,temperature,weather]", "dataset.past=[visits]"]


def write_data(path: Path) -> None:
    table, generator = cfbench.Demand().load(0).panel.to_frame(), np.random.default_rng(0)
    table["temperature"] = generator.normal(15, 8, len(table))
    table["weather"] = generator.choice(["sun", "cloud", "rain"], len(table))
    table["visits"] = generator.poisson(3 * table["y"])
    table.to_csv(path, index=False)


def main(*models: str) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sales.csv")
        write_data(path)
        command = ["-m", "cfbench", "train", "dataset=file", f"dataset.path={path}", "dataset.horizon=14"]
        for model in models or ("deepar", "wavenet", "transformer", "var"):
            none, five = (
                python_cost([*command, f"model={model}", f"out={folder}/{model}{len(extra)}", *extra]).seconds
                for extra in ([], FIVE)
            )
            rows.append({"model": model, "none_s": none, "five_s": five, "ratio": five / none})
    show(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
