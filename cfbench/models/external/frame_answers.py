"""Reading the long DataFrame that a function returns: points, quantiles or samples."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cfbench.errors import ModelError, some_of
from cfbench.models.external.replica import summarised
from cfbench.models.interface import LEVELS, Forecast

KEYS = ["unique_id", "ds"]
POINT_NAMES = ("mean", "yhat", "y")  # which to take among several columns
NIXTLA_SUFFIX = r"(-(lo|hi)-[\d.]+|-median|_ql0\.\d+)$"


def read_answer(
    answer: pd.DataFrame, future: pd.DataFrame, horizon: int, name: str
) -> tuple[Forecast, tuple[str, ...]]:
    """The forecast for the rows of `future`, in whatever order they came back, and notes on it."""
    answer = answer.reset_index([key for key in KEYS if key in answer.index.names] or None)
    if missing := [key for key in KEYS if key not in answer]:
        raise ModelError(f"{name} returned a DataFrame without {some_of(missing)}: {some_of(list(answer))}.")
    columns = [column for column in answer if column not in (*future, "sample", "cutoff", "index")]
    levels = {level: column for column in columns if (level := _level(str(column))) is not None}
    models = {
        re.sub(NIXTLA_SUFFIX, "", str(column)) for column in columns if re.search(NIXTLA_SUFFIX, str(column))
    }
    if (
        models
        and len(models := models | {str(c) for c in columns if _level(str(c)) is None} - {*POINT_NAMES}) > 1
    ):
        raise ModelError(
            f"{name} returned the columns of several models: {some_of(sorted(models))}. Return one model's. "
            "To compare them as replicas, give a list with a function for each."
        )
    others = [column for column in columns if column not in levels.values()]
    points = [column for column in POINT_NAMES if column in others][:1] or others
    if len(points) > 1 or not (points or levels):
        raise ModelError(
            f"{name} returned the columns {some_of(list(answer), 12)}. Call the forecast `mean`, and any "
            "quantiles q10, q50, q90 and so on."
        )
    rows = _rows(answer, future, name)

    def values(column: object) -> np.ndarray:
        """[series, samples, horizon]"""
        return (
            answer[column]
            .to_numpy(np.float64, na_value=np.nan)[rows]
            .reshape(-1, horizon, rows.shape[1])
            .swapaxes(1, 2)
        )

    if "sample" in answer and points:
        return summarised(values(points[0])), ()
    mean = torch.from_numpy(values(points[0])[:, 0]) if points else None
    given = {level: torch.from_numpy(values(column)[:, 0]) for level, column in levels.items()}
    if mean is not None:
        given.setdefault(0.5, mean)
    if min(given) > LEVELS[0] or max(given) < LEVELS[-1]:
        if 0.5 not in given:
            raise ModelError(f"{name} returned neither a mean nor a median.")
        note = f"{name}'s quantiles do not reach from 0.1 to 0.9, so they are not scored."
        return Forecast(given[0.5] if mean is None else mean, None), (note,) * (len(given) > 1)
    note = f"{name} gives only some of the deciles; the others are interpolated."
    return Forecast(mean, _deciles(given)), (note,) * (not set(LEVELS) <= set(given))


def _level(column: str) -> float | None:
    """Of q10, p10 or 0.1, and of Nixtla's Model-lo-80, Model-hi-80, Model_ql0.9 and Model-median."""
    if percent := re.fullmatch(r"[qp](\d\d?(?:\.\d+)?)", column):
        level = float(percent[1]) / (1 if percent[1].startswith("0.") else 100)
    elif side := re.fullmatch(r".*-(lo|hi)-(\d\d?(?:\.\d+)?)", column):
        level = 0.5 + float(side[2]) / (200 if side[1] == "hi" else -200)
    elif share := re.fullmatch(r"(?:.*_ql)?(0\.\d+)", column):
        level = float(share[1])
    else:
        return 0.5 if re.fullmatch(r"(.*-)?median", column) else None
    return round(level, 9) or None


def _rows(answer: pd.DataFrame, future: pd.DataFrame, name: str) -> np.ndarray:
    """[rows of `future`, samples]: where the answer has each."""
    keys = pd.MultiIndex.from_arrays([answer["unique_id"].astype(str), answer["ds"]])
    place = pd.MultiIndex.from_frame(future[KEYS]).get_indexer(keys)
    counts = np.bincount(place[place >= 0], minlength=len(future))
    expected = max(int(np.median(counts)), 1) if "sample" in answer else 1
    if (counts != expected).any():
        first = int((counts != expected).argmax())
        series, date = future[KEYS].iloc[first]
        raise ModelError(
            f"{name} returned {counts[first]} rows, not {expected}, for the series {series!r} at {date}. "
            "Return each row of future_df once, or once for each value of a column `sample`."
        )
    sample = pd.factorize(answer["sample"], sort=True)[0] if "sample" in answer else np.zeros_like(place)
    return np.lexsort((sample, place))[(place < 0).sum() :].reshape(len(future), expected)


def _deciles(given: dict[float, Tensor]) -> Tensor:
    """[series, horizon, LEVELS], linear in normal scores between the given levels: exact for a Gaussian."""
    levels = sorted(given)
    known, wanted = (
        torch.special.ndtri(torch.tensor(some, dtype=torch.float64)) for some in (levels, LEVELS)
    )
    above = torch.searchsorted(known, wanted).clamp(1, len(levels) - 1)
    share = (wanted - known[above - 1]) / (known[above] - known[above - 1])
    quantiles = torch.stack([given[level] for level in levels], -1)
    return quantiles[..., above - 1].lerp(quantiles[..., above], share)
