"""A fitted GluonTS predictor as a replica."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import torch

from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import InputError, ModelError
from cfbench.models import summaries
from cfbench.models.external.gluonts_fields import Codes, entries, field_of
from cfbench.models.external.replica import ExternalReplica, external_code, summarised, unused_note
from cfbench.models.interface import LEVELS, Forecast, State

SERIES_PER_CHUNK = 1024


class PredictorReplica(ExternalReplica):
    def __init__(
        self, predictor: Any, name: str, index: int, covariates: Sequence[str], codes: Codes | None = None
    ) -> None:
        super().__init__(name, index, covariates)
        self.predictor, self.codes = predictor, codes or {}
        self.saved: State | None = None

    @classmethod
    def on(
        cls,
        train: Panel,
        predictor: Any,
        name: str,
        index: int,
        device: torch.device,
        codes: Codes | None = None,
    ) -> PredictorReplica:
        """It is shown the covariates that it reads, and says which it does not."""
        if hasattr(predictor, "to") and torch.device(predictor.device).type != device.type:
            predictor = copy.deepcopy(predictor).to(device)  # the user's own stays where it is
        read = _covariates_read(predictor, name, train, codes or {})
        replica = cls(predictor, name, index, read, codes)
        replica.notes = unused_note(name, [column for column in train.covariates if column not in read])
        return replica

    def ask(self, query: Query, samples: int) -> Forecast:
        require_reach(self.predictor, self.name, query.horizon)
        dataset = entries(_stretched(query, self.predictor.prediction_length), self.codes)
        answers, parts = iter(self.predictor.predict(dataset, num_samples=samples)), []
        while chunk := list(islice(answers, SERIES_PER_CHUNK)):
            parts.append(self._summarised(chunk, query.horizon, samples))
        if (count := sum(len(part.point) for part in parts)) != len(dataset):
            raise ModelError(f"{self.name} returned {count:,} forecasts for {len(dataset):,} series.")
        return summaries.joined(parts)

    def state(self) -> State | None:
        return self.saved

    def _summarised(self, answers: list[Any], horizon: int, samples: int) -> Forecast:
        def stacked(arrays: list[Any]) -> np.ndarray:
            """[series, rows, horizon] from each answer's [rows, prediction length]."""
            array = np.stack(arrays)
            if array.ndim != 3 or array.shape[2] < horizon:
                raise ModelError(
                    f"{self.name} returned forecasts of shape {list(array.shape[2:])}, not [{horizon}]."
                )
            return array[..., :horizon]

        def tensor(arrays: list[Any]) -> torch.Tensor:
            return torch.from_numpy(stacked(arrays)).double().mT

        first = answers[0]
        if hasattr(first, "samples"):
            return summarised(stacked([answer.samples for answer in answers]))
        if hasattr(first, "distribution"):
            try:
                levels = torch.tensor(LEVELS, device=first.distribution.mean.device)[:, None]
                quantiles = tensor([answer.distribution.icdf(levels).cpu() for answer in answers])
            except NotImplementedError:  # torch's Poisson and Gamma have no inverse CDF
                return summarised(stacked([answer.to_sample_forecast(samples).samples for answer in answers]))
            return Forecast(tensor([answer.mean[None] for answer in answers])[..., 0], quantiles)
        keys = first.forecast_keys
        if len(set(keys) - {"mean"}) < 2:
            return Forecast(tensor([answer.mean[None] for answer in answers])[..., 0], None)
        given = tensor([answer.forecast_array for answer in answers])
        mean = given[..., keys.index("mean")] if "mean" in keys else None
        if all(str(level) in keys for level in LEVELS):
            return Forecast(mean, given[..., [keys.index(str(level)) for level in LEVELS]])
        return Forecast(mean, tensor([[answer.quantile(level) for level in LEVELS] for answer in answers]))


def require_reach(model: Any, name: str, horizon: int) -> None:
    """Of a GluonTS predictor or estimator."""
    if getattr(model, "lead_time", 0):
        raise InputError(f"{name} has a lead_time, but the audit's forecasts start at the next step.")
    if model.prediction_length < horizon:
        raise InputError(
            f"{name} has prediction_length {model.prediction_length}, shorter than the horizon of {horizon}."
        )


def _stretched(query: Query, horizon: int) -> Query:
    """For a predictor that looks further ahead than the query, known covariates keep their last values."""
    padding = (0, horizon - query.horizon)
    future = {name: torch.nn.functional.pad(v, padding, value=torch.nan) for name, v in query.future.items()}
    return replace(query, horizon=horizon, future=future)


def _covariates_read(predictor: Any, name: str, train: Panel, codes: Codes) -> list[str]:
    """Those whose field reaches the network. A predictor without a network is taken to read them all."""
    if not (train.covariates and hasattr(predictor, "input_transform") and hasattr(predictor, "input_names")):
        return list(train.covariates)
    query = Query(train.select(slice(1)), predictor.prediction_length)

    def inputs(changed: str | None) -> list[np.ndarray]:
        entry = entries(query, codes)[0]
        if changed:
            entry[changed] = 2 * np.abs(entry[changed]) + 1
        with external_code(name, "probe"):
            transformed = next(iter(predictor.input_transform([entry], is_train=False)))
        return [np.nan_to_num(transformed[key]) for key in predictor.input_names if key in transformed]

    fields = {column: field_of(c, column in codes) for column, c in train.covariates.items()}
    plain = inputs(None)
    read = {field for field in set(fields.values()) if not all(map(np.array_equal, plain, inputs(field)))}
    return [column for column, field in fields.items() if field in read]
