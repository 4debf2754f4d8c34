"""The error of the predicted effect Δ̂, against that of predicting no effect:

    effect_error = √(Σ (Δ̂ − Δ)² ÷ Σ Δ²)

The sums run over series, windows and steps. It is 0 for the truth, 1 for a model that ignores the
intervention or doubles its effect, and 2 for the wrong sign. Sampling noise counts as error: an allowance
for it would reward a model for spreading its samples.
"""

from __future__ import annotations

from torch import Tensor

from cfbench.data import masked
from cfbench.data.panel import Panel
from cfbench.evaluation.evidence import Evidence
from cfbench.evaluation.metrics.base import Metric, point_forecasts
from cfbench.evaluation.terms import Terms


class EffectError(Metric):
    """An effect is in its series' standard deviations or, if `relative`, a share of the series' level."""

    def __init__(self, relative: bool = False) -> None:
        self.relative = relative

    def effect(self, plain: Tensor, intervened: Tensor, train: Panel) -> Tensor:
        """Of values [..., series, windows, horizon]. The share is near the log ratio, but stays within ±2."""
        std = masked.moments(train.values, train.observed)[1][:, None, None]
        unit = (plain.abs() + intervened.abs()) / 2 if self.relative else std
        return ((intervened - plain) / unit).where(unit > 0, 0.0)

    def measure(self, evidence: Evidence) -> dict[str, Terms]:
        if evidence.truth is None:
            return {}
        plain, train = evidence.kept.setdefault("plain truth", evidence.truth.mean), evidence.dataset.train
        if evidence.intervention is None:
            return {}
        true = self.effect(plain, evidence.truth.mean, train)
        predicted = self.effect(point_forecasts(evidence.plain), point_forecasts(evidence.forecasts), train)
        counted = (plain != 0) | (not self.relative)  # nothing has no share
        return {
            "effect_error": Terms((predicted - true).square() * counted, true.square() * counted, root=True)
        }
