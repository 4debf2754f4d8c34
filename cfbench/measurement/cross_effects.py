"""Which series affect each other: a test of each grouping and lever, on the training data alone.

The mean lever of a series' rivals is partialled on its own levers, and on its own and its rivals' past. Their
past matters: a lever that follows demand would otherwise stand in for a shock that the group shares.

Only effects against a clear own effect are adopted, as where brands take sales from each other. One in the
same direction is also what an unrecorded promotion of the whole group leaves, so it has to be named.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import torch

from cfbench import progress
from cfbench.data import rivals
from cfbench.data.groups import SeriesGroups, groupings
from cfbench.data.panel import Covariate, Panel, Rivalry
from cfbench.data.task import Dataset
from cfbench.errors import InputError, some_of
from cfbench.measurement.controls import Controls
from cfbench.measurement.measured import Projection, measure
from cfbench.measurement.variables import Variable
from cfbench.randomness import stream

FALSE_ALARMS = 0.001  # the chance of adopting any candidate where there are no cross-effects
MOST_GROUPINGS, MOST_LEVERS = 6, 4
TESTED_VALUES = 150_000


def with_rivals_found(dataset: Dataset) -> Dataset:
    """With a covariate for each cross-effect that `dataset.rivals` names, or else that the data shows."""
    panel, named = dataset.panel, dataset.rivals
    if rivals.rivalries(panel) or (named is not None and not named):
        return dataset
    found = _named(dataset.train, tuple(named)) if named else shown_rivalries(dataset.train)
    if not found:
        return dataset
    source = "As rivals= says," if named else "The training data shows that"
    shared = " or ".join(dict.fromkeys(" and ".join(one.by) for one in found))
    note = (
        f"{source} series that share a {shared} affect each other. Models also read "
        f"{some_of([one.name for one in found])}.{' rivals=[] turns that off.' * (not named)}"
    )
    return replace(dataset, panel=rivals.with_rivals(panel, found), notes=(*dataset.notes, note))


def shown_rivalries(train: Panel) -> list[Rivalry]:
    """By forward selection: the clearest is adopted, and the others are tested again beside it."""
    labels = groupings(train) if train.clock.shared and _levers(train) else []
    pairs = [pair for pair in combinations(labels, 2) if _has_rivals(train, pair)]
    candidates = [
        rivalry
        for by in [*((label,) for label in labels), *pairs][:MOST_GROUPINGS]
        for rivalry in _rivalries(train, by)[:MOST_LEVERS]
    ]
    level, adopted = 1 - FALSE_ALARMS / max(len(candidates), 1), list[Rivalry]()
    while candidates:
        with progress.task("Looking for rivals", None):
            clarity = {one: _clarity(train, one, adopted, level) for one in candidates}
        clear = sorted((one for one in candidates if clarity[one] > 1), key=lambda one: -clarity[one])
        adopted, candidates = [*adopted, *clear[:1]], clear[1:]
    return adopted


def _named(train: Panel, by: tuple[str, ...]) -> list[Rivalry]:
    if not _has_rivals(train, by) or not train.clock.shared:
        raise InputError(f"rivals: few series share their dates and {' and '.join(by)} with another.")
    if not (found := _rivalries(train, by)):
        raise InputError("rivals needs a numeric known covariate that differs between them, such as a price.")
    return found


def _has_rivals(panel: Panel, by: Sequence[str]) -> bool:
    return len(SeriesGroups.of(panel, by, "rivals").labels) < 0.9 * panel.series


def _levers(panel: Panel) -> dict[str, Covariate]:
    return {name: c for name, c in panel.covariates.items() if c.role == "known" and not c.categories}


def _rivalries(train: Panel, by: tuple[str, ...]) -> list[Rivalry]:
    """Without the levers that a group's series share, such as a holiday."""
    found = []
    for name, lever in _levers(train).items():
        rivalry = Rivalry(name, by, geometric=not (lever.values <= 0).any())
        gaps = (rivals.mean_of_others(train, rivalry, lever.values) - lever.values).abs()
        found += [rivalry] * bool(gaps.nanmean() > 1e-6 * lever.values.abs().nanmean())
    return found


def _clarity(train: Panel, rivalry: Rivalry, held: Sequence[Rivalry], level: float) -> float:
    """The cross-effect against the lever's own, in margins of error at the one-sided `level`."""
    target = Variable.target(train)
    demand = rivals.mean_of_others(train, rivalry._replace(geometric=False), target.scaled(target.raw))
    drawn = torch.randperm(train.series, generator=stream("rivals"))[: TESTED_VALUES // train.length + 1]
    rows = drawn.sort().values
    panel = rivals.with_rivals(train, [*held, rivalry]).select(rows)
    controls, target = Controls(panel, 1), Variable.target(panel)
    known, past = Variable.with_role(panel, "known"), Variable.with_role(panel, "past")
    theirs = Variable.of("their target", Covariate("instrument", demand[rows]))[0]

    def score(column: str) -> float:
        lever = next(one for one in known if one.column == column)
        others = {one: int(one in known) for one in (*known, *past) if one is not lever}
        terms = [term for variable in (target, lever, theirs) for term in controls.past(variable, 1)]
        terms += [term for one, ahead in others.items() for term in controls.beside(one, len(others), ahead)]
        measured = measure(controls, Projection(lever, 0, terms, target, [lever], trees=False))
        if isinstance(measured, str):
            return 0.0
        error = measured.covariances[:, 0, 0].max().sqrt()
        return float(measured.theta[0] / error) / measured.clusters.quantile(level)

    cross = score(rivalry.name)
    opposed = abs(cross) > 1 and math.copysign(1, cross) * score(rivalry.lever) < -1
    return abs(cross) * opposed
