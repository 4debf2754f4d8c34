"""across_ts: the last value before the forecast comes from another series."""

from __future__ import annotations

import torch

from cfbench.data import masked
from cfbench.data.edits import Edit, Query
from cfbench.data.task import Dataset
from cfbench.evaluation.interventions.base import Intervention
from cfbench.randomness import stream


class AcrossSeries(Intervention):
    """With `scaled`, the same donor's z-score is mapped to the recipient's mean and deviation."""

    def __init__(self, scaled: bool = False) -> None:
        self.scaled = scaled

    def check(self, dataset: Dataset) -> str | None:
        donors = (int(dataset.panel.observed[:, dataset.cutoff(w) - 1].sum()) for w in range(dataset.windows))
        return None if max(donors) > 1 else "it needs two series with a value just before the test window"

    def edits(self, query: Query, seed: int, window: int) -> list[Edit]:
        history = query.history
        generator, givers = stream(seed, "across_ts", window), history.observed[:, -1].nonzero()[:, 0]
        if not len(givers):
            return []
        # Values are passed around a random ring, so each is given once. Independent draws would add a spread
        # of their own, which a bootstrap over the recipients does not see.
        ring = givers[torch.randperm(len(givers), generator=generator)]
        donors = ring[torch.randint(len(ring), (history.series,), generator=generator)]
        donors[ring] = ring.roll(1)
        recipients = (donors != torch.arange(history.series)).nonzero()[:, 0]
        donors = donors[recipients]
        values = history.values[donors, -1]
        if self.scaled:
            mean, std = masked.moments(history.values, history.observed)
            score = ((values - mean[donors]) / std[donors]).where(std[donors] > 0, 0.0)
            values = mean[recipients] + std[recipients] * score
        return [Edit(recipients, torch.full_like(recipients, -1), values)]
