"""Metrics: each maps one condition's evidence to terms per series, window and step."""

from cfbench.evaluation.metrics.accuracy import Accuracy
from cfbench.evaluation.metrics.base import Metric
from cfbench.evaluation.metrics.bounds import Bounds
from cfbench.evaluation.metrics.causal import CausalError
from cfbench.evaluation.metrics.disagreement import Disagreement
from cfbench.evaluation.metrics.effect import Effect
from cfbench.evaluation.metrics.response import Response
from cfbench.evaluation.metrics.width import Width

__all__ = [
    "Accuracy",
    "Bounds",
    "CausalError",
    "Disagreement",
    "Effect",
    "Metric",
    "Response",
    "Width",
    "standard_metrics",
]


def standard_metrics() -> dict[str, Metric]:
    return {
        "accuracy": Accuracy(),
        "width": Width(),
        "disagreement": Disagreement(),
        "response": Response(),
        "effect": Effect(),
        "causal": CausalError(),
        "bounds": Bounds(),
    }
