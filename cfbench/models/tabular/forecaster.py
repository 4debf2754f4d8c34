"""Any regressor as a direct forecaster: it learns each step ahead from lags, calendar and covariates."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from cfbench import pool, progress
from cfbench.data.edits import Query
from cfbench.data.groups import groupings
from cfbench.data.panel import Panel
from cfbench.errors import InputError, require_count, require_flags
from cfbench.models import summaries
from cfbench.models.external.replica import external_code
from cfbench.models.interface import FitSettings, Forecaster, Replica, State, Training, with_choices
from cfbench.models.transformed import Prediction, TransformedReplica
from cfbench.preprocessing.covariates import Coding
from cfbench.preprocessing.direct import DirectRows, DirectSpec, DirectTable
from cfbench.preprocessing.levers import COMPARABLE
from cfbench.preprocessing.target import ADJUSTMENTS, Encoded, TargetTransform, TransformSettings
from cfbench.randomness import Uniforms, key_to_seed, stream

FOLDS, BLOCKS = 8, 40  # a replica leaves out one fold of the blocks of dates
MOST_LABELS = 32  # an id part with more is no input
TRAINING_VALUES, ROWS_PER_CHUNK = 2_000_000, 50_000
FEWEST_ROWS = 4


class Tabular(Forecaster):
    """`regressor` is scikit-learn's, or has its interface. It is cloned for each step ahead.

    With `stacked`, one clone learns all steps, which suits trees. `rows` is the most that a replica learns
    from, over all steps. Each replica leaves out other dates, and its errors there give its intervals.
    `TransformSettings` explains `log` and `adjust`.
    """

    replicas_differ_by = "dates left out"
    is_described = False
    runs_in_pool = False  # a user's regressor has threads of its own, and shares the global generators

    def __init__(
        self,
        regressor: Any,
        stacked: bool = False,
        rows: int = 400_000,
        log: bool | None = None,
        adjust: Sequence[str] = ADJUSTMENTS,
    ) -> None:
        if isinstance(regressor, type) or not all(hasattr(regressor, name) for name in ("fit", "predict")):
            raise InputError("Tabular takes a regressor with fit and predict, such as sklearn's Ridge().")
        self.regressor = regressor
        self.configure(stacked, rows, log, adjust)

    def configure(self, stacked: bool, rows: int, log: bool | None, adjust: Sequence[str]) -> None:
        require_flags(stacked=stacked)
        require_count("model.rows", rows, least=100, most=20_000_000)
        self.stacked, self.rows, self.transform = stacked, rows, TransformSettings(log, adjust)

    def trained(self, features: Tensor, outcomes: Tensor, sparse: Tensor, seed: int) -> Any:
        """`sparse` [rows] marks intermittent series, whose mean needs the squared error."""
        from sklearn.base import clone

        with external_code(type(self.regressor).__name__, seed):  # which seeds a random_state of None
            model = clone(self.regressor, safe=False)
            model.fit(features.double().numpy(), outcomes.double().numpy())
        return model

    def predicted(self, model: Any, features: Tensor) -> Tensor:
        with external_code(type(model).__name__, "predict"):
            return torch.tensor(np.ravel(model.predict(features.double().numpy())), dtype=torch.float64)

    def saved(self, model: Any) -> Any:
        """Tensors or plain values. A user's regressor has none: only a pickle could hold it."""
        return None

    def loaded(self, saved: Any) -> Any:
        return saved

    def each[Job, Done](self, work: Callable[[Job], Done], jobs: Sequence[Job]) -> list[Done]:
        return pool.run(work, jobs) if self.runs_in_pool else list(map(work, jobs))

    def fit(self, train: Panel, settings: FitSettings) -> list[Replica]:
        transform, train = _on_comparable_scales(*TargetTransform.fit(train, self.transform, "short"))
        labels = [name for name in groupings(train) if name not in train.covariates]
        labels = [name for name in labels if len(train.id_parts[name].categories or ()) <= MOST_LABELS]
        coding = Coding.learn(_with_labels(train, labels), log_target=bool(transform.log.any()))
        spec = DirectSpec.choose(train, settings.horizon, coding.width("known") + coding.width("past"))
        spec, horizon = spec.tuned(train, settings.horizon), settings.horizon
        spans = [range(horizon)] if self.stacked else [range(step, step + 1) for step in range(horizon)]

        among = slice(None, None, -(-train.values.numel() // TRAINING_VALUES))
        sample, sparse = train.select(among), transform.intermittent[among]
        table = _table(Query(sample, 0), spec, coding, spec.units(sample))
        shift = int(torch.randint(FOLDS, (), generator=stream(settings.seed, "folds")))
        block = max(sample.typical_length() // BLOCKS, 1)

        def fitted(job: tuple[int, range]) -> tuple[Any, Tensor]:
            """A regressor, and the steps, errors and variations [3, rows] on the dates left out."""
            key = (settings.seed, job[0], job[1].start)
            rows = DirectRows.sampled(
                sample.observed, job[1], max(self.rows // len(spans), 100), stream(*key)
            )
            left_out = (rows.origins + rows.steps) // block % FOLDS == (shift + job[0]) % FOLDS
            kept, held = rows.where(~left_out), rows.where(left_out) if left_out.any() else rows
            if len(kept.series) < FEWEST_ROWS:
                raise InputError(f"The training data is too short to learn step {job[1].stop} directly.")
            model = self.trained(
                table.features(kept), table.outcomes(kept), sparse[kept.series], key_to_seed(*key) % 2**31
            )
            errors = (table.outcomes(held) - self.predicted(model, table.features(held))) * table.units[
                held.series
            ]
            advance(1)
            return model, torch.stack([held.steps, errors, table.variation(held)])

        jobs = [(replica, span) for replica in range(settings.replicas) for span in spans]
        with progress.task("Fitting", len(jobs)) as advance:
            fits = self.each(fitted, jobs)
        shared = {"transform": transform.state(), "spec": tuple(spec), "coding": coding.state()}
        replicas = []
        for start in range(0, len(fits), len(spans)):
            models, errors = zip(*fits[start : start + len(spans)], strict=True)
            replicas.append(TabularReplica(self, shared | _spread(torch.cat(errors, 1), horizon), models))
        return with_choices(
            replicas, model={"lags": spec.lags, "naive_lag": spec.naive_lag} | transform.chosen()
        )

    def extended(self, replicas: Sequence[Replica], panel: Panel, settings: FitSettings) -> list[Replica]:
        """The same regressors, behind a transform of the new series."""
        fitted = cast(Sequence[TabularReplica], replicas)
        like = fitted[0].transform
        transform, _ = _on_comparable_scales(*like.for_series(panel, self.transform, "short"), like)
        return [
            TabularReplica(self, one.fitted | {"transform": transform.state()}, one.models) for one in fitted
        ]

    def restore(self, state: State, training: Training) -> Replica:
        return TabularReplica(self, state, list(map(self.loaded, state["models"])))


class TabularReplica(TransformedReplica):
    def __init__(self, model: Tabular, fitted: State, models: Sequence[Any]) -> None:
        self.model, self.fitted, self.models = model, fitted, models
        self.spec, self.coding = DirectSpec(*fitted["spec"]), Coding.restore(fitted["coding"])
        self.reach = len(fitted["growth"])
        super().__init__(TargetTransform.restore(fitted["transform"]), self.coding.notes())

    def predict(self, encoded: Encoded, uniforms: Uniforms) -> Prediction:
        query, horizon, spec = encoded.query, encoded.query.horizon, self.spec
        if horizon > self.reach:
            raise InputError(f"This model was trained for {self.reach} steps ahead, not {horizon}.")
        units, query = spec.units(query.history), replace(query, history=query.history.last(2 * spec.reach))
        spans = [range(horizon)] if self.model.stacked else [range(h, h + 1) for h in range(horizon)]

        def of(among: slice) -> Tensor:
            part = query.select(among)
            table, means = _table(part, spec, self.coding, units[among]), []
            for model, span in zip(self.models, spans, strict=False):
                rows = DirectRows.ahead(part.history.series, part.history.length, span)
                mean = table.forecasts(rows, self.model.predicted(model, table.features(rows)))
                means.append(torch.stack([mean, table.variation(rows)]).view(2, -1, len(span)))
            return torch.cat(means, 2)

        chunks = pool.chunks(query.history.series, ROWS_PER_CHUNK // (len(spans[0]) + spec.reach // 8))
        mean, variation = torch.cat(self.model.each(of, chunks), 1)
        std = (variation + self.fitted["least"]) * self.fitted["growth"][:horizon]
        quantiles = mean[..., None] + std[..., None] * self.fitted["shape"]
        return Prediction.gaussian(mean, std, encoded.log_scale)._replace(quantiles=quantiles)

    def state(self) -> State | None:  # type: ignore[override]
        models = list(map(self.model.saved, self.models))
        return None if models[0] is None else self.fitted | {"models": models}


def _spread(held_out: Tensor, horizon: int) -> State:
    """error = (variation + least) × growth[step] × a draw with the quantiles `shape`."""
    steps, errors, variation = held_out
    least = float(variation.median()) / 4 + 1e-9
    errors, steps = errors / (variation + least), steps.long()
    growth = steps.bincount(errors.abs(), horizon) / steps.bincount(minlength=horizon) * (math.pi / 2) ** 0.5
    growth = growth.nan_to_num(float(growth.nanmean())).clamp(min=1e-12)
    return {"least": least, "growth": growth, "shape": summaries.sample_quantiles(errors / growth[steps])}


def _table(query: Query, spec: DirectSpec, coding: Coding, units: Tensor) -> DirectTable:
    history = query.history
    labels = [column.name for column in coding.columns if column.name not in history.covariates]
    covariates = coding.apply(replace(query, history=_with_labels(history, labels)))
    return DirectTable(spec, history.with_gaps(), covariates, history.ends, units)


def _with_labels(panel: Panel, labels: Sequence[str]) -> Panel:
    return replace(panel, covariates={**panel.covariates, **{name: panel.id_parts[name] for name in labels}})


def _on_comparable_scales(
    transform: TargetTransform, train: Panel, like: TargetTransform | None = None
) -> tuple[TargetTransform, Panel]:
    """Beside logarithms the unit is a percentage. Otherwise series near the usual scale share it.

    That is `like`'s, if given. One regressor then sees a lever's effect at one size.
    """
    scale = transform.scale
    shared = scale / (scale / (like or transform).scale.nanmedian()).clamp(1 / COMPARABLE, COMPARABLE)
    return transform.rescaled(
        train, transform.loc, scale / transform.effect_unit() if transform.log.any() else shared
    )
