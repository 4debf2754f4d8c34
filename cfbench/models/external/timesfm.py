"""Google's pretrained TimesFM 2.5 (Das et al. 2024), with the flags that its authors recommend."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType

import torch

from cfbench import pool
from cfbench.data.edits import Query
from cfbench.models.external.leakage import TrainedUntil
from cfbench.models.external.pretrained import Predictor, Pretrained
from cfbench.models.interface import Forecast

WEIGHTS = "google/timesfm-2.5-200m-pytorch"
SERIES_PER_BATCH = 32


class TimesFM(Pretrained):
    """It reads no covariates; `Corrected` gives it the levers' effects."""

    title, library, official = "TimesFM", "timesfm", WEIGHTS

    def __init__(self, weights: str | Sequence[str] = WEIGHTS, trained_until: TrainedUntil = None) -> None:
        super().__init__(weights, trained_until)

    def load(self, library: ModuleType, weights: str, device: torch.device, download: bool) -> Predictor:
        model = library.TimesFM_2p5_200M_torch.from_pretrained(
            weights, torch_compile=False, local_files_only=not download
        )
        network = model.model.to(device)
        network.device, network.device_count = device, 1  # left alone, it takes every GPU's share of a batch

        def forecast(query: Query) -> Forecast:
            history, ahead = query.history, -(-query.horizon // network.o) * network.o
            batches = len(pool.chunks(history.series, SERIES_PER_BATCH))
            settings = library.ForecastConfig(
                max_context=min(history.length, network.config.context_limit - ahead),
                max_horizon=ahead,
                per_core_batch_size=-(-history.series // batches),  # it pads the last batch
                normalize_inputs=True,
                use_continuous_quantile_head=ahead <= network.os,
                fix_quantile_crossing=True,
            )
            model.compile(settings)
            answer = torch.from_numpy(
                model.forecast(query.horizon, list(history.with_gaps().numpy()))[1]
            ).double()
            return Forecast(answer[..., 0], answer[..., 1:])

        return forecast
