"""On one GPU and M4 hourly: 32 replicas against 2, and the protocol against GluonTS's on the same card.

python -m benchmarks.gpu [replicas] [gluonts]
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

from benchmarks import against_gluonts
from benchmarks.measure import show


def replicas() -> None:
    """The whole protocol in a fresh process, start-up included."""
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for model in ("deepar", "wavenet", "transformer"):
            settings = Path(scratch), f"model={model}", "trainer.accelerator=gpu"
            few, many = (
                against_gluonts.measured("m4_hourly", *settings, f"replicas={count}")["seconds"]
                for count in (2, 32)
            )
            rows.append({"model": model, "seconds_for_2": few, "seconds_for_32": many, "ratio": many / few})
    show(rows)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["replicas", "gluonts"]
    if "replicas" in parts:
        replicas()
    if "gluonts" in parts:
        against_gluonts.main(["m4_hourly", "--accelerator", "gpu"])
