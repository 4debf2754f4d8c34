"""Random training windows, drawn on the data's device."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.data.panel import Panel
from cfbench.models.neural.windows import Augmentation, WindowDataset, Windows
from cfbench.preprocessing.seasons import usable_week
from cfbench.randomness import categorical


class Origins(NamedTuple):
    """Where windows may be: in each series, at so many consecutive origins."""

    weights: Tensor  # [series] float64, in proportion to which a series is drawn
    earliest: Tensor  # [series] columns
    choices: Tensor  # [series]
    offsets: Tensor  # [time] of a window's steps from its origin
    start: int
    stop: int

    def to(self, device: torch.device) -> Origins:
        return self._replace(**{name: getattr(self, name).to(device) for name in self._fields[:4]})

    def draw(self, uniforms: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From uniforms [2, batch]: rows, origins, and which steps [batch, time] lie from start to stop."""
        rows = categorical(self.weights, uniforms[0])
        origins = self.earliest[rows] + (uniforms[1] * self.choices[rows]).long()
        columns = origins[:, None] + self.offsets
        return rows, origins, (columns >= self.start) & (columns < self.stop)


class Batches:
    """Windows whose loss counts only the columns from `start` to `stop`.

    The share `augmented_share` imitates a holiday, over which the same day of earlier weeks misleads.
    """

    def __init__(
        self, dataset: WindowDataset, train: Panel, start: int, stop: int, augmented_share: float = 0.0
    ) -> None:
        spec, self.dataset = dataset.spec, dataset
        self.augmented_share = augmented_share if usable_week(train) in spec.lags else 0.0
        first = train.first_observed()
        # A window needs some history to be scaled by, and may run half off the end so that the end is seen.
        earliest = (first + ((stop - first) // 3).clamp(1, spec.scaling_steps)).clamp(start, stop - 1)
        choices = (stop - spec.span // 2 - earliest).clamp(min=1)
        weights = train.observed[:, start:stop].sum(1).to(dataset.scale) * (dataset.scale > 0)
        offsets = torch.arange(dataset.length) - spec.history
        self.origins = Origins(weights, earliest, choices, offsets, start, stop).to(dataset.values.device)

    def draw(self, uniforms: Tensor) -> tuple[Windows, Tensor]:
        """From uniforms [5, batch]: the windows, and which of their steps count [batch, time]."""
        rows, origins, counted = self.origins.draw(uniforms[:2])
        augmentation = self._augmentation(*uniforms[2:]) if self.augmented_share else None
        return self.dataset.windows(rows, origins, augmentation), counted

    def _augmentation(self, chosen: Tensor, size: Tensor, when: Tensor) -> Augmentation:
        """A time shift by 1 to 6 days, or amplitude augmentation by 0.5 to 1.1, up to 5 days back.

        The second would also shrink what covariates do, so beside them there is only the first.
        """
        day, varying = self.dataset.spec.season, self.dataset.known.shape[2] + self.dataset.past.shape[2]
        rescaled = chosen < (0.0 if varying else self.augmented_share / 2)
        return Augmentation(
            began=torch.where(rescaled, (5 * day * when).long(), day * (2 + 4 * when).long()),
            time_shift=day * (1 + 6 * size).long() * (~rescaled & (chosen < self.augmented_share)),
            amplitude=torch.where(rescaled, 0.5 + 0.6 * size, 1.0),
        )
