"""Differences, taken before the model sees a variable and undone in its forecasts."""

from __future__ import annotations

import torch
from torch import Tensor

from cfbench.inference.structural import CONSTANT, Structure

DICKEY_FULLER = 14.1  # steps × (1 − autocorrelation), which 95% of random walks stay under
TELLING_STEPS = 1000  # in fewer, a series that does return to its mean could pass for one


def differences(levels: Tensor, differenced: Tensor) -> Tensor:
    """[time, variables], with the changes of the `differenced` [variables]."""
    return levels.diff(dim=0, prepend=levels[:1] * torch.nan).where(differenced, levels)


def has_unit_root(levels: Tensor) -> Tensor:
    """[variables], from [time, variables] with NaN in gaps: Dickey and Fuller's (1979) test does not reject.

    Fitted in levels, a random walk's root is biased below 1, and an edit would wrongly fade.
    """
    changes = levels.diff(dim=0).square()
    steps, spread = (~changes.isnan()).sum(0), (levels - levels.nanmean(0)).square().nanmean(0)
    return (steps >= TELLING_STEPS) & (changes.nansum(0) < 2 * DICKEY_FULLER * spread)


class InLevels:
    """Equations in differences, rewritten in levels: only there can do() set a variable's value."""

    def __init__(self, structure: Structure, differenced: Tensor) -> None:
        """`differenced` is [variables], given ones included."""
        self.needed, self.structure = bool(differenced.any()), structure
        equations = torch.arange(structure.cause.shape[1], device=differenced.device)
        self.earlier = (differenced[structure.cause] & (structure.cause != CONSTANT))[..., None]
        self.carried = differenced[None, equations, None].float()
        if self.needed:
            cause = torch.cat([structure.cause, structure.cause, equations[None]])
            self.structure = Structure(
                cause, torch.cat([structure.lag, structure.lag + 1, torch.ones_like(cause[:1])])
            )

    def coefficients(self, plain: Tensor) -> Tensor:
        """From and to [slots, equations, draws]."""
        if not self.needed:
            return plain
        return torch.cat([plain, -plain * self.earlier, self.carried.expand(-1, -1, plain.shape[-1])])
