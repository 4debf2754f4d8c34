"""within_ts: the last value before the forecast is an earlier value of the same series."""

from __future__ import annotations

import torch

from cfbench.data.edits import Edit, Query
from cfbench.evaluation.interventions.base import Intervention
from cfbench.randomness import Uniforms


class WithinSeries(Intervention):
    def edits(self, query: Query, seed: int, window: int) -> list[Edit]:
        history = query.history
        seen = history.observed[:, :-1].cumsum(1, dtype=torch.int32)  # [series, time - 1]
        draw = Uniforms.keyed(seed, window, history.ids, samples=1, purpose="within_ts").draw().double()
        columns = torch.searchsorted(seen, (draw * seen[:, -1:]).int() + 1)[:, 0]
        rows = torch.arange(history.series)
        return [Edit(rows, torch.full_like(rows, -1), history.values[rows, columns])]
