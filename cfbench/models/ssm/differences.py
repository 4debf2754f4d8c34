"""Differences, taken before the model sees a variable and undone in its forecasts."""

from __future__ import annotations

import torch
from torch import Tensor

from cfbench.theory.rollout import CONSTANT, Wiring

DICKEY_FULLER = 14.1  # steps × (1 − autocorrelation), which 95% of random walks stay under
TELLING_STEPS = 1000  # in fewer, a series that does return to its mean could pass for one


def differences(levels: Tensor, differenced: Tensor) -> Tensor:
    """[time, variables], with the changes of the `differenced` [variables]."""
    return levels.diff(dim=0, prepend=levels[:1] * torch.nan).where(differenced, levels)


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
