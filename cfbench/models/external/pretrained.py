"""What pretrained models share: nothing is trained, so their replicas are different sets of weights."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType

import torch

from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import InputError, require_count
from cfbench.models.external.extras import optional
from cfbench.models.external.leakage import TrainedUntil
from cfbench.models.external.replica import ExternalReplica, external_code, unused_note
from cfbench.models.interface import FitSettings, Forecast, Forecaster, Replica, State, Training

type Predictor = Callable[[Query], Forecast]


class Pretrained(Forecaster):
    """`weights` are names on the Hugging Face Hub, or folders: one replica each, up to `replicas`."""

    replicas_differ_by = "pretrained weights"
    title: str
    library: str  # also the name of cfbench's extra
    official: str  # the pattern of its publisher's names
    roles: tuple[str, ...] = ()  # of the covariates that it reads
    notes: tuple[str, ...] = ()

    def __init__(self, weights: str | Sequence[str], trained_until: TrainedUntil) -> None:
        self.weights = [str(one) for one in (weights if isinstance(weights, list | tuple) else [weights])]
        require_count("The number of model.weights", len(self.weights))
        self.trained_until = trained_until

    @abstractmethod
    def load(self, library: ModuleType, weights: str, device: torch.device, download: bool) -> Predictor: ...

    def fit(self, train: Panel, settings: FitSettings) -> list[Replica]:
        read = [name for name, covariate in train.covariates.items() if covariate.role in self.roles]
        notes = unused_note(self.title, [name for name in train.covariates if name not in read]) + self.notes
        return [
            self._replica({"index": index, "notes": notes, "read": read}, settings.training, download=True)
            for index in range(min(settings.replicas, len(self.weights)))
        ]

    def restore(self, state: State, training: Training) -> Replica:
        # A saved config must neither start a download nor have a stranger's model files read.
        if not self._is_official(self.weights[state["index"]]):
            raise InputError(
                f"Of {self.title}, only its publisher's own weights are reloaded from a run folder."
            )
        return self._replica(state, training, download=False)

    def _replica(self, state: State, training: Training, download: bool) -> Replica:
        weights, library = self.weights[state["index"]], optional(self.library)
        with external_code(f"Loading {weights}", "weights"):
            predictor = self.load(library, weights, training.device, download)
        replica = PretrainedReplica(predictor, weights, state, self._is_official(weights))
        replica.trained_until = self.trained_until
        return replica

    def _is_official(self, weights: str) -> bool:
        return bool(re.fullmatch(self.official, weights)) and not Path(weights).exists()


class PretrainedReplica(ExternalReplica):
    def __init__(self, predictor: Predictor, name: str, state: State, reloads: bool) -> None:
        super().__init__(name, state["index"], state.get("read", ()))
        self.predictor, self._state, self.notes = predictor, state if reloads else None, state["notes"]

    def ask(self, query: Query, samples: int) -> Forecast:
        return self.predictor(query)

    def state(self) -> State | None:
        return self._state
