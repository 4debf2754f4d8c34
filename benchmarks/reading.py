"""Reading users' files: time beside pandas' own, growth with size, and refusals past the limits.

python -m benchmarks.reading [speed] [growth] [limits]
"""

from __future__ import annotations

import gzip
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.measure import Cost, seconds, show
from cfbench.data import limits
from cfbench.data.readers import read_panel, streams
from cfbench.errors import InputError

MEMORY_CAP = 1 << 30  # for a refusal, above what the imports take


def long_table(series: int, length: int) -> pa.Table:
    rows = np.arange(series * length)
    ids = pa.array([f"item_{at}" for at in range(series)]).take(rows // length)
    times = np.datetime64("2000-01-01T00", "s") + (rows % length).astype("m8[h]")
    return pa.table(
        {"unique_id": ids, "ds": times, "y": np.random.default_rng(0).gamma(2, 500, len(rows)).round(2)}
    )


def write_csv(table: pa.Table, path: Path) -> Path:
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
    return path


def speed(folder: Path) -> None:
    """Pandas stops at a table, with the dates still text; cfbench goes on to a checked panel."""
    table = long_table(2_000, 5_000)
    parquet.write_table(table, folder / "long.parquet")
    write_csv(table, folder / "long.csv")
    write_csv(table.take(np.random.default_rng(0).permutation(len(table))), folder / "shuffled.csv")
    values = table["y"].to_numpy().reshape(2_000, -1)
    wide = pa.table({"ds": table["ds"][:5_000], **{f"item_{at}": row for at, row in enumerate(values)}})
    write_csv(wide, folder / "wide.csv")
    del table
    rows = []
    for name in ("long.csv", "shuffled.csv", "wide.csv", "long.parquet"):
        theirs = seconds(partial(pd.read_csv if name.endswith("csv") else pd.read_parquet, folder / name), 2)
        ours = seconds(partial(read_panel, folder / name), 2)
        rows.append(
            {"10 million values": name, "pandas s": theirs, "cfbench s": ours, "ratio": ours / theirs}
        )
    show(rows)


def growth(folder: Path) -> None:
    rows = []
    for series, length in [(500, 1_000), (5_000, 1_000), (500, 10_000)]:
        cost = in_fresh_process(write_csv(long_table(series, length), folder / "grown.csv"), refused=False)
        base = Cost(rows[0]["s"], rows[0]["GB"]) if rows else cost
        ratios = {"time ratio": cost.seconds / base.seconds, "memory ratio": cost.peak_gb / base.peak_gb}
        rows.append({"series": series, "length": length, "s": cost.seconds, "GB": cost.peak_gb, **ratios})
    show(rows)


def refusals(folder: Path) -> None:
    count = limits.MAX_SERIES + 1
    many = pa.table(
        {"unique_id": np.repeat(np.arange(count), 2), "ds": np.tile([1, 2], count), "y": np.ones(2 * count)}
    )
    write_csv(many, folder / "too_many_series.csv")
    (folder / "too_long.csv").write_text(f"t,y\n1,5\n2,6\n{limits.MAX_LENGTH},7\n{limits.MAX_LENGTH + 1},8\n")
    spans = "".join(
        f"s{at},{step},1\n" for at in range(100) for step in (1, 2, limits.MAX_LENGTH - 1, limits.MAX_LENGTH)
    )
    (folder / "too_many_values.csv").write_text(f"unique_id,ds,y\n{spans}")
    with (folder / "too_large.csv").open("wb") as sparse:
        sparse.truncate(streams.MAX_FILE_BYTES + 1)
    member = gzip.compress(b"1,2,3,4\n" * (1 << 20))
    (folder / "too_large.csv.gz").write_bytes(member * (10 * streams.MAX_FILE_BYTES >> 23))
    costs = {path.name: in_fresh_process(path, refused=True) for path in sorted(folder.glob("too_*"))}
    show([{"refused": name, "s": cost.seconds, "GB": cost.peak_gb} for name, cost in costs.items()])


def in_fresh_process(path: Path, refused: bool) -> Cost:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(cost_of_reading, path, refused).result()


def cost_of_reading(path: Path, refused: bool) -> Cost:
    """Time and peak memory above those of the imports. For Linux."""
    before = memory("VmRSS")
    if refused:
        resource.setrlimit(resource.RLIMIT_DATA, (memory("VmData") + MEMORY_CAP,) * 2)
    start = time.perf_counter()
    try:
        read_panel(path)
    except InputError as error:
        if not refused or "limit" not in str(error):
            raise
    else:
        assert not refused, f"{path.name} was not refused"
    return Cost(time.perf_counter() - start, (memory("VmHWM") - before) / 1e9)


def memory(field: str) -> int:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024


if __name__ == "__main__":
    parts = {"speed": speed, "growth": growth, "limits": refusals}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
