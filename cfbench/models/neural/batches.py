"""Random training windows, and how many steps of them a panel is worth."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from cfbench.data.panel import Panel
from cfbench.models.neural.windows import Resident, Slips, Windows
from cfbench.models.seasons import week_of
from cfbench.randomness import categorical

MIN_STEPS = 300
EPOCHS = 30  # passes over the data that a network this small takes without memorising it
VALIDATION_SHARE = 0.15
SLIPS, SLIPS_FROM_WEEKS = 0.25, 26  # on a few weeks of data they gain nothing


def default_steps(train: Panel, per_step: int, most: int) -> int:
    """Steps by the size of the data, where each step sees `per_step` values."""
    return min(max(EPOCHS * int(train.observed.sum()) // per_step, MIN_STEPS), most)


def validation_steps(train: Panel, values_seen: int) -> int:
    """How many last columns pick the best weights: none unless training is long enough to overfit."""
    overfits = values_seen > 2 * EPOCHS * int(train.observed.sum())
    return int(VALIDATION_SHARE * train.typical_length()) if overfits else 0


class Batches:
    """Windows whose loss counts only the columns from `start` to `stop`.

    Over a holiday the same day of earlier weeks misleads. A long history holds too few such days to teach
    that, so in the share `slips` of its windows the week slips by some days.
    """

    def __init__(self, resident: Resident, train: Panel, start: int, stop: int, slips: float = 0.0) -> None:
        design = resident.design
        self.resident, self.start, self.stop = resident, start, stop
        week = week_of(design.season)
        self.slips = (
            slips if week in design.lags and train.typical_length() >= SLIPS_FROM_WEEKS * week else 0.0
        )
        first = train.first_observed()
        # A window needs some history to be scaled by, and may run half off the end so that the end is seen.
        self.earliest = (first + ((stop - first) // 3).clamp(1, design.scaling_steps)).clamp(start, stop - 1)
        self.choices = (stop - design.span // 2 - self.earliest).clamp(min=1)
        self.weights = (train.observed[:, start:stop].sum(1) * (resident.deviation.cpu() > 0)).double()

    def draw(self, count: int, *generators: torch.Generator) -> tuple[Windows, Tensor]:
        """`count` windows from each generator, and which of their steps count [batch, time]."""
        draws = [torch.rand(2, count, generator=generator, dtype=torch.float64) for generator in generators]
        series_draw, origin_draw = torch.cat(draws, 1)
        rows = categorical(self.weights, series_draw)
        origins = self.earliest[rows] + (origin_draw * self.choices[rows]).long()
        columns = origins[:, None] + torch.arange(self.resident.length) - self.resident.design.history
        device = self.resident.values.device
        counted = (columns >= self.start) & (columns < self.stop)
        slips = self._slips(count, generators) if self.slips else None
        return self.resident.windows(rows.to(device), origins.to(device), slips), counted.to(device)

    def _slips(self, count: int, generators: Sequence[torch.Generator]) -> Slips:
        """By 1 to 6 days, beyond the last 2 to 5."""
        chosen, by, beyond = torch.cat(
            [torch.rand(3, count, generator=generator) for generator in generators], 1
        )
        days = torch.stack([(1 + 6 * by) * (chosen < self.slips), 2 + 4 * beyond]).long()
        return Slips(*(days * self.resident.design.season).to(self.resident.values.device))
