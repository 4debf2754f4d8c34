"""What a metric is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from cfbench.auditing.evidence import Evidence
from cfbench.auditing.terms import Terms
from cfbench.models.interface import Forecast
from cfbench.specs import Described


class Metric(Described, ABC):
    # Rows whose change under an intervention also gets an interval for the kind of model.
    jackknifed: tuple[str, ...] = ()

    @abstractmethod
    def measure(self, evidence: Evidence) -> Mapping[str, Terms | float]:
        """Rows by name: terms, or a plain number, which gets no interval. Leave out what does not apply."""


def centres(forecasts: Sequence[Forecast]) -> Tensor:
    """[replicas, series, windows, horizon]"""
    return torch.stack([forecast.centre for forecast in forecasts])


def sampling_noise(forecasts: Sequence[Forecast]) -> Tensor | float:
    """The replicas' average variance of a sample mean, from those that could not share random numbers."""
    return sum((f.mean_variance for f in forecasts if f.mean_variance is not None), 0.0) / len(forecasts)


def scaled_median(squares: Tensor, evidence: Evidence) -> Terms:
    """The median over series of RMS ÷ the series' size, from squares [series, windows, horizon]."""
    return Terms(squares[None], evidence.scales.size.square()[:, None, None], over="median", root=True)
