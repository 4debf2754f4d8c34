"""Logarithms and differences, taken before the model sees a variable and undone in its forecasts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.models import logarithms
from cfbench.models.interface import Forecast
from cfbench.models.summaries import sample_quantiles
from cfbench.theory.rollout import CONSTANT, Wiring

NAMES = ("none", "log", "difference", "log_difference")
DICKEY_FULLER = 14.1  # steps × (1 − autocorrelation), which 95% of random walks stay under
TELLING_STEPS = 1000  # in fewer, a series that does return to its mean could pass for one


class Transforms(NamedTuple):
    """Each [variables]. A variable's *level* is its value, or the log of that."""

    least: Tensor  # above 0 where logs are taken: an edit to less than this counts as this
    differenced: Tensor  # bool

    @classmethod
    def named(cls, names: Sequence[str], values: Tensor) -> Transforms:
        """`values` is [time, variables], with NaN in gaps."""
        logged = torch.tensor([name.startswith("log") for name in names])
        least = (values.nan_to_num(torch.inf).amin(0) / 1000).where(logged, 0.0)
        return cls(least, torch.tensor([name.endswith("difference") for name in names]))

    def select(self, variables: slice) -> Transforms:
        return Transforms(self.least[variables], self.differenced[variables])

    def levels(self, values: Tensor) -> Tensor:
        return values.clamp(min=self.least).log().where(self.least > 0, values)

    def values(self, levels: Tensor) -> Tensor:
        """From levels [time, variables, draws]."""
        return levels.exp().where(self.least[:, None] > 0, levels) if self.least.any() else levels

    def summary(self, levels: Tensor) -> tuple[Tensor, Tensor]:
        """The values' mean and quantiles, from levels [variables, time, draws]."""
        mean, quantiles, logged = levels.mean(-1), sample_quantiles(levels), self.least > 0
        if logged.any():
            undone = logarithms.undone(Forecast(mean[logged], quantiles[logged]), levels[logged])
            assert undone.mean is not None and undone.quantiles is not None
            mean[logged], quantiles[logged] = undone.mean, undone.quantiles
        return mean, quantiles

    def modelled(self, levels: Tensor) -> Tensor:
        return levels.diff(dim=0, prepend=levels[:1] * torch.nan).where(self.differenced, levels)


def wanders(levels: Tensor) -> Tensor:
    """[variables]: which look like random walks, from [time, variables] with NaN in gaps.

    Fitted in levels, they would be pulled back to their means, and to each other's.
    """
    changes = levels.diff(dim=0).square()
    steps, spread = (~changes.isnan()).sum(0), (levels - levels.nanmean(0)).square().nanmean(0)
    return (steps >= TELLING_STEPS) & (changes.nansum(0) < 2 * DICKEY_FULLER * spread)


class InLevels:
    """Equations in differences, rewritten in levels: only there can do() set a variable's value."""

    def __init__(self, wiring: Wiring, differenced: Tensor) -> None:
        """`differenced` is [variables], given ones included."""
        self.needed, self.wiring = bool(differenced.any()), wiring
        equations = torch.arange(wiring.cause.shape[1])
        self.earlier = (differenced[wiring.cause] & (wiring.cause != CONSTANT))[..., None]
        self.carried = differenced[None, equations, None].float()
        if self.needed:
            cause = torch.cat([wiring.cause, wiring.cause, equations[None]])
            self.wiring = Wiring(cause, torch.cat([wiring.lag, wiring.lag + 1, torch.ones_like(cause[:1])]))

    def coefficients(self, plain: Tensor) -> Tensor:
        """From and to [slots, equations, draws]."""
        if not self.needed:
            return plain
        return torch.cat([plain, -plain * self.earlier, self.carried.expand(-1, -1, plain.shape[-1])])
