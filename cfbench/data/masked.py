"""Statistics of series with gaps. Time is the last dimension, and gaps hold finite filler."""

from __future__ import annotations

import torch
from torch import Tensor


def mean(values: Tensor, observed: Tensor) -> Tensor:
    """0 where nothing is observed."""
    return (values * observed).sum(-1) / observed.sum(-1).clamp(min=1)


def moments(values: Tensor, observed: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and standard deviation. The deviation of a constant series is exactly 0."""
    loc = mean(values, observed)
    std = mean((values - loc[..., None]).square(), observed).sqrt()
    rounding = 64 * torch.finfo(values.dtype).eps * loc.abs()
    return loc, std.where(std > rounding, 0.0)


def changes(values: Tensor, observed: Tensor, lag: int) -> tuple[Tensor, Tensor]:
    """Differences over `lag` steps [..., time - lag], and where both ends were observed."""
    return values[..., lag:] - values[..., :-lag], observed[..., lag:] & observed[..., :-lag]


def seasonal_lag(observed: Tensor, season: int) -> Tensor:
    """[series]: the season, or 1 for a series with no two observations that far apart."""
    return torch.where((observed[..., season:] & observed[..., :-season]).any(-1), season, 1)


def seasonal_error(values: Tensor, observed: Tensor, season: int, power: int = 1) -> Tensor:
    """[series]: the mean of |change|^power over each series' `seasonal_lag`."""

    def over(lag: int) -> Tensor:
        change, both = changes(values, observed, lag)
        return mean(change.abs_().pow_(power), both)

    seasonal = seasonal_lag(observed, season) == season
    return over(season) if seasonal.all() else over(season).where(seasonal, over(1))


def _latest(observed: Tensor, dim: int) -> Tensor:
    """The index along `dim` of the latest observation so far; -1 before the first."""
    shape = [-1 if axis == dim % observed.dim() else 1 for axis in range(observed.dim())]
    steps = torch.arange(observed.shape[dim], device=observed.device)
    return steps.view(shape).where(observed, -1).cummax(dim).values


def carried_forward(values: Tensor, observed: Tensor, season: int = 1) -> Tensor:
    """Values [series, time] whose gaps hold the latest value at that point of the season, or else the
    latest value of all. No gap is filled from the future, so steps before a series starts are NaN.
    """
    if observed.all():
        return values
    latest = _latest(observed, -1)
    filled = values.gather(-1, latest.clamp(min=0)).where(latest >= 0, torch.nan)
    if season == 1:
        return filled
    padding = -values.shape[-1] % season
    by_cycle = [
        torch.nn.functional.pad(x, (padding, 0)).unflatten(-1, (-1, season)) for x in (values, observed)
    ]
    cycle = _latest(by_cycle[1], -2)
    seasonal = by_cycle[0].gather(-2, cycle.clamp(min=0)).flatten(-2)[..., padding:]
    return seasonal.where(cycle.flatten(-2)[..., padding:] >= 0, filled)


def filled(values: Tensor, observed: Tensor, season: int = 1) -> Tensor:
    """As `carried_forward`, with the series' mean before it starts. For histories, not for training."""
    carried = carried_forward(values, observed, season)
    return carried.where(~carried.isnan(), mean(values, observed)[..., None])
