"""95% intervals: a paired bootstrap over series or windows, and a jackknife over replicas."""

from __future__ import annotations

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from cfbench import pool
from cfbench.evaluation.terms import Terms
from cfbench.randomness import stream

Interval = tuple[float, float]

NO_INTERVAL: Interval = (math.nan, math.nan)
MIN_UNITS = 20
MIN_EFFECTIVE_UNITS = 30  # a mean that rests on fewer is too skewed for the bootstrap to cover it
DRAWS = 1000
LEAST_DRAWS = 200  # for very large panels, whose intervals are narrow anyway
COUNTS_IN_ALL, COUNTS_PER_CHUNK = 20_000_000, 500_000


class Bootstrap:
    """Every metric and condition gets the same resamples, so their draws can be compared pair by pair."""

    def __init__(self, series: int, windows: int, seed: int) -> None:
        self.seed, self.cells = seed, series * windows
        self.unit = "series" if series >= MIN_UNITS else "windows" if windows >= MIN_UNITS else None
        self.units = series if self.unit == "series" else windows

    def draws[Key](self, metrics: Mapping[Key, Terms]) -> dict[Key, Tensor]:
        """Resampled values [draws] of the metrics that can have an interval."""
        eligible = {key: terms for key, terms in metrics.items() if self._can_cover(terms)}
        if not eligible:
            return {}

        def resample(draws: slice) -> Tensor:
            shape = (draws.stop - draws.start, self.units)
            generator = stream(self.seed, "bootstrap", draws.start)
            ones = torch.ones(shape, dtype=torch.float64)
            counts = torch.zeros_like(ones).scatter_add_(
                1, torch.randint(self.units, shape, generator=generator), ones
            )
            arguments = (counts, None) if self.unit == "series" else (None, counts)
            return torch.stack([terms.resampled(*arguments) for terms in eligible.values()])

        count = min(DRAWS, max(COUNTS_IN_ALL // self.cells, LEAST_DRAWS))
        resampled = torch.cat(pool.run(resample, pool.chunks(count, COUNTS_PER_CHUNK // self.cells)), 1)
        return dict(zip(eligible, resampled, strict=True))

    def describe(self) -> str:
        if self.unit is None:
            return f"There are no intervals: they need {MIN_UNITS} series or {MIN_UNITS} test windows."
        return (
            f"Intervals are 95%, from a paired bootstrap over {self.unit}. They hold for these fitted "
            f"replicas and these dates only. A mean that rests on too few {self.unit} has none."
        )

    def _can_cover(self, terms: Terms) -> bool:
        if self.unit is None:
            return False
        other = 1 if self.unit == "series" else 0
        if terms.over == "median":
            return int(terms.counted().any(other).sum()) >= MIN_UNITS
        shares = terms.shares().sum(other)
        return bool(shares.sum() ** 2 / shares.square().sum() >= MIN_EFFECTIVE_UNITS)


def percentile_interval(draws: Tensor | None) -> Interval:
    if draws is None:
        return NO_INTERVAL
    low, high = draws.nanquantile(torch.tensor([0.025, 0.975], dtype=torch.float64)).tolist()
    return (low, high) if math.isfinite(low + high) else NO_INTERVAL


def interval_for_kind(value: float, draws: Tensor, leaving_one_out: Tensor) -> Interval:
    """For other replicas of the same kind of model: the bootstrap's variance plus a jackknife's, in logs."""
    from scipy.special import stdtrit

    replicas = len(leaving_one_out)
    variance = draws.log().var() + (replicas - 1) * leaving_one_out.log().var(correction=0)
    factor = float((float(stdtrit(replicas - 1, 0.975)) * variance.sqrt()).exp())
    return (value / factor, value * factor) if math.isfinite(factor) else NO_INTERVAL
