"""How large an intervention was, and how far it moved the forecasts."""

from __future__ import annotations

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.evaluation.evidence import Evidence
from cfbench.evaluation.metrics.base import Metric, point_forecasts, scaled_median, without_noise
from cfbench.evaluation.terms import Terms


class Response(Metric):
    def measure(self, evidence: Evidence) -> dict[str, Terms]:
        if evidence.intervention is None:
            return {}
        squares = without_noise(lambda a, b: (a - b).square_().mean(0), evidence.forecasts, evidence.plain)
        sizes, cells = torch.stack([_edit_sizes(evidence, w) for w in range(evidence.dataset.windows)], -1)
        return {
            "response": scaled_median(squares, evidence),
            "dose": Terms(sizes[None, ..., None], cells[..., None], over="median", by_window=True),
        }


def _edit_sizes(evidence: Evidence, window: int) -> Tensor:
    """[2, series]: the edits' total size in the column's standard deviations, and their number."""
    query = evidence.dataset.query(window)
    length, totals = query.history.length, torch.zeros(2, query.history.series, dtype=torch.float64)
    for edit in evidence.edits[window]:
        line = query.timeline(edit.column)
        std = masked.moments(line[:, :length].nan_to_num(0.0), ~line[:, :length].isnan())[1][edit.series]
        if edit.column is None:  # a value forced ahead replaces what would have been forecast
            line[:, length:] = point_forecasts(evidence.plain)[:, :, window].mean(0)
        size = (edit.value - line[edit.series, edit.step + length]).abs() / std
        measurable = size.isfinite()
        totals.index_add_(1, edit.series, torch.stack([size.where(measurable, 0.0), measurable.double()]))
    return totals
