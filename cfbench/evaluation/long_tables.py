"""Forecasts and edits as long tables, with the user's own ids and dates."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from cfbench.data.task import Dataset
from cfbench.evaluation.evidence import Evidence
from cfbench.evaluation.results import COLUMNS
from cfbench.models.interface import HIGH, LOW, MEDIAN

SAVED_QUANTILES = {"q10": LOW, "q50": MEDIAN, "q90": HIGH}


def _places(dataset: Dataset, series: np.ndarray, window: np.ndarray | int, step: np.ndarray) -> pd.DataFrame:
    """Id, last date of the history and date of some steps of some windows."""
    panel = dataset.panel
    origin = panel.ends.numpy()[series] - (dataset.windows - window) * dataset.horizon
    ids = pd.Categorical.from_codes(series, pd.Index(panel.ids))
    return pd.DataFrame(
        {"unique_id": ids, "cutoff": panel.clock.labels(origin - 1), "ds": panel.clock.labels(origin + step)}
    )


class LongTables:
    """Filled one condition at a time, so that no condition's whole forecasts need be kept."""

    def __init__(self, dataset: Dataset, conditions: Sequence[str], replicas: int) -> None:
        self.dataset, self.conditions, self.replicas = dataset, conditions, replicas
        self.cells = (dataset.panel.series, dataset.windows, dataset.horizon)
        shape = (1 + len(SAVED_QUANTILES), len(conditions), replicas, *self.cells)
        self.summaries = torch.empty(shape, dtype=torch.float64)
        self.edited: list[pd.DataFrame] = []

    def add(self, condition: str, evidence: Evidence) -> None:
        """What a forecaster does not give is left empty."""
        for replica, forecast in enumerate(evidence.forecasts):
            block = self.summaries[:, self.conditions.index(condition), replica]
            block[0] = torch.nan if forecast.mean is None else forecast.mean
            for row, level in enumerate(SAVED_QUANTILES.values(), 1):
                block[row] = torch.nan if forecast.quantiles is None else forecast.quantiles[..., level]
        self.edited += [
            _places(self.dataset, edit.series.numpy(), window, edit.step.numpy()).assign(
                condition=condition, column=edit.column or "", value=edit.value.numpy()
            )
            for window, window_edits in enumerate(evidence.edits)
            for edit in window_edits
        ]

    def forecasts(self) -> pd.DataFrame:
        places = _places(self.dataset, *np.indices(self.cells).reshape(3, -1))
        blocks = np.arange(len(self.conditions) * self.replicas, dtype=np.int32)
        condition, replica = (part.repeat(len(places)) for part in np.divmod(blocks, self.replicas))
        columns = {
            **pd.concat([places] * len(blocks), ignore_index=True),
            "condition": pd.Categorical.from_codes(condition, pd.Index(self.conditions)),
            "replica": replica,
            **dict(zip(["mean", *SAVED_QUANTILES], self.summaries.flatten(1).numpy(), strict=True)),
        }
        return pd.DataFrame(columns, copy=False)

    def edits(self) -> pd.DataFrame:
        return (
            pd.concat(self.edited, ignore_index=True)
            if self.edited
            else pd.DataFrame(columns=COLUMNS["edits"])
        )
