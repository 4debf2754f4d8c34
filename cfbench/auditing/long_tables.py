"""Forecasts and edits as long tables, with the user's own ids and dates."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch

from cfbench.auditing.evidence import OBSERVATIONAL, Evidence
from cfbench.data.dataset import Dataset
from cfbench.models.interface import HIGH, LOW, MEDIAN

SAVED_QUANTILES = {"q10": LOW, "q50": MEDIAN, "q90": HIGH}
EDIT_COLUMNS = ["unique_id", "cutoff", "ds", "condition", "column", "value"]


def _places(dataset: Dataset, series: np.ndarray, window: np.ndarray | int, step: np.ndarray) -> pd.DataFrame:
    """Id, last date of the history and date of some steps of some windows."""
    panel = dataset.panel
    origin = panel.ends.numpy()[series] - (dataset.windows - window) * dataset.horizon
    ids = pd.Categorical.from_codes(series, pd.Index(panel.ids))
    return pd.DataFrame(
        {"unique_id": ids, "cutoff": panel.clock.labels(origin - 1), "ds": panel.clock.labels(origin + step)}
    )


def forecasts(evidence: Mapping[str, Evidence]) -> pd.DataFrame:
    """What a forecaster does not give is left empty."""
    dataset, replicas = evidence[OBSERVATIONAL].dataset, len(evidence[OBSERVATIONAL].replicas)
    cells = np.indices((dataset.panel.series, dataset.windows, dataset.horizon)).reshape(3, -1)
    places, blocks = _places(dataset, *cells), len(evidence) * replicas
    summaries = torch.full((1 + len(SAVED_QUANTILES), blocks, len(places)), torch.nan, dtype=torch.float64)
    for block, forecast in enumerate(forecast for one in evidence.values() for forecast in one.forecasts):
        if forecast.mean is not None:
            summaries[0, block] = forecast.mean.flatten()
        if forecast.quantiles is not None:
            summaries[1:, block] = forecast.quantiles.flatten(0, 2)[:, list(SAVED_QUANTILES.values())].T
    condition, replica = (
        part.repeat(len(places)) for part in np.divmod(np.arange(blocks, dtype=np.int32), replicas)
    )
    columns = {
        **pd.concat([places] * blocks, ignore_index=True),
        "condition": pd.Categorical.from_codes(condition, pd.Index(list(evidence))),
        "replica": replica,
        **dict(zip(["mean", *SAVED_QUANTILES], summaries.flatten(1).numpy(), strict=True)),
    }
    return pd.DataFrame(columns, copy=False)


def edits(evidence: Mapping[str, Evidence]) -> pd.DataFrame:
    parts = [
        _places(one.dataset, edit.series.numpy(), window, edit.step.numpy()).assign(
            condition=condition, column=edit.column or "", value=edit.value.numpy()
        )
        for condition, one in evidence.items()
        for window, window_edits in enumerate(one.edits)
        for edit in window_edits
    ]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=EDIT_COLUMNS)
