"""Metrics: each maps one condition's evidence to terms per series, window and step."""

from cfbench.auditing.metrics.accuracy import Accuracy
from cfbench.auditing.metrics.base import Metric
from cfbench.auditing.metrics.bounds import Bounds
from cfbench.auditing.metrics.causal import CausalError
from cfbench.auditing.metrics.disagreement import Disagreement
from cfbench.auditing.metrics.effect import Effect
from cfbench.auditing.metrics.response import Response
from cfbench.auditing.metrics.width import Width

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
