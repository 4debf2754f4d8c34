"""How far the replicas' mean forecasts lie apart, and the floor that this puts under their error."""

from __future__ import annotations

import torch
from torch import Tensor

from cfbench.evaluation.evidence import Evidence
from cfbench.evaluation.metrics.base import Metric, scaled_median, without_noise
from cfbench.evaluation.terms import Terms


class Disagreement(Metric):
    jackknifed = ("disagreement_scaled",)

    def measure(self, evidence: Evidence) -> dict[str, Terms]:
        replicas = len(evidence.forecasts)
        if replicas < 2:
            return {}
        variance = without_noise(_sample_variance, evidence.forecasts)
        # The mean square difference over all pairs is twice the sample variance.
        squares, ones = 2 * variance, torch.ones(1)
        return {
            "disagreement_scaled": scaled_median(squares, evidence),
            "disagreement_mean": Terms(squares[None], ones, over="mean", root=True),
            "disagreement": Terms(squares[None], ones, root=True),
            "causal_rmse_floor": Terms(variance[None] * (replicas - 1) / replicas, ones, root=True),
        }


def _sample_variance(means: Tensor) -> Tensor:
    offsets = means - means[0]  # so that equal forecasts give exactly 0
    return offsets.sub_(offsets.mean(0)).square_().sum(0) / (len(means) - 1)
