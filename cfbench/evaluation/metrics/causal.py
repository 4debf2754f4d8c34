"""The true error under a condition, where a simulator knows it."""

from __future__ import annotations

import torch

from cfbench.evaluation.evidence import Evidence
from cfbench.evaluation.metrics.base import Metric, point_forecasts
from cfbench.evaluation.terms import Terms


class CausalError(Metric):
    """`causal_rmse` is the root of the causal risk: the expected square error, future noise included.

    `causal_rmse_excess` leaves that noise out. Both pool the replicas' squares, as the floor does.
    """

    def measure(self, evidence: Evidence) -> dict[str, Terms]:
        if evidence.truth is None:
            return {}
        excess = (point_forecasts(evidence.forecasts) - evidence.truth.mean).square().mean(0, keepdim=True)
        return {
            "causal_rmse": Terms(excess + evidence.truth.variance, torch.ones(1), root=True),
            "causal_rmse_excess": Terms(excess, torch.ones(1), root=True),
        }
