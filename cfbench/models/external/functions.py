"""Python functions as forecasters: on arrays, on long DataFrames, or one that fits either."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from cfbench.data.edits import Query
from cfbench.data.panel import Panel, decoded
from cfbench.errors import ModelError
from cfbench.models.external.frame_answers import read_answer
from cfbench.models.external.replica import ExternalReplica, summarised, unused_note
from cfbench.models.interface import Forecast


class ArrayReplica(ExternalReplica):
    called_as = "f(history: ndarray, horizon: int)"

    def __init__(self, function: Callable[..., Any], name: str, index: int, train: Panel) -> None:
        super().__init__(name, index)
        self.function = function
        self.notes = unused_note(name, train.covariates, " Only f(history_df, future_df) is given them.")

    def ask(self, query: Query, samples: int) -> Forecast:
        answer = self.function(query.history.with_gaps().numpy(), query.horizon)
        return _from_array(answer, self.name, query)


class FrameReplica(ExternalReplica):
    called_as = "f(history_df, future_df)"

    def __init__(
        self, function: Callable[..., Any], name: str, index: int, train: Panel, integer_ids: bool
    ) -> None:
        super().__init__(name, index, list(train.covariates))
        self.function, self.integer_ids = function, integer_ids

    def ask(self, query: Query, samples: int) -> Forecast:
        future = _future_frame(query)
        frames = (query.history.to_frame(), future.copy())
        answer = self.function(*(with_users_ids(frame, self.integer_ids) for frame in frames))
        if (
            hasattr(answer, "__arrow_c_stream__")
            and hasattr(answer, "columns")
            and not isinstance(answer, pd.DataFrame)
        ):
            answer = pa.table(answer).to_pandas(date_as_object=False)
        if isinstance(answer, pd.DataFrame):
            forecast, notes = read_answer(answer, future, query.horizon, self.name)
            self.notes = notes
            return forecast
        if np.shape(answer) == (len(future),):  # one value for each row, as a regressor's predict gives
            answer = np.asarray(answer).reshape(-1, query.horizon)
        return _from_array(answer, self.name, query)


def with_users_ids(frame: pd.DataFrame, integer_ids: bool) -> pd.DataFrame:
    """A panel's ids are text, but a function may look up the numbers that the user's table had."""
    return frame.astype({"unique_id": np.int64}) if integer_ids else frame


def _future_frame(query: Query) -> pd.DataFrame:
    history = query.history
    table: dict[str, Any] = {
        "unique_id": np.array(history.ids, dtype=object).repeat(query.horizon),
        "ds": history.labels(torch.arange(query.horizon)),
    }
    for name, covariate in history.covariates.items():
        if covariate.role != "past":
            values = query.future.get(name, covariate.values).expand(-1, query.horizon)
            table[name] = decoded(values.flatten(), covariate.categories)
    return pd.DataFrame(table)


def _from_array(answer: Any, name: str, query: Query) -> Forecast:
    array = np.asarray(answer.detach().cpu() if isinstance(answer, torch.Tensor) else answer)
    series, horizon = query.history.series, query.horizon
    samples = array[:, None] if array.ndim == 2 else array
    if array.dtype.kind not in "biuf":
        found = f"an array of {array.dtype}" if array.ndim else type(answer).__name__
    elif samples.ndim != 3 or samples.shape[::2] != (series, horizon) or not samples.size:
        found = f"the shape {list(array.shape)}"
    else:
        return summarised(samples)
    raise ModelError(
        f"{name} returned {found}. Return numbers of shape [series, samples, horizon], here "
        f"[{series}, samples, {horizon}], or [{series}, {horizon}] for a point forecast."
    )
