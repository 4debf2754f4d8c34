"""A scenario's effect as the data measures it, with its sampling error, for models that have no refits.

β, the effect of one step's change with later levers held, solves θ = β ∗ π. A scenario that changes
the lever by Δa then changes the target by β ∗ Δa, on the scales of `variables`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench.data.edits import Edit, Query
from cfbench.evaluation.checks.measured import Measured
from cfbench.evaluation.checks.modelled import lever_path, toeplitz
from cfbench.evaluation.checks.sources import Finding, Sources
from cfbench.evaluation.effect_intervals import student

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
    shift, errors = torch.zeros_like(plain), []
    for column in columns:
        before, after = (
            pad(q.timeline(column), (reach, 0), value=torch.nan)[:, -reach:] for q in (query, edited)
        )
        findings, changed = _best(sources.of_columns([column])), (before != after) & ~after.isnan()
        if not findings:
            return None
        if findings[0].variable.discrete:
            codes = torch.tensor([code for finding in findings for code in finding.variable.codes])
            if not torch.isin(torch.cat([before[changed], after[changed]]), codes).all():
                return None
        for finding in findings:
            change = (finding.variable.scaled(after) - finding.variable.scaled(before)).where(changed, 0.0)
            if isinstance(finding.measured, str) or change.isnan().any():
                return None
            # [series, horizon, lag]; the target's last value acts from the next step on.
            lagged = change.roll(int(column is None), 1).unfold(1, sources.steps, 1)[:, 1:].flip(2)
            beta, directions = _held_effect(finding, finding.measured)
            shift += lagged @ beta
            errors.append((lagged @ directions).movedim(2, 0))
    error = torch.cat(errors)
    points = 2 * len(error)
    error *= math.sqrt(len(error) / (points - 1)) / student(points)
    intervened = sources.target.moved(plain, shift + torch.cat([error, -error]))
    return torch.stack([plain.expand_as(intervened), intervened]) if intervened.isfinite().all() else None


def _best(findings: Sequence[Finding]) -> list[Finding]:
    """For each variable the experiment, where that could be measured, and else the surprises."""
    ranked = sorted(
        findings, key=lambda one: (isinstance(one.measured, Measured), one.source == "experiment")
    )
    return list({finding.variable: finding for finding in ranked}.values())


def _held_effect(finding: Finding, measured: Measured) -> tuple[Tensor, Tensor]:
    """β [steps], and its 95% error along each main direction [steps, directions]."""
    steps = len(measured.theta)
    identity, summing = torch.eye(steps, dtype=torch.float64), torch.ones(steps, steps).tril().double()
    inverse = torch.linalg.solve_triangular(
        toeplitz(lever_path(measured, finding.variable)), identity, upper=False
    )
    beta = inverse @ measured.theta
    # Of the running sum, which is the effect of a lasting change: δβ = π⁻¹ ∗ (δθ − β ∗ δπ).
    jacobian = summing @ inverse @ torch.cat([identity, -toeplitz(beta)], 1)
    covariances = (jacobian @ measured.covariances @ jacobian.T).nan_to_num(0.0)
    variances, directions = torch.linalg.eigh(covariances[covariances.diagonal(0, 1, 2).sum(1).argmax()])
    errors = (directions * variances.clamp(min=0).sqrt())[:, -DIRECTIONS:] * measured.clusters.quantile()
    return beta, errors.diff(dim=0, prepend=0 * errors[:1])
