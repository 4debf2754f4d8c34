"""Accuracy, as GluonTS's Evaluator defines it: each replica is scored, and the scores are averaged."""

from __future__ import annotations

import torch
from torch import Tensor

from cfbench.errors import some_of
from cfbench.evaluation.evidence import Evidence
from cfbench.evaluation.metrics.base import Metric, point_forecasts
from cfbench.evaluation.terms import Terms
from cfbench.models.interface import HIGH, LEVELS, LOW


class Accuracy(Metric):
    def measure(self, evidence: Evidence) -> dict[str, Terms]:
        if evidence.outcome is None:
            return {}
        actual, counted = evidence.outcome
        scale = evidence.scales.seasonal_error[..., None]
        absolute = torch.stack([(forecast.median - actual).abs() for forecast in evidence.forecasts])
        rows = {
            "rmse": Terms(
                (point_forecasts(evidence.forecasts) - actual).square() * counted, counted, root=True
            ),
            "mase": Terms(absolute * counted, counted * scale, over="mean", by_window=True),
        }
        quantiles = [forecast.quantiles for forecast in evidence.forecasts if forecast.quantiles is not None]
        if len(quantiles) == len(evidence.forecasts):
            losses = torch.stack([_quantile_loss(q, actual) for q in quantiles])
            inside = torch.stack([(q[..., LOW] <= actual) & (actual <= q[..., HIGH]) for q in quantiles])
            rows["wql"] = Terms(losses * counted, actual.abs() * counted)
            rows["coverage80"] = Terms((inside & counted).double(), counted)
        flat = [evidence.dataset.panel.ids[row] for row in (scale == 0).all(1).nonzero()[:, 0].tolist()]
        if flat:
            evidence.notes.append(
                f"MASE leaves out {len(flat):,} series whose history never changes over a season: "
                f"{some_of(flat)}."
            )
        return rows


def _quantile_loss(quantiles: Tensor, actual: Tensor) -> Tensor:
    """Twice the pinball loss, averaged over the levels."""
    error = actual[..., None] - quantiles
    return 2 * (error @ torch.tensor(LEVELS, dtype=torch.float64) - error.clamp_(max=0).sum(-1)) / len(LEVELS)
