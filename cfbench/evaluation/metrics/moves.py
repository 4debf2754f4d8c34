"""Whether forecasts respond to a change, and which way. The audit and what-if questions judge alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from torch import Tensor

from cfbench.data import masked
from cfbench.data.edits import Edit, Query
from cfbench.data.panel import Panel
from cfbench.evaluation.metrics.base import point_forecasts, without_noise
from cfbench.models.interface import Forecast

LEAST_RESPONSE = 0.01  # of a series' standard deviation, at some step
ABOVE_NOISE = 3.0  # how many times an external model's sampling variance its square effects must exceed


class ForecastResponse(NamedTuple):
    """How far an intervention moved the forecasts; each [replicas, series] or [replicas, series, windows]."""

    size: Tensor  # of the largest step's effect, in the series' standard deviations
    total: Tensor  # of the effect over the horizon

    @classmethod
    def of(cls, plain: Sequence[Forecast], intervened: Sequence[Forecast], train: Panel) -> ForecastResponse:
        effect = point_forecasts(intervened) - point_forecasts(plain)
        squares = effect.square().sum(-1)
        noise = squares - without_noise(lambda a, b: (a - b).square().sum(-1), intervened, plain)
        peak = effect.abs().amax(-1) * (squares > ABOVE_NOISE * noise)
        loc, std = masked.moments(train.values, train.observed)
        unit = std.where(std > 0, loc.abs().where(loc != 0, 1.0))
        return cls(peak / unit.view(-1, *[1] * (peak.dim() - 2)), effect.sum(-1))

    @property
    def unresponsive(self) -> Tensor:
        return self.size < LEAST_RESPONSE

    def against(self, expected: Tensor) -> Tensor:
        """Where a response goes against the `expected` sign [series] or [series, windows]."""
        return ~self.unresponsive & (self.total * expected < 0)


def direction(query: Query, edit: Edit, plain: Tensor) -> Tensor:
    """[series]: the sign of an edit, on the whole. A forced value replaces the `plain` forecast."""
    old = replace(query, forced=plain).timeline(edit.column)[edit.series, edit.step + query.history.length]
    return plain.new_zeros(len(plain)).index_add_(0, edit.series, (edit.value - old).nan_to_num(0.0)).sign()
