"""A scenario's effect as the data measures it, with its sampling error, for models that have no refits.

A scenario that changes a lever by Δa changes the target by β ∗ Δa, on the scales of `measurement.variables`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench.data.edits import Edit, Query
from cfbench.evaluation.effect_intervals import student
from cfbench.measurement.held import HeldEffect, held_effects
from cfbench.measurement.sources import Sources

DIRECTIONS = 12  # of β's error, for each column


def measured_refits(sources: Sources, query: Query, edits: Sequence[Edit], plain: Tensor) -> Tensor | None:
    """Plain and intervened forecasts [2, points, series, horizon], to stand in for refits.

    The points lie on both sides of β along the main directions of its error (Julier and Uhlmann 1997). None
    where the scenario changes something that the check does not measure.
    """
    edited, columns = query.edited(edits), list(dict.fromkeys(edit.column for edit in edits))
    reach = query.horizon + sources.steps
    if not columns or any(edit.column is None and (edit.step != -1).any() for edit in edits):
        return None
    variables = [one for one in (sources.target, *sources.known) if one.column in columns]
    if {one.column for one in variables} != set(columns):
        return None
    effects, shift, errors = held_effects(sources, variables), torch.zeros_like(plain), []
    for variable in variables:
        before, after = (
            pad(q.timeline(variable.column), (reach, 0), value=torch.nan)[:, -reach:] for q in (query, edited)
        )
        changed = (before != after) & ~after.isnan()
        change = (variable.scaled(after) - variable.scaled(before)).where(changed, 0.0)
        codes = torch.tensor(
            [code for one in variables if one.column == variable.column for code in one.codes]
        )
        unmeasured = (
            variable.discrete and not torch.isin(torch.cat([before[changed], after[changed]]), codes).all()
        )
        if unmeasured or variable not in effects or change.isnan().any():
            return None
        # [series, horizon, lag]; the target's last value acts from the next step on.
        lagged = change.roll(int(variable.column is None), 1).unfold(1, sources.steps, 1)[:, 1:].flip(2)
        shift += lagged @ effects[variable].beta
        errors.append((lagged @ _error_directions(effects[variable])).movedim(2, 0))
    error = torch.cat(errors)
    points = 2 * len(error)
    error *= math.sqrt(len(error) / (points - 1)) / student(points)
    intervened = sources.target.moved(plain, shift + torch.cat([error, -error]))
    return torch.stack([plain.expand_as(intervened), intervened]) if intervened.isfinite().all() else None


def _error_directions(effect: HeldEffect) -> Tensor:
    """β's 95% error [steps, directions] along those that matter most to a lasting change, which sums it."""
    variances, directions = torch.linalg.eigh(effect.covariance.cumsum(0).cumsum(1))
    errors = (directions * variances.clamp(min=0).sqrt())[
        :, -DIRECTIONS:
    ] * effect.measured.clusters.quantile()
    return errors.diff(dim=0, prepend=0 * errors[:1])
