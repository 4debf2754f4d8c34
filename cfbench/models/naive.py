"""Seasonal naive: each step repeats the value one season earlier, with Gaussian intervals."""

from __future__ import annotations

import torch

from cfbench.data import masked
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import some_of
from cfbench.models import summaries
from cfbench.models.interface import FitSettings, Forecast, Forecaster, Replica, State, Training
from cfbench.randomness import Uniforms


class SeasonalNaive(Forecaster):
    """It learns nothing, so there is one replica and no disagreement to measure."""

    replicas_differ_by = "nothing"

    def fit(self, train: Panel, settings: FitSettings) -> list[Replica]:
        notes = [f"Seasonal naive does not use covariates, so it ignores {some_of(list(train.covariates))}."]
        return [NaiveReplica(train.never_negative(), tuple(notes if train.covariates else ()))]

    def restore(self, state: State, training: Training) -> Replica:
        return NaiveReplica(**state)


class NaiveReplica(Replica):
    reads_covariates, serves_any_series = False, True

    def __init__(self, non_negative: bool, notes: tuple[str, ...] = ()) -> None:
        self.non_negative, self.notes = non_negative, notes

    def forecast(self, query: Query, uniforms: Uniforms) -> Forecast:
        history, steps = query.history, torch.arange(query.horizon)
        # A series with under a season of history repeats its last value instead.
        lag = masked.seasonal_lag(history.observed, history.clock.season)[:, None]
        values = masked.filled(history.values, history.observed, history.clock.season)
        mean = values.gather(1, history.length - lag + steps % lag)
        variance = masked.seasonal_error(history.values, history.observed, history.clock.season, power=2)
        std = (variance[:, None] * (steps // lag + 1)).sqrt()
        forecast = Forecast(mean, summaries.gaussian_quantiles(mean, std))
        return forecast.not_below_zero() if self.non_negative else forecast

    def state(self) -> State:
        return {"non_negative": self.non_negative, "notes": self.notes}
