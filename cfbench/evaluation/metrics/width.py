"""The mean width of the 80% interval."""

from __future__ import annotations

import torch

from cfbench.evaluation.evidence import Evidence
from cfbench.evaluation.metrics.base import Metric
from cfbench.evaluation.terms import Terms
from cfbench.models.interface import HIGH, LOW


class Width(Metric):
    def measure(self, evidence: Evidence) -> dict[str, Terms]:
        widths = [
            f.quantiles[..., HIGH] - f.quantiles[..., LOW]
            for f in evidence.forecasts
            if f.quantiles is not None
        ]
        return (
            {"width80": Terms(torch.stack(widths), torch.ones(1))}
            if len(widths) == len(evidence.forecasts)
            else {}
        )
