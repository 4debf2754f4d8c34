"""Random training windows, and how many steps of them a panel is worth."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from cfbench.data.panel import Panel
from cfbench.models.neural.windows import Augmentation, WindowDataset, Windows
from cfbench.preprocessing.seasons import usable_week
from cfbench.randomness import categorical

MIN_STEPS = 300
EPOCHS = 30  # passes over the data that a network this small takes without memorising it
VALIDATION_SHARE = 0.15


def default_steps(train: Panel, per_step: int, most: int) -> int:
    """Steps by the size of the data, where each step sees `per_step` values."""
    return min(max(EPOCHS * int(train.observed.sum()) // per_step, MIN_STEPS), most)


def validation_steps(train: Panel, values_seen: int) -> int:
    """How many last columns pick the best weights: none unless training is long enough to overfit."""
    overfits = values_seen > 2 * EPOCHS * int(train.observed.sum())
    return int(VALIDATION_SHARE * train.typical_length()) if overfits else 0


class Batches:
    """Windows whose loss counts only the columns from `start` to `stop`.

    The share `augmented_share` imitates a holiday, over which the same day of earlier weeks misleads.
    """

    def __init__(
        self, dataset: WindowDataset, train: Panel, start: int, stop: int, augmented_share: float = 0.0
    ) -> None:
        spec = dataset.spec
        self.dataset, self.start, self.stop = dataset, start, stop
        self.augmented_share = augmented_share if usable_week(train) in spec.lags else 0.0
        first = train.first_observed()
        # A window needs some history to be scaled by, and may run half off the end so that the end is seen.
        self.earliest = (first + ((stop - first) // 3).clamp(1, spec.scaling_steps)).clamp(start, stop - 1)
        self.choices = (stop - spec.span // 2 - self.earliest).clamp(min=1)
        self.weights = (train.observed[:, start:stop].sum(1) * (dataset.scale.cpu() > 0)).double()

    def draw(self, count: int, *generators: torch.Generator) -> tuple[Windows, Tensor]:
        """`count` windows from each generator, and which of their steps count [batch, time]."""
        draws = [torch.rand(2, count, generator=generator, dtype=torch.float64) for generator in generators]
        series_draw, origin_draw = torch.cat(draws, 1)
        rows = categorical(self.weights, series_draw)
        origins = self.earliest[rows] + (origin_draw * self.choices[rows]).long()
        columns = origins[:, None] + torch.arange(self.dataset.length) - self.dataset.spec.history
        device = self.dataset.values.device
        counted = (columns >= self.start) & (columns < self.stop)
        augmentation = self._augmentation(count, generators) if self.augmented_share else None
        return self.dataset.windows(rows.to(device), origins.to(device), augmentation), counted.to(device)

    def _augmentation(self, count: int, generators: Sequence[torch.Generator]) -> Augmentation:
        """A time shift by 1 to 6 days, or amplitude augmentation by 0.5 to 1.1, up to 5 days back.

        The second would also shrink what covariates do, so beside them there is only the first.
        """
        chosen, size, when = torch.cat([torch.rand(3, count, generator=one) for one in generators], 1)
        day, varying = self.dataset.spec.season, self.dataset.known.shape[2] + self.dataset.past.shape[2]
        rescaled = chosen < (0.0 if varying else self.augmented_share / 2)
        augmentation = Augmentation(
            began=torch.where(rescaled, (5 * day * when).long(), day * (2 + 4 * when).long()),
            time_shift=day * (1 + 6 * size).long() * (~rescaled & (chosen < self.augmented_share)),
            amplitude=torch.where(rescaled, 0.5 + 0.6 * size, 1.0).double(),
        )
        return Augmentation(*(part.to(self.dataset.values.device) for part in augmentation))
