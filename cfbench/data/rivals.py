"""Rivals' levers as covariates: for each series, the mean of a lever over the others in its group.

Such a column follows its lever. Whatever sets the lever by intervention goes through `intervened`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.data.edits import Edit, Query
from cfbench.data.groups import SeriesGroups
from cfbench.data.panel import Covariate, Panel, Rivalry

LEAST_SHARE = 0.01  # of a lever's mean: what 0 counts as in a geometric mean
ROUNDING = 1e-10


def rivalries(panel: Panel) -> list[Rivalry]:
    return [c.rivalry for c in panel.covariates.values() if c.rivalry]


def with_rivals(panel: Panel, wanted: Iterable[Rivalry]) -> Panel:
    derived = {
        one.name: Covariate(
            "known", mean_of_others(panel, one, panel.covariates[one.lever].values), None, one
        )
        for one in wanted
    }
    return replace(panel, covariates={**panel.covariates, **derived})


def with_rivals_ahead(query: Query) -> Query:
    """From a query whose future holds the user's own columns."""
    derived = {
        one.name: mean_of_others(query.history, one, query.timeline(one.lever))[:, query.history.length :]
        for one in rivalries(query.history)
    }
    return replace(query, future={**query.future, **derived})


def intervened(query: Query, edits: Sequence[Edit]) -> Query:
    """The query after the edits, and after those that they cause."""
    return query.edited(with_spillovers(query, edits))


def with_spillovers(query: Query, edits: Sequence[Edit]) -> list[Edit]:
    """The edits, after those that they cause in the rivals' columns."""
    caused = []
    for one in rivalries(query.history):
        if own := [edit for edit in edits if edit.column == one.lever]:
            before, after = (
                mean_of_others(query.history, one, asked.timeline(one.lever))
                for asked in (query, query.edited(own))
            )
            line = query.timeline(one.name)
            moved = ((after - before).abs() > ROUNDING * before.abs().nanmean()) & ~line.isnan()
            series, column = moved.nonzero(as_tuple=True)
            values = line * after / before if one.geometric else line + after - before
            caused.append(Edit(series, column - query.history.length, values[moved], one.name))
    return [*(edit for edit in caused if len(edit.value)), *edits]


def mean_of_others(panel: Panel, rivalry: Rivalry, values: Tensor) -> Tensor:
    """Of values [series, time] that start at the panel's first column; NaN where a series has no rival.

    A gap holds the latest value, so that a missing row does not look like a change of price.
    """
    groups = SeriesGroups.of(panel, rivalry.by, "rivals")
    if rivalry.geometric:
        values = values.where(~(values <= 0), LEAST_SHARE * values.nanmean(1, keepdim=True)).log()
    values = masked.carried_forward(values, ~values.isnan())
    labelled = torch.tensor((groups.labels != "").all(axis=1).to_numpy())[groups.codes, None]
    present, offsets = ~values.isnan() & labelled, panel.ends - panel.ends.min()
    span = values.shape[1] + int(offsets.max())
    places = (groups.codes * span + offsets)[:, None] + torch.arange(values.shape[1])
    sums, counts = (
        places.flatten().bincount(part.flatten())[places] - part
        for part in (values.where(present, 0.0), present.double())
    )
    mean = (sums / counts).where((counts > 0) & labelled, torch.nan)
    return mean.exp() if rivalry.geometric else mean
