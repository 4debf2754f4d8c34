"""Amazon's pretrained Chronos-Bolt (Ansari et al. 2024) and Chronos-2 (Ansari et al. 2025)."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cfbench import pool
from cfbench.data.edits import Query
from cfbench.data.panel import Covariate
from cfbench.models.external.leakage import TrainedUntil
from cfbench.models.external.pretrained import Predictor, Pretrained
from cfbench.models.interface import LEVELS, Forecast

SERIES_PER_BATCH = 64


class ChronosBolt(Pretrained):
    title, library, official = "Chronos-Bolt", "chronos", r"amazon/chronos-bolt-\w+"
    notes = ("Chronos-Bolt gives no mean, so its median stands in.",)

    def __init__(
        self,
        weights: str | Sequence[str] = ("amazon/chronos-bolt-tiny", "amazon/chronos-bolt-small"),
        trained_until: TrainedUntil = None,
    ) -> None:
        super().__init__(weights, trained_until)

    def load(self, library: ModuleType, weights: str, device: torch.device, download: bool) -> Predictor:
        network = library.chronos_bolt.ChronosBoltModelForForecasting.from_pretrained(
            weights, use_safetensors=True, local_files_only=not download
        )
        pipeline = library.ChronosBoltPipeline(network.to(device))

        def forecast(query: Query) -> Forecast:
            history = query.history.last(min(query.history.length, pipeline.model_context_length))
            context = history.with_gaps().float()
            batches = [
                pipeline.predict_quantiles(context[rows], query.horizon, list(LEVELS))[0]
                for rows in pool.chunks(history.series, SERIES_PER_BATCH)
            ]
            return Forecast(None, torch.cat(batches).double())

        return forecast


class Chronos2(Pretrained):
    """It reads known and past covariates. Its mean is the integral of its 21 quantiles."""

    title, library, official = "Chronos-2", "chronos", r"amazon/chronos-2"
    roles = ("known", "past")

    def __init__(
        self, weights: str | Sequence[str] = "amazon/chronos-2", trained_until: TrainedUntil = None
    ) -> None:
        super().__init__(weights, trained_until)

    def load(self, library: ModuleType, weights: str, device: torch.device, download: bool) -> Predictor:
        network = library.Chronos2Model.from_pretrained(
            weights, use_safetensors=True, local_files_only=not download
        )
        pipeline = library.Chronos2Pipeline(network.to(device))
        levels = torch.tensor(pipeline.quantiles, dtype=torch.float64)
        edges = torch.cat([levels.new_zeros(1), (levels[1:] + levels[:-1]) / 2, levels.new_ones(1)])

        def forecast(query: Query) -> Forecast:
            answers = pipeline.predict(_tasks(query), query.horizon, batch_size=SERIES_PER_BATCH)
            quantiles = torch.cat(answers).double().mT.sort(-1).values  # [series, horizon, levels]
            return Forecast(
                quantiles @ edges.diff(), quantiles[..., list(map(pipeline.quantiles.index, LEVELS))]
            )

        return forecast


def _tasks(query: Query) -> list[dict[str, Any]]:
    """Chronos-2 takes covariates only as a dict for each series."""
    history = query.history

    def cells(covariate: Covariate, values: Tensor) -> np.ndarray:
        if covariate.categories is None:
            return values.float().numpy()
        return np.array([*covariate.categories, ""])[values.nan_to_num(-1).long().numpy()]

    past = {name: cells(c, c.values) for name, c in history.covariates.items()}
    future = {name: cells(history.covariates[name], values) for name, values in query.future.items()}
    return [
        {
            "target": target,
            "past_covariates": {name: lines[row] for name, lines in past.items()},
            "future_covariates": {name: lines[row] for name, lines in future.items()},
        }
        for row, target in enumerate(history.with_gaps().float().numpy())
    ]
