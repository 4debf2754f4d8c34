"""across_ts: the last value before the forecast comes from another series."""

from __future__ import annotations

import torch

from cfbench.auditing.interventions.base import Intervention
from cfbench.data import masked
from cfbench.data.dataset import Dataset
from cfbench.data.edits import Edit, Query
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
        can_give = history.observed[:, -1]
        others = can_give.sum() - can_give.long()  # [series] how many donors each can choose from
        recipients = others.nonzero()[:, 0]
        draw = torch.rand(history.series, generator=stream(seed, "across_ts", window), dtype=torch.float64)
        choice = (draw * others).long()
        choice += can_give & (choice >= can_give.cumsum(0) - 1)  # step over the series itself
        donors = can_give.nonzero()[:, 0][choice[recipients]]
        values = history.values[donors, -1]
        if self.scaled:
            mean, deviation = masked.moments(history.values, history.observed)
            score = ((values - mean[donors]) / deviation[donors]).where(deviation[donors] > 0, 0.0)
            values = mean[recipients] + deviation[recipients] * score
        return [Edit(recipients, torch.full_like(recipients, -1), values)]
