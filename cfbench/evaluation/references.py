"""Causal error without a truth: a model's distance from references that extrapolate well.

With m the truth, E(f − m)² ≈ E(f − r)² for a reference r whose own error is far smaller than the model's. The
references are the anchored model, which knows nonlinear laws, and a VAR, which knows links between series.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cfbench import pool
from cfbench.data import masked
from cfbench.data.edits import Edit, Query
from cfbench.data.panel import Panel
from cfbench.data.rivals import intervened
from cfbench.data.task import Dataset
from cfbench.models.ensemble import Ensemble
from cfbench.models.interface import FitSettings
from cfbench.models.linear.anchored.forecaster import Anchored
from cfbench.models.linear.groups import Grouping
from cfbench.models.linear.var.forecaster import VAR
from cfbench.models.links import LINK_LAGS, Links, LinkScreening
from cfbench.randomness import Uniforms, key_to_seed

MOST_SERIES, SAMPLES = 128, 32


class LinkedVAR(VAR):
    """With every link that the screening finds, and those between series that move together."""

    def groupings(self, train: Panel) -> tuple[list[Grouping], Links]:
        screening = LinkScreening(train)
        links = screening.links(LINK_LAGS).joined(screening.moving_together(1))
        if not len(links.lag):
            return [Grouping.alone(train.series)], links
        return [Grouping.linked(train.series, links, self.group_size)], links


@dataclass(frozen=True)
class References:
    """Fitted to the training data of a sample of the series. They are never scored, so the test windows may
    weigh them.
    """

    rows: Tensor  # [sample] of the panel
    weights: Tensor  # [sample]: how many series each stands for
    queries: Sequence[Query]  # of the whole panel, since an edit reaches a series' rivals
    observers: Sequence[Ensemble]  # for each window
    actual: Tensor  # [sample, windows, horizon] NaN where not observed
    size: Tensor  # [sample, 1, 1]

    @classmethod
    def of(cls, dataset: Dataset) -> References:
        size = masked.mean(dataset.train.values.abs(), dataset.train.observed)
        rows, weights = _sample(size.square())
        queries = list(map(dataset.query, range(dataset.windows)))
        dataset = replace(dataset, panel=dataset.panel.select(rows))
        settings = FitSettings(dataset.horizon, replicas=1, seed=key_to_seed("reference") % 2**31)
        ensemble = Ensemble(
            pool.run(lambda model: model.fit(dataset.train, settings)[0], [Anchored(), LinkedVAR()]), True
        )
        actual = (
            dataset.panel.last(dataset.windows * dataset.horizon)
            .with_gaps()
            .view(len(rows), len(queries), -1)
        )
        observers = [ensemble.observing(query.history.select(rows)) for query in queries]
        return cls(rows, weights, queries, observers, actual, size.where(size > 0, 1.0)[rows, None, None])

    def forecasts(self, edits: Sequence[Sequence[Edit]]) -> Tensor:
        """Points [references, sample, windows, horizon], under each window's edits."""

        def one(window: int) -> Tensor:
            query = intervened(self.queries[window], edits[window]).select(self.rows)
            uniforms = Uniforms.keyed(0, window, query.history.ids, SAMPLES, "reference")
            return torch.stack(
                [own.point for own in self.observers[window].forecast([query] * 2, [uniforms] * 2)]
            )

        return torch.stack(list(map(one, range(len(self.queries)))), 2)

    def excess(self, one: Tensor, other: Tensor) -> float:
        """By how many standard errors the first plain forecasts [..., sample, windows, horizon] are worse
        on the test windows (Diebold and Mariano 1995); 0 where that cannot be told.
        """
        squares = (((part - self.actual) / self.size).square() for part in (one, other))
        one, other = (part.view(-1, *self.actual.shape).mean(0) for part in squares)
        gaps = (one - other).nanmean(-1).flatten()
        gaps = gaps[~gaps.isnan()]
        return float((gaps.mean() / gaps.std() * len(gaps) ** 0.5).nan_to_num(0.0)) if len(gaps) > 2 else 0.0


def _sample(squares: Tensor) -> tuple[Tensor, Tensor]:
    """Rows drawn in proportion to their squared size, as those rule a pooled error, and their weights."""
    if len(squares) <= MOST_SERIES or not squares.any():
        return torch.arange(min(len(squares), MOST_SERIES)), torch.ones(
            min(len(squares), MOST_SERIES)
        ).double()
    shares, order = (squares / squares.sum()).sort(stable=True)
    drawn = order[torch.searchsorted(shares.cumsum(0), (torch.arange(MOST_SERIES) + 0.5) / MOST_SERIES)]
    rows, counts = drawn.unique(return_counts=True)
    return rows, counts / MOST_SERIES * squares.sum() / squares[rows]
