"""Time and peak memory of whole commands as the job grows, start-up included.

    python -m benchmarks.scaling [sizes] [full] [commands]

Training takes the same time a step at any size, so networks train for 20 steps here.
"""

from __future__ import annotations

import secrets
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.measure import Cost, python_cost, show
from cfbench.data.simulators.seasonal_ar import SeasonalAR

BRIEF = ["trainer.max_steps=20", "intervention=[within_ts]"]
# series, length, horizon, replicas
SIZES = [(1, 500, 1, 2), (1000, 500, 24, 2), (10_000, 500, 24, 2), (20, 5000, 720, 2), (100, 500, 24, 10)]


def cost(folder: Path, *arguments: str) -> Cost:
    return python_cost(["-m", "cfbench", *arguments, f"out={folder / secrets.token_hex(4)}"])


def wide_file(folder: Path, series: int, length: int) -> list[str]:
    panel, path = (
        SeasonalAR(series=series, length=length).load(0).panel,
        folder / f"{series}x{length}.parquet",
    )
    dates = pd.date_range("2015-01-01", periods=length, freq="h", name="date")
    pd.DataFrame(panel.values.T.numpy(), dates, panel.ids).reset_index().to_parquet(path)
    return ["dataset=file", f"dataset.path={path}"]


def sizes(folder: Path) -> None:
    rows = []
    for series, length, horizon, replicas in SIZES:
        data = [*wide_file(folder, series, length), f"dataset.horizon={horizon}", f"replicas={replicas}"]
        row: dict[str, object] = {
            "series": series,
            "length": length,
            "horizon": horizon,
            "replicas": replicas,
        }
        for model in ("deepar", "var", "anchored"):
            row[f"{model}_s"], row[f"{model}_gb"] = cost(
                folder, "train", f"model={model}", *data, *BRIEF, "samples=20"
            )
        rows.append(row)
    show(rows)


def full(folder: Path) -> None:
    """Made-up panels of the full electricity and traffic data's sizes, with their seven windows."""
    for series, length in ((321, 26_304), (862, 17_544)):
        data = [*wide_file(folder, series, length), "dataset.horizon=24", "dataset.windows=7", *BRIEF]
        costs = {
            model: cost(folder, "train", f"model={model}", *data)
            for model in ("wavenet", "deepar_published", "var")
        }
        show([{"series": series, "model": model, **one._asdict()} for model, one in costs.items()])


def commands(folder: Path) -> None:
    run, scenario = folder / "run", folder / "cut.csv"
    scenario.write_text("unique_id,column,start,end,op,value\n,price,,,multiply,0.9\n")
    audit = "import cfbench; cfbench.audit(cfbench.VAR(), 'demand')"
    costs = {
        "--help": python_cost(["-m", "cfbench", "--help"]),
        "train model=var dataset=demand": python_cost(
            ["-m", "cfbench", "train", "model=var", "dataset=demand", f"out={run}"]
        ),
        "the same in Python, unsaved": python_cost(["-c", audit]),
        "evaluate": cost(folder, "evaluate", f"run={run}"),
        "whatif": cost(folder, "whatif", f"run={run}", f"scenario={scenario}"),
        "report": cost(folder, "report", f"runs={run}"),
        "discover dataset=time_varying": cost(folder, "discover", "dataset=time_varying", "dataset.series=5"),
        "train": cost(folder, "train"),
    }
    show([{"command": command, **one._asdict()} for command, one in costs.items()])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sizes, full, commands)}
    with tempfile.TemporaryDirectory() as scratch:
        for chosen in sys.argv[1:] or parts:
            parts[chosen](Path(scratch))
