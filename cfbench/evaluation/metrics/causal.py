"""The error under a condition: as a simulator knows it, and estimated without a truth."""

from __future__ import annotations

import torch

from cfbench.errors import CfbenchError, require_choice
from cfbench.evaluation.evidence import Evidence
from cfbench.evaluation.metrics.base import Metric, point_forecasts, without_noise
from cfbench.evaluation.references import References
from cfbench.evaluation.terms import Terms

CLEARLY = 2.0  # standard errors
AGREEING = 1.5  # the factor within which two references' estimates count as one
UNKNOWN = "causal_rmse_estimate is unknown"


class CausalError(Metric):
    """`causal_rmse` is the root of the causal risk: the expected square error, future noise included.

    `causal_rmse_excess` leaves that noise out. Both pool the replicas' squares, as the floor does.
    `causal_rmse_estimate` puts a reference in the truth's place, which takes two more fits.
    """

    def __init__(self, estimate: bool = True) -> None:
        require_choice("metric.causal.estimate", estimate, (True, False))
        self.estimate = estimate

    def measure(self, evidence: Evidence) -> dict[str, Terms | float]:
        rows: dict[str, Terms | float] = {}
        if (
            self.estimate
            and evidence.intervention is not None
            and (estimate := _estimate(evidence)) is not None
        ):
            rows["causal_rmse_estimate"] = estimate
        if evidence.truth is None:
            return rows
        excess = (point_forecasts(evidence.forecasts) - evidence.truth.mean).square().mean(0, keepdim=True)
        return {
            "causal_rmse": Terms(excess + evidence.truth.variance, torch.ones(1), root=True),
            "causal_rmse_excess": Terms(excess, torch.ones(1), root=True),
        } | rows


def _estimate(evidence: Evidence) -> float | None:
    """The anchored model is the reference, unless the VAR is clearly the better forecaster."""
    if "references" not in evidence.kept:
        evidence.kept["references"] = _references(evidence)
    if evidence.kept["references"] is None:
        return None
    references, advantage = evidence.kept["references"]
    targets, rows = references.forecasts(evidence.edits), references.rows
    squares = without_noise(lambda points: (points[:, None, rows] - targets).square(), evidence.forecasts)
    means = squares.mean((0, 3, 4)) @ references.weights / evidence.dataset.panel.series
    anchored, var = means.clamp(min=0).sqrt().tolist()
    if 0 < advantage <= CLEARLY and max(anchored, var) > AGREEING * min(anchored, var):
        evidence.notes.append(f"{UNKNOWN} where it has no row: its two references disagree there.")
        return None
    return var if advantage > CLEARLY else anchored


def _references(evidence: Evidence) -> tuple[References, float] | None:
    """With the standard errors by which the VAR beats the anchored model. None if neither can serve."""
    try:
        references = References.of(evidence.dataset)
        anchored, var = references.forecasts([[]] * evidence.dataset.windows)
    except CfbenchError as error:
        evidence.notes.append(f"{UNKNOWN}, as no reference could be fitted: {error}")
        return None
    advantage, own = references.excess(anchored, var), point_forecasts(evidence.plain)[:, references.rows]
    if references.excess(var if advantage > CLEARLY else anchored, own) > CLEARLY:
        evidence.notes.append(f"{UNKNOWN}: this model forecasts better than its references.")
        return None
    return references, advantage
