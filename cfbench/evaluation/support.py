"""Whether the training data can speak for a question: the values it saw, and the inputs it saw move apart."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench import pool
from cfbench.data.edits import Edit, Query
from cfbench.data.panel import Covariate, Panel
from cfbench.errors import some_of

TOGETHER = 0.8  # a correlation from which two inputs are hard to tell apart
LEAST_STEPS = 10  # fewer correlate by chance
LATEST_STEPS = 2000
COMMON_CATEGORIES = 8
VALUES_PER_CHUNK = 2_000_000
ROUNDING = 1e-9


class Flag(NamedTuple):
    series: Tensor  # [series] bool
    notes: list[str]


def touched(series: int, edits: Sequence[Edit]) -> Tensor:
    """[series] bool"""
    rows = torch.cat([torch.empty(0, dtype=torch.long), *(edit.series for edit in edits)])
    return torch.zeros(series, dtype=torch.bool).index_fill_(0, rows, True)


def out_of_range(train: Panel, edits: Sequence[Edit], asker: str) -> Flag:
    """The series that are given a value beyond their own in training, or a category that they never had."""
    flagged, notes = torch.zeros(train.series, dtype=torch.bool), []
    for column, edit in _by_column(edits).items():
        covariate = Covariate("past", train.with_gaps()) if column is None else train.covariates[column]
        seen = covariate.values
        if covariate.categories is None:
            low = seen.nan_to_num(torch.inf).amin(1)[edit.series]
            high = seen.nan_to_num(-torch.inf).amax(1)[edit.series]
            beyond = torch.maximum(low - edit.value, edit.value - high) > ROUNDING * edit.value.abs()
        else:
            rows, steps = (~seen.isnan()).nonzero(as_tuple=True)
            count = len(covariate.categories)
            beyond = ~torch.isin(edit.series * count + edit.value, rows * count + seen[rows, steps])
        if not beyond.any():
            continue
        first, series = int(beyond.byte().argmax()), touched(train.series, [edit.where(beyond)])
        example = (
            f"gets {edit.value[first]:.4g} and had {low[first]:.4g} to {high[first]:.4g}"
            if covariate.categories is None
            else f"never had {covariate.categories[int(edit.value[first])]!r}"
        )
        flagged |= series
        notes.append(
            f"{asker} takes {column or train.target} out of the range seen in training in "
            f"{_share(series, edit)} ({train.ids[edit.series[first]]!r} {example}). "
            "There the effect is an extrapolation."
        )
    return Flag(flagged, notes)


def entangled(train: Panel, edits: Sequence[Edit]) -> Flag:
    """The series in which one covariate is changed, and another that moved with it in training is not."""
    flagged, notes, changed = torch.zeros(train.series, dtype=torch.bool), [], _by_column(edits)
    varying = [name for name, c in train.without_rivals().covariates.items() if c.role != "static"]
    for column, other in product([name for name in varying if name in changed], varying):
        alone = touched(train.series, [changed[column]])
        alone &= ~touched(train.series, [changed[other]] if other in changed else [])
        if not alone.any():
            continue
        correlation = _correlation(train.covariates[column], train.covariates[other])
        series = alone & (correlation.abs() >= TOGETHER)
        if series.any():
            flagged |= series
            notes.append(
                f"{column} is changed without {other}, but the two moved together in training in "
                f"{_share(series, changed[column])} (correlation {correlation[series].median():.2f}). "
                "There the data says little about either alone."
            )
    return Flag(flagged, notes)


def unseen_categories(train: Panel, query: Query) -> list[str]:
    """Notes on the categories of a query that training never showed."""
    notes = []
    for name, covariate in train.covariates.items():
        if covariate.categories is not None and covariate.role != "static":
            asked, seen = (
                codes[~codes.isnan()].unique() for codes in (query.timeline(name), covariate.values)
            )
            if unseen := [covariate.categories[int(code)] for code in asked[~torch.isin(asked, seen)]]:
                notes.append(
                    f"Training never showed {name} = {some_of(unseen)}, so no model has learnt its effect. "
                    "cfbench's own models treat it as the average of the other categories."
                )
    return notes


def causal_caveat(panel: Panel, edits: Sequence[Edit]) -> str:
    levers = " or ".join(column for column in _by_column(edits) if column) or "what was changed"
    return (
        "The effect is learnt from observational data. It is causal only if nothing unrecorded drives both "
        f"{levers} and {panel.target if any(edit.column for edit in edits) else 'what is forecast'}."
    )


def _by_column(edits: Sequence[Edit]) -> dict[str | None, Edit]:
    def joined(column: str | None) -> Edit:
        fields = zip(*((e.series, e.step, e.value) for e in edits if e.column == column), strict=True)
        series, step, value = map(torch.cat, fields)
        return Edit(series, step, value, column)

    return {column: joined(column) for column in dict.fromkeys(edit.column for edit in edits)}


def _share(series: Tensor, edit: Edit) -> str:
    return f"{int(series.sum()):,} of {len(edit.series.unique()):,} series"


def _correlation(one: Covariate, other: Covariate) -> Tensor:
    """[series] over time; 0 where it cannot be told. For categories, the strongest of their indicators'."""
    sides = [(c.values[:, -LATEST_STEPS:], _common_codes(c)) for c in (one, other)]

    def of(rows: slice) -> Tensor:
        both = ~(sides[0][0][rows] + sides[1][0][rows]).isnan()[:, None]  # [series, 1, time]
        count, unit_vectors = both.sum(2, keepdim=True), []
        for values, codes in sides:
            features = (
                values[rows, None] if codes is None else (values[rows, None] == codes[:, None]).double()
            )
            features = features.where(both, 0.0)
            centred = (features - features.sum(2, keepdim=True) / count) * both
            norm = centred.norm(dim=2, keepdim=True)
            varies = (norm > ROUNDING * features.norm(dim=2, keepdim=True)) & (count >= LEAST_STEPS)
            unit_vectors.append((centred / norm).where(varies, 0.0))
        pairs = (unit_vectors[0] @ unit_vectors[1].mT).flatten(1)
        return pairs.gather(1, pairs.abs().argmax(1, keepdim=True))[:, 0]

    series, steps = sides[0][0].shape
    return torch.cat(
        [of(rows) for rows in pool.chunks(series, VALUES_PER_CHUNK // steps // COMMON_CATEGORIES)]
    )


def _common_codes(covariate: Covariate) -> Tensor | None:
    if covariate.categories is None:
        return None
    codes, counts = covariate.values.nan_to_num(-1).unique(return_counts=True)
    return codes[counts.argsort(descending=True, stable=True)[:COMMON_CATEGORIES]]
