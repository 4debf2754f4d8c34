"""How far the replicas' mean forecasts lie apart, and the floor that this puts under their error."""

from __future__ import annotations

import torch

from cfbench.auditing.evidence import Evidence
from cfbench.auditing.metrics.base import Metric, centres, sampling_noise, scaled_median
from cfbench.auditing.terms import Terms


class Disagreement(Metric):
    jackknifed = ("disagreement_scaled",)

    def measure(self, evidence: Evidence) -> dict[str, Terms]:
        replicas = len(evidence.forecasts)
        if replicas < 2:
            return {}
        means = centres(evidence.forecasts)
        offsets = means - means[0]  # so that equal forecasts give exactly 0
        variance = (offsets - offsets.mean(0)).square().sum(0) / (replicas - 1) - sampling_noise(
            evidence.forecasts
        )
        # The mean square difference over all pairs is twice the sample variance.
        squares, ones = 2 * variance, torch.ones(1)
        return {
            "disagreement_scaled": scaled_median(squares, evidence),
            "disagreement_mean": Terms(squares[None], ones, over="mean", root=True),
            "disagreement": Terms(squares[None], ones, root=True),
            "causal_rmse_floor": Terms(variance[None] * (replicas - 1) / replicas, ones, root=True),
        }
