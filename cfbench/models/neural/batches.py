"""Random training windows, and how many steps of them a panel is worth."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from cfbench.data.panel import Panel
from cfbench.models.neural.windows import Holidays, WindowDataset, Windows
from cfbench.preprocessing.seasons import week_of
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
    that, so the share `slips` of its windows imitate one.
    """

    def __init__(
        self, resident: WindowDataset, train: Panel, start: int, stop: int, slips: float = 0.0
    ) -> None:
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
        holidays = self._holidays(count, generators) if self.slips else None
        return self.resident.windows(rows.to(device), origins.to(device), holidays), counted.to(device)

    def _holidays(self, count: int, generators: Sequence[torch.Generator]) -> Holidays:
        """The week slips by 1 to 6 days, 2 to 5 days ago; or a lull began in the last 5.

        A lull would also shrink what covariates do, so beside them there is none.
        """
        chosen, size, when = torch.cat([torch.rand(3, count, generator=one) for one in generators], 1)
        day, varying = self.resident.design.season, self.resident.known.shape[2] + self.resident.past.shape[2]
        lull = chosen < (0.0 if varying else self.slips / 2)
        holidays = Holidays(
            began=torch.where(lull, (5 * day * when).long(), day * (2 + 4 * when).long()),
            slip=day * (1 + 6 * size).long() * (~lull & (chosen < self.slips)),
            swing=torch.where(lull, 0.5 + 0.6 * size, 1.0).double(),
        )
        return Holidays(*(part.to(self.resident.values.device) for part in holidays))
