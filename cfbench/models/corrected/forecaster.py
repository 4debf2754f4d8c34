"""`cfbench.Corrected` and `correct=[price]`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from cfbench import progress
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.data.readers.layout import names_in
from cfbench.data.task import Dataset
from cfbench.errors import InputError
from cfbench.models.corrected.correction import Correction
from cfbench.models.external.ensemble import as_forecaster
from cfbench.models.interface import FitSettings, Forecast, Forecaster, Replica, State, Training
from cfbench.randomness import Uniforms


class Corrected(Forecaster):
    """`forecaster` is anything that `cfbench.audit` takes, and `levers` are known covariates.

    Their effects are measured on the training data alone: by its experiment where it has one.
    """

    def __init__(self, forecaster: Any, levers: Sequence[str] | str) -> None:
        self.given, self.base, self.levers = forecaster, as_forecaster(forecaster), names_in(levers)
        if not self.levers:
            raise InputError("Name the levers to correct, as in levers=['price'].")
        self.replicas_differ_by, self.links_series = self.base.replicas_differ_by, self.base.links_series
        self.is_described = self.base.is_described

    def fit(self, train: Panel, settings: FitSettings) -> list[Replica]:
        training = Dataset("training", train, settings.horizon, windows=0, instruments=settings.instruments)
        with progress.task("Measuring effects", None):
            correction = Correction.fit(training, self.levers)
        replicas = self.base.fit(train, replace(settings, instruments={}))
        return [CorrectedReplica(replica, correction) for replica in replicas]

    def extended(self, replicas: Sequence[Replica], panel: Panel, settings: FitSettings) -> list[Replica]:
        """A new series gets the pooled effect."""
        corrected = cast(Sequence[CorrectedReplica], replicas)
        bases = self.base.extended([one.base for one in corrected], panel, settings)
        return [CorrectedReplica(base, corrected[0].correction) for base in bases]

    def restore(self, state: State, training: Training) -> Replica:
        return CorrectedReplica(self.base.restore(state["base"], training), Correction(**state["correction"]))


class CorrectedReplica(Replica):
    def __init__(self, base: Replica, correction: Correction, remembers: bool = False) -> None:
        # At one origin, most questions differ only in the levers ahead, which the base model never sees.
        self.remembers = remembers
        self._first: tuple[Query, Uniforms, Forecast] | None = None
        self.base, self.correction, self.chosen = base, correction, base.chosen
        self.is_external, self.serves_any_series = base.is_external, base.serves_any_series
        self.trained_until = base.trained_until
        self.corrects = tuple(correction.scales[at]["column"] for at in correction.levers)

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*self.correction.notes, *self.base.notes)

    def observing(self, history: Panel, shared: dict[Any, Any]) -> Replica:
        return CorrectedReplica(self.base.observing(history, shared), self.correction, remembers=True)

    def forecast(self, query: Query, uniforms: Uniforms) -> Forecast:
        expected = self.correction.expected(query)
        return self.correction.applied(self._base_forecast(expected, uniforms), query, expected)

    def _base_forecast(self, expected: Query, uniforms: Uniforms) -> Forecast:
        if self._first:
            asked, numbers, forecast = self._first
            if (numbers.seed, numbers.samples) == (uniforms.seed, uniforms.samples) and asked.same_as(
                expected
            ):
                return forecast
        forecast = self.base.forecast(expected, uniforms)
        if self.remembers and not self._first:
            self._first = (expected, uniforms, forecast)
        return forecast

    def state(self) -> State | None:
        base = self.base.state()
        return None if base is None else {"base": base, "correction": vars(self.correction)}


def corrected(forecaster: Forecaster, levers: Sequence[str]) -> Forecaster:
    """As the setting `correct` says, which may name none."""
    return Corrected(forecaster, levers) if levers else forecaster
