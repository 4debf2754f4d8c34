"""A published network as a forecaster. It sees the target as it is, and trains as GluonTS 0.17 does."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cfbench import pool
from cfbench.data import masked
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import require_number, some_of
from cfbench.models import summaries
from cfbench.models.interface import FitSettings, Forecast, Replica, State, Training
from cfbench.models.neural import global_generator
from cfbench.models.neural.batches import Origins
from cfbench.models.neural.decoding import series_chunks
from cfbench.models.neural.published.windows import PublishedSpec, RawSeries, Reach, ScaledWindows
from cfbench.models.neural.recipe import NetworkForecaster, Recipe, ReplicaModel, Sampler
from cfbench.preprocessing.covariates import Coding
from cfbench.preprocessing.seasons import gluonts_lags, usable_lags
from cfbench.randomness import Uniforms

WEIGHT_DECAY = 1e-8


class PublishedModel(ReplicaModel):
    stackable = True
    spec: PublishedSpec
    reach: Reach
    outputs: int  # at each step

    @abstractmethod
    def scale(self, mean_size: Tensor, is_observed: Tensor) -> Tensor:
        """Each window's, from its context's mean absolute value and whether it has any; all [batch]."""

    @abstractmethod
    def sample(self, windows: ScaledWindows, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        """Scaled paths [horizon, series, samples], and the mean of each step's conditional means.

        `uniforms` is [horizon, 2, series, samples].
        """


class PublishedNetwork(NetworkForecaster):
    """100 epochs of 50 batches, of which the one with the least training loss is kept."""

    most_steps = 5000
    learning_rate = 0.001
    keeps_best_epoch = True

    def __init__(self, clip_norm: float) -> None:
        require_number("model.clip_norm", clip_norm, positive=True)
        self.clip_norm = clip_norm

    @abstractmethod
    def model(self, spec: PublishedSpec) -> PublishedModel: ...

    def build(self, spec: PublishedSpec, seed: int, replica: int) -> PublishedModel:
        with global_generator.keyed(seed, replica, "weights"):
            return self.model(spec)

    def recipe(self, train: Panel, horizon: int) -> Recipe:
        return PublishedRecipe(self, train, horizon)

    def optimizer(self, parameters: Iterable[Tensor], lr: float) -> torch.optim.Optimizer:
        return torch.optim.Adam(parameters, lr, weight_decay=WEIGHT_DECAY, fused=True)

    def scheduler(self, optimizer: torch.optim.Optimizer, total_steps: int) -> Any:
        return torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=10)

    def extended(self, replicas: Sequence[Replica], panel: Panel, settings: FitSettings) -> list[Replica]:
        return list(replicas)

    def restore(self, state: State, training: Training) -> Replica:
        model = self.build(PublishedSpec.restore(state["spec"]), seed=0, replica=0)
        model.load_state_dict(state["weights"])
        return PublishedReplica(model, state["notes"], training.device)


class PublishedRecipe(Recipe):
    def __init__(self, network: PublishedNetwork, train: Panel, horizon: int) -> None:
        clock = train.clock
        self.network, self.train = network, train
        self.spec = PublishedSpec(
            horizon=horizon,
            lags=gluonts_lags(clock) or usable_lags(train),
            calendar_features=clock.calendar(np.arange(1)).shape[1],
            season=_longest_season(train),
            mean_size=float(masked.mean(train.values.abs().flatten(), train.observed.flatten())) or 1.0,
            has_negatives=not train.never_negative(),
            coding=Coding.learn(train, ("known", "static")),
        )
        self.chosen = {"context": self.model(0, 0).reach.context}
        past = [name for name, covariate in train.covariates.items() if covariate.role == "past"]
        ignored = [f"The published networks read no past-only covariate, so {some_of(past)} has no effect."]
        self.notes = (*self.spec.coding.notes(), *ignored * bool(past))

    def model(self, seed: int, replica: int) -> PublishedModel:
        return self.network.build(self.spec, seed, replica)

    def sampler(self, start: int, stop: int, device: torch.device, training: bool) -> Sampler:
        """Every origin with a whole horizon after it is as likely, from a series' very first step on.

        As GluonTS does, training passes through the series in turn, for one window of each on average. That
        matters: in a mixed batch, the smoothest series' large gradients would have all the others' clipped.
        """
        model, horizon = self.model(0, 0), self.spec.horizon
        series = RawSeries(Query(self.train, 0), self.spec, model.reach, horizon, device)
        earliest = self.train.first_observed().clamp(start, stop - 1)
        choices = (stop - horizon + 1 - earliest).clamp(min=1)
        weights = (choices * self.train.observed[:, start:stop].any(1)).double()
        offsets = torch.arange(-model.reach.inputs, horizon)
        origins = Origins(weights, earliest, choices, offsets, start, stop).to(device)

        def examples(uniforms: Tensor, places: Tensor | None) -> ScaledWindows:
            which = uniforms[0] if places is None else (places / self.train.series).frac()
            rows, columns, counted = origins.draw(torch.stack([which, uniforms[1]]))
            return series.windows(rows, columns, model.scale, counted)

        return examples

    def replica(self, model: PublishedModel, device: torch.device) -> Replica:
        return PublishedReplica(model, self.notes, device)

    def steps(self, batch_size: int) -> int:
        return self.network.most_steps


def _longest_season(train: Panel) -> int:
    """GluonTS's WaveNet means to take the week of hourly data."""
    clock = train.clock
    return clock.week if clock.season == 24 and clock.week else clock.season


class PublishedReplica(Replica):
    serves_any_series = True

    def __init__(self, model: PublishedModel, notes: Sequence[str], device: torch.device) -> None:
        self.model, self.notes, self.device = model.to(device).eval(), tuple(notes), device

    def forecast(self, query: Query, uniforms: Uniforms) -> Forecast:
        chunks = series_chunks(query, uniforms.samples, self.model.outputs, self.device)
        return summaries.joined(
            pool.run(lambda rows: self._forecast(query.select(rows), uniforms.select(rows)), chunks)
        )

    @torch.inference_mode()
    def _forecast(self, query: Query, uniforms: Uniforms) -> Forecast:
        model, rows = self.model, torch.arange(query.history.series, device=self.device)
        series = RawSeries(query, model.spec, model.reach, query.horizon, self.device)
        windows = series.windows(rows, torch.full_like(rows, query.history.length), model.scale)
        paths, means = model.sample(windows, uniforms.by_step(query.horizon, 2, self.device))
        scale, quantiles = windows.scale[:, None], summaries.sample_quantiles(paths.transpose(0, 1))
        return Forecast((scale * means.T).cpu(), (scale[..., None] * quantiles).cpu())

    def state(self) -> State:
        weights = {name: tensor.cpu() for name, tensor in self.model.state_dict().items()}
        return {"spec": self.model.spec.state(), "notes": self.notes, "weights": weights}
