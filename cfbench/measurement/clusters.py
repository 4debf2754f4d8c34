"""Sampling error where rows depend on each other within a series and within a block of dates."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

FEWEST_SERIES = 10  # fewer are no sample: the error then holds for these series, over dates


def effective_count(weights: Tensor) -> float:
    """(Σw)² ÷ Σw² (Kish 1965): a lever that moved three times has three clusters, however many rows."""
    return float((weights.sum().square() / weights.square().sum()).nan_to_num(0.0))


class Clusters(NamedTuple):
    series: float
    dates: float

    @classmethod
    def of(cls, weights: Tensor) -> Clusters:
        """From Σv² in each cell [series, blocks]."""
        return cls(effective_count(weights.double().sum(1)), effective_count(weights.double().sum(0)))

    def quantile(self, level: float = 0.975) -> float:
        """Student's, on the smaller count."""
        from scipy.special import stdtrit

        return float(stdtrit((min(self) if self.series >= FEWEST_SERIES else self.dates) - 1, level))

    def covariances(self, influence: Tensor) -> Tensor:
        """[3, k, k] from each cell's influence [series, blocks, k]. A variance is the largest of the three:

        V = max(V_series + V_dates − V_cells, V_series, V_dates) (MacKinnon, Nielsen and Webb 2024).
        """
        parts = (influence.sum(1), influence.sum(0), influence.flatten(0, 1))
        series, dates, cells = ((part.T @ part).double() for part in parts)
        dates = dates * _correction(self.dates)
        series = series * _correction(self.series) if self.series >= FEWEST_SERIES else cells
        return torch.stack([series + dates - cells, series, dates])

    def errors(self, influence: Tensor) -> Tensor:
        """Standard errors [k]."""
        return self.covariances(influence).diagonal(dim1=1, dim2=2).amax(0).sqrt()


def _correction(count: float) -> float:
    return count / max(count - 1, 1)


def ratio_interval(top: float, bottom: float, covariances: Tensor, quantile: float) -> tuple[float, float]:
    """The ρ for which top − ρ × bottom could be 0 (Fieller 1954), under any of the covariances [·, 2, 2].

    Where `bottom` itself could be 0 there is no upper end, and the lower one is of the ratio's size.
    """
    reach = quantile**2 * covariances
    a, b, c = bottom**2 - reach[:, 1, 1], top * bottom - reach[:, 0, 1], top**2 - reach[:, 0, 0]
    roots = (b + torch.tensor([[-1.0], [1.0]]) * (b.square() - a * c).clamp(min=0).sqrt()) / a
    if (a > 0).all():
        return float(roots.min()), float(roots.max())
    return (float(roots.abs().nan_to_num(0.0).min()) if (c > 0).all() else -math.inf), math.inf
