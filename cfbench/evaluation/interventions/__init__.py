"""Interventions: each maps a query's histories to sparse edits."""

from cfbench.evaluation.interventions.across import AcrossSeries
from cfbench.evaluation.interventions.base import Intervention
from cfbench.evaluation.interventions.change import Change
from cfbench.evaluation.interventions.within import WithinSeries

__all__ = ["AcrossSeries", "Change", "Intervention", "WithinSeries", "standard_interventions"]


def standard_interventions() -> dict[str, Intervention]:
    return {
        "across_ts": AcrossSeries(),
        "across_ts_scaled": AcrossSeries(scaled=True),
        "within_ts": WithinSeries(),
    }
