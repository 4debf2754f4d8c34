"""What the audit costs beside an outside forecaster: `python -m benchmarks.audit_overhead [gluonts|many]`."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import cfbench
from benchmarks.measure import python_cost, show

SERIES, STEPS, HORIZON = 100_000, 200, 24


def random_walks(series: int, steps: int) -> pd.DataFrame:
    values = 100 + np.random.default_rng(0).standard_normal((series, steps)).cumsum(1)
    dates = pd.date_range("2024-01-01", periods=steps, freq="h")
    columns = {
        "unique_id": np.arange(series).repeat(steps),
        "ds": np.tile(dates, series),
        "y": values.ravel(),
    }
    return pd.DataFrame(columns, copy=False)


def beside_gluonts() -> None:
    """Two DeepAR predictors on a panel of M4 Hourly's size. Their speed does not depend on their training."""
    from gluonts.model import Predictor
    from gluonts.torch import DeepAREstimator

    class Timed(Predictor):
        seconds = 0.0

        def __init__(self) -> None:
            super().__init__(48)
            estimator = DeepAREstimator("h", 48)
            self.inner = estimator.create_predictor(
                estimator.create_transformation(), estimator.create_lightning_module()
            )

        def predict(self, dataset: Any, **options: Any) -> Iterator[Any]:
            start = time.perf_counter()
            forecasts = list(self.inner.predict(dataset, **options))
            Timed.seconds += time.perf_counter() - start
            return iter(forecasts)

    predictors, data, audit = [Timed(), Timed()], random_walks(414, 1008), cfbench.audit
    start = time.perf_counter()
    audit(predictors, data, horizon=48, trained_until="cutoff")
    total = time.perf_counter() - start
    show([{"predictors s": Timed.seconds, "audit s": total, "added %": 100 * (total / Timed.seconds - 1)}])


def audit_many(samples: int) -> None:
    paths = np.random.default_rng(0).standard_normal((samples, HORIZON), np.float32).cumsum(1)

    def last_value(history: np.ndarray, horizon: int) -> np.ndarray:
        return history[:, -1, None, None].astype(np.float32) + paths

    def recent_mean(history: np.ndarray, horizon: int) -> np.ndarray:
        return history[:, -3:].mean(1, dtype=np.float32)[:, None, None] + paths

    cfbench.audit([last_value, recent_mean], random_walks(SERIES, STEPS), HORIZON, trained_until="cutoff")


def many_series() -> None:
    """In fresh processes, so the figures include start-up, the user's DataFrame and the samples."""
    rows = []
    for samples in (1, 100):
        cost = python_cost(["-c", f"from benchmarks.audit_overhead import audit_many; audit_many({samples})"])
        rows.append({"series": SERIES, "samples": samples, **cost._asdict()})
    show(rows)


if __name__ == "__main__":
    parts = {"gluonts": beside_gluonts, "many": many_series}
    for name in sys.argv[1:] or parts:
        parts[name]()
