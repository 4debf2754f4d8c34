"""Chronos-Bolt (Ansari et al., 2024): pretrained, so its replicas are different sets of weights."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from cfbench import pool
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import InputError, require_count
from cfbench.models.external.leakage import TrainedUntil
from cfbench.models.external.replica import ExternalReplica, external_code, unused_note
from cfbench.models.interface import LEVELS, FitSettings, Forecast, Forecaster, Replica, State, Training

SERIES_PER_BATCH = 64


class ChronosBolt(Forecaster):
    """`weights` are names on the Hugging Face Hub, or folders: one replica each, up to `replicas`."""

    replicas_differ_by = "pretrained weights"

    def __init__(
        self,
        weights: str | Sequence[str] = ("amazon/chronos-bolt-tiny", "amazon/chronos-bolt-small"),
        trained_until: TrainedUntil = None,
    ) -> None:
        self.weights = [str(one) for one in (weights if isinstance(weights, list | tuple) else [weights])]
        require_count("The number of model.weights", len(self.weights))
        self.trained_until = trained_until

    def fit(self, train: Panel, settings: FitSettings) -> list[Replica]:
        notes = unused_note("Chronos-Bolt", train.covariates)
        notes += ("Chronos-Bolt gives no mean, so its median stands in.",)
        return [
            self._replica({"index": index, "notes": notes}, settings.training, download=True)
            for index in range(min(settings.replicas, len(self.weights)))
        ]

    def restore(self, state: State, training: Training) -> Replica:
        # A saved config must neither start a download nor have a stranger's model files read.
        if not _is_official(self.weights[state["index"]]):
            raise InputError("Of Chronos-Bolt, only Amazon's own weights are reloaded from a run folder.")
        return self._replica(state, training, download=False)

    def _replica(self, state: State, training: Training, download: bool) -> Replica:
        try:
            from chronos.chronos_bolt import ChronosBoltModelForForecasting, ChronosBoltPipeline
        except ImportError as error:
            raise InputError(
                "Chronos-Bolt is optional. In a clone of cfbench, run: pip install '.[chronos]'"
            ) from error
        weights = self.weights[state["index"]]
        with external_code(f"Loading {weights}", "weights"):
            network = ChronosBoltModelForForecasting.from_pretrained(
                weights, use_safetensors=True, local_files_only=not download
            )
        replica = ChronosReplica(ChronosBoltPipeline(network.to(training.device)), weights, state)
        replica.trained_until = self.trained_until
        return replica


class ChronosReplica(ExternalReplica):
    def __init__(self, pipeline: Any, name: str, state: State) -> None:
        super().__init__(name, state["index"])
        self.pipeline, self._state, self.notes = pipeline, state, state["notes"]

    def ask(self, query: Query, samples: int) -> Forecast:
        history = query.history.last(min(query.history.length, self.pipeline.model_context_length))
        context = history.with_gaps().float()
        batches = [
            self.pipeline.predict_quantiles(context[rows], query.horizon, list(LEVELS))[0]
            for rows in pool.chunks(history.series, SERIES_PER_BATCH)
        ]
        return Forecast(None, torch.cat(batches).double())

    def state(self) -> State | None:
        return self._state if _is_official(self.name) else None


def _is_official(weights: str) -> bool:
    return bool(re.fullmatch(r"amazon/chronos-bolt-\w+", weights)) and not Path(weights).exists()
