"""The replicas of one fit, which answer each query together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from cfbench import pool
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import InputError, ModelError, some_of
from cfbench.models.external.replica import ExternalReplica
from cfbench.models.interface import Forecast, Replica
from cfbench.randomness import Uniforms


@dataclass(frozen=True)
class Ensemble:
    replicas: Sequence[Replica]
    parallel: bool = False  # whether replicas run side by side, instead of each one's chunks of series

    @property
    def takes_forced_values(self) -> bool:
        return all(replica.takes_forced_values for replica in self.replicas)

    @property
    def notes(self) -> list[str]:
        return [note for replica in self.replicas for note in replica.notes]

    def jackknife(self, train: Panel) -> Ensemble:
        """The refits behind an effect's confidence interval; empty for a model without any."""
        return Ensemble(self.replicas[0].jackknife(train), parallel=True)

    def observing(self, history: Panel) -> Ensemble:
        """The ensemble for one forecast origin, which then treats every condition alike.

        Closures, spikes and shifts are found in the history as it was observed. So an edit is never taken
        for one of those, and reaches the model at its full size.
        """
        shared: dict[Any, Any] = {}
        return replace(self, replicas=[replica.observing(history, shared) for replica in self.replicas])

    def forecast(self, queries: Sequence[Query], uniforms: Sequence[Uniforms]) -> list[Forecast]:
        """Each replica's forecast of its own query, from its own random numbers."""
        if any(query.forced is not None for query in queries) and not self.takes_forced_values:
            raise InputError(
                "This model takes edits to the history only. "
                "To force future values, use var, anchored or ssm."
            )

        def one(index: int) -> Forecast:
            forecast = self.replicas[index].forecast(queries[index], uniforms[index])
            self._require_finite(index, forecast, queries[index].history)
            return forecast

        indices = range(len(self.replicas))
        return pool.run(one, indices) if self.parallel else list(map(one, indices))

    def _require_finite(self, index: int, forecast: Forecast, history: Panel) -> None:
        finite = (
            torch.stack([part.flatten(1).sum(1) for part in forecast if part is not None]).isfinite().all(0)
        )
        if finite.all():
            return
        replica, names = (
            self.replicas[index],
            [history.ids[row] for row in (~finite).nonzero()[:, 0].tolist()],
        )
        who = replica.name if isinstance(replica, ExternalReplica) else f"Replica {index}"
        has_gaps = replica.is_external and not history.observed[~finite].all()
        hint = " A history holds NaN in its gaps, and before the series starts." * has_gaps
        raise ModelError(f"{who} forecast NaN or infinity for the series {some_of(names)}.{hint}")
