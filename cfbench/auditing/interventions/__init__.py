"""Interventions: each maps a query's histories to sparse edits."""

from cfbench.auditing.interventions.across import AcrossSeries
from cfbench.auditing.interventions.base import Intervention
from cfbench.auditing.interventions.change import Change
from cfbench.auditing.interventions.within import WithinSeries

__all__ = ["AcrossSeries", "Change", "Intervention", "WithinSeries", "standard_interventions"]


def standard_interventions() -> dict[str, Intervention]:
    return {
        "across_ts": AcrossSeries(),
        "across_ts_scaled": AcrossSeries(scaled=True),
        "within_ts": WithinSeries(),
    }
