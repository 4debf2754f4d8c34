"""The one forecast loop, for audits and what-if questions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import starmap
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench import progress
from cfbench.data.edits import Edit, Query
from cfbench.data.rivals import intervened
from cfbench.data.task import Truth
from cfbench.evaluation.interventions import Intervention
from cfbench.models.ensemble import Ensemble
from cfbench.models.interface import Forecast
from cfbench.randomness import Uniforms, stream

RandomNumbers = Callable[[int, int], Uniforms]  # of a window and a replica, the same in every condition


class Condition(NamedTuple):
    """The forecasts of all windows under one intervention, or under none."""

    intervention: Intervention | None
    edits: Sequence[Sequence[Edit]]  # for each window
    forecasts: Sequence[Forecast]  # for each replica, over [series, windows, horizon]
    plain: Sequence[Forecast]  # the same without edits, as point forecasts
    notes: Sequence[str]  # the replicas', in all windows so far


def evaluate(
    ensemble: Ensemble,
    queries: Sequence[Query],
    interventions: Iterable[Intervention],
    uniforms: RandomNumbers,
    seed: int = 0,
    advance: progress.Advance = lambda windows: None,
    blind: bool = False,
) -> Iterator[Condition]:
    """The observational condition, then each intervention's. `queries` holds one for each window.

    They come one at a time, so that a caller need not hold all forecasts in memory. With `blind`, nothing
    but a query's values tells a model its condition: windows are asked in the order of time, each one's
    conditions in a random order, and no model is shown a history as it was before an edit.
    """
    conditions, windows, replicas = [None, *interventions], range(len(queries)), range(len(ensemble.replicas))
    plain: list[Forecast] = []

    @cache
    def observer(window: int) -> Ensemble:
        query = queries[window]
        if not blind:
            return ensemble.observing(query.history)
        edits = [edit for one in conditions if one for edit in one.edits(query, seed, window)]
        is_edited = any((edit.step < 0).any() for edit in edits)
        return ensemble if is_edited else ensemble.observing(query.history.copied())

    def in_window(intervention: Intervention | None, window: int) -> tuple[list[Edit], list[Forecast]]:
        query = queries[window]
        if intervention is not None and intervention.changes_forecast:
            # Each replica's own forecast is changed, so that their differences in level count as no effect.
            points = torch.stack([forecast.point[:, window] for forecast in plain])
            edits, *own = (
                intervention.edits(replace(query, forced=point), seed, window)
                for point in (points.mean(0), *points)
            )
            edited = [intervened(query, some) for some in own]
        else:
            edits = intervention.edits(query, seed, window) if intervention else []
            edited = [intervened(query, edits)] * len(replicas)
        edited = [one.copied() for one in edited] if blind else edited
        forecasts = observer(window).forecast(edited, [uniforms(window, replica) for replica in replicas])
        advance(1)
        return edits, forecasts

    answered = {
        (place, window): in_window(conditions[place], window)
        for window in (windows if blind else ())
        for place in torch.randperm(len(conditions), generator=stream(seed, "order", window)).tolist()
    }

    def under(place: int, intervention: Intervention | None) -> Condition:
        answers = (answered.pop((place, w)) if blind else in_window(intervention, w) for w in windows)
        edits, by_window = zip(*answers, strict=True)
        forecasts = [across_windows(parts) for parts in zip(*by_window, strict=True)]
        if intervention is None:
            plain.extend(one._replace(mean=one.point.contiguous(), quantiles=None) for one in forecasts)
        return Condition(
            intervention, edits, forecasts, plain, [note for w in windows for note in observer(w).notes]
        )

    return starmap(under, enumerate(conditions))


def across_windows[Summary: (Forecast, Truth)](parts: Sequence[Summary]) -> Summary:
    """From one [series, ...] for each window to [series, windows, ...]."""

    def stacked(field: tuple[Tensor, ...]) -> Tensor:
        return field[0][:, None] if len(field) == 1 else torch.stack(field, 1)  # one window needs no copy

    fields: list = [None if field[0] is None else stacked(field) for field in zip(*parts, strict=True)]
    return type(parts[0])(*fields)
