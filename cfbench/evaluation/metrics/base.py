"""What a metric is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from cfbench.evaluation.evidence import Evidence
from cfbench.evaluation.terms import Terms
from cfbench.models.external.replica import NOISE_BATCHES
from cfbench.models.interface import Forecast
from cfbench.specs import Described


class Metric(Described, ABC):
    # Rows whose change under an intervention also gets an interval for the kind of model.
    jackknifed: tuple[str, ...] = ()

    @abstractmethod
    def measure(self, evidence: Evidence) -> Mapping[str, Terms | float]:
        """Rows by name: terms, or a plain number, which gets no interval. Leave out what does not apply."""


def point_forecasts(forecasts: Sequence[Forecast]) -> Tensor:
    """[replicas, series, windows, horizon]"""
    return torch.stack([forecast.point for forecast in forecasts])


def without_noise(square: Callable[..., Tensor], *groups: Sequence[Forecast]) -> Tensor:
    """A quadratic form of each group's centres, less what sampling adds to it on average.

    An external forecaster's noise is paired batch by batch, so whatever two calls share is not subtracted.
    """
    total = square(*map(point_forecasts, groups))
    if all(noise is None for group in groups for _, _, noise in group):
        return total
    zero = torch.zeros_like(groups[0][0].point)
    for batch in range(NOISE_BATCHES):
        deviations = (
            [zero if n is None else n[..., batch].double() for _, _, n in group] for group in groups
        )
        total -= square(*map(torch.stack, deviations))
    return total


def scaled_median(squares: Tensor, evidence: Evidence) -> Terms:
    """The median over series of RMS ÷ the series' size, from squares [series, windows, horizon]."""
    return Terms(squares[None], evidence.scales.size.square()[:, None, None], over="median", root=True)
