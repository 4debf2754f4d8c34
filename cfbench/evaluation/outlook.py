"""The plain forecast from the end of the data: the same as a what-if answer's, with its quantiles."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import torch

from cfbench import progress
from cfbench.data.limits import MAX_FORECAST_CELLS
from cfbench.errors import require_count
from cfbench.evaluation import support
from cfbench.evaluation.basis import Basis
from cfbench.evaluation.engine import evaluate
from cfbench.evaluation.long_tables import SAVED_QUANTILES
from cfbench.evaluation.metrics.base import point_forecasts
from cfbench.evaluation.whatif import WhatIfSettings
from cfbench.models.ensemble import Ensemble


def outlook(basis: Basis, future: Any, settings: WhatIfSettings) -> tuple[pd.DataFrame, list[str]]:
    """The rows of forecast.csv, and notes. Means and quantiles are averaged over the replicas."""
    panel, horizon = basis.dataset.panel, settings.horizon or basis.dataset.horizon
    require_count(
        "Series × horizon × replicas", panel.series * horizon * len(basis.replicas), most=MAX_FORECAST_CELLS
    )
    included = basis.current(horizon)
    query, notes = basis.query(horizon, future, included)
    with progress.task("Forecasting", 1) as advance:
        numbers = basis.random_numbers(settings.seed, settings.samples)
        (plain,) = evaluate(Ensemble(basis.replicas), [query], [], numbers, advance=advance)
    kept, quantiles = (
        panel.select(included.nonzero()[:, 0]),
        [one.quantiles for one in plain.forecasts if one.quantiles is not None],
    )
    mean = point_forecasts(plain.forecasts).mean(0)
    levels = torch.stack(quantiles).mean(0) if quantiles else None
    columns = {"mean": mean} | {
        name: torch.nan * mean if levels is None else levels[..., level]
        for name, level in SAVED_QUANTILES.items()
    }
    table = pd.DataFrame(
        {
            "unique_id": np.array(kept.ids, dtype=object).repeat(horizon),
            "ds": kept.labels(torch.arange(horizon)),
        }
        | {name: values[included].flatten().numpy() for name, values in columns.items()}
    )
    told = [
        *basis.warnings,
        *basis.left_out(included),
        *notes,
        *support.unseen_categories(basis.train, query),
    ]
    return table, list(dict.fromkeys([*told, *plain.notes]))
