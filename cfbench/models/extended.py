"""A fitted model, for a panel that also has series which it was not trained on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.models import summaries
from cfbench.models.interface import FitSettings, Forecast, Forecaster, Replica, Training
from cfbench.randomness import Uniforms

COMPANIONS = 100  # trained series beside the new ones, so that a model which pools has others to pool with
INHERITED = (
    "reads_covariates",
    "takes_forced_values",
    "forced_values_note",
    "refits",
    "interval_note",
    "is_external",
    "trained_until",
    "corrects",
)


class Coverage(NamedTuple):
    replica: Replica
    rows: Tensor  # of the panel, which it is asked about
    train: Panel


class ExtendedReplica(Replica):
    """The trained series keep their replica, and with it their answers. Another serves the new ones."""

    def __init__(self, trained: Coverage, added: Coverage) -> None:
        self.parts, own = (trained, added), trained.replica
        for name in INHERITED:
            setattr(self, name, getattr(own, name))

    @classmethod
    def of(
        cls,
        model: Forecaster,
        replicas: Sequence[Replica],
        train: Panel,
        panel: Panel,
        is_new: Tensor,
        horizon: int,
        training: Training,
    ) -> list[Replica]:
        """`panel` has `train`'s series and those marked `is_new` [series]."""
        old = (~is_new).nonzero()[:, 0]
        rows = is_new.clone().index_fill_(0, old[:: len(old) // COMPANIONS + 1], True).nonzero()[:, 0]
        # As long as the training data, so that a transform treats the season as it did there.
        sample = panel.select(rows).last(min(panel.length, train.length))
        added = model.extended(replicas, sample, FitSettings(horizon, len(replicas), training=training))
        return [
            cls(Coverage(one, old, train), Coverage(other, rows, sample))
            for one, other in zip(replicas, added, strict=True)
        ]

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.parts[0].replica.notes

    def observing(self, history: Panel, shared: dict[Any, Any]) -> Replica:
        return self._with([part.replica.observing(history.select(part.rows), shared) for part in self.parts])

    def forecast(self, query: Query, uniforms: Uniforms) -> Forecast:
        both = summaries.joined(
            [one.forecast(query.select(rows), uniforms.select(rows.numpy())) for one, rows, _ in self.parts]
        )
        (_, old, _), (_, asked, _) = self.parts
        places = torch.empty(query.history.series, dtype=torch.long)
        places[asked] = len(old) + torch.arange(len(asked))
        places[old] = torch.arange(len(old))
        return Forecast(*(None if field is None else field[places] for field in both))

    def jackknife(self, train: Panel) -> list[Replica]:
        refits = [part.replica.jackknife(part.train) for part in self.parts]
        if len(refits[0]) != len(refits[1]):  # a very short history has fewer groups of dates
            return []
        return [self._with(pair) for pair in zip(*refits, strict=True)]

    def _with(self, replicas: Sequence[Replica]) -> Replica:
        return ExtendedReplica(
            *(part._replace(replica=one) for part, one in zip(self.parts, replicas, strict=True))
        )
