"""A quick regression of each series on its calendar and covariates, to see what they leave unexplained.

y[t] = profile[t mod cycle] + slope × t + β · x[t] + residual[t]
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from cfbench import pool
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.preprocessing.covariates import Coding

VALUES_PER_CHUNK = 2_000_000
RIDGE = 1e-3  # as a share of each regressor's sum of squares


class Decomposition(NamedTuple):
    residuals: Tensor  # [series, time], also where the panel holds a value that is not observed
    profile: Tensor  # [series, cycle] by the clock's tick
    counts: Tensor  # [series, cycle] of the observations behind it


def decompose(panel: Panel, cycle: int, coding: Coding) -> Decomposition:
    """Known covariates act on their own step, and past ones on the next."""

    def of(rows: slice) -> Decomposition:
        part = panel.select(rows)
        known, past, _ = coding.apply(Query(part, 0), torch.float64)
        trend = torch.linspace(-1, 1, part.length, dtype=torch.float64).expand_as(part.values)
        columns = torch.cat([known.mT, past.roll(1, 1).mT, trend[:, None], part.values[:, None]], 1)
        point, weights = (part.ticks() % cycle)[:, None], part.observed[:, None].double()
        counts = weights.new_zeros(part.series, 1, cycle).scatter_add_(2, point, weights)
        point = point.expand_as(columns)
        means = columns.new_zeros(*columns.shape[:2], cycle).scatter_add_(2, point, columns * weights)
        overall = means.sum(2, keepdim=True) / counts.sum(2, keepdim=True).clamp(min=1)
        means = (means / counts).where(counts > 0, overall)
        within = columns - means.gather(2, point)
        moments = (within * weights) @ within.mT
        gram = moments[:, :-1, :-1]
        gram = gram + (RIDGE * gram.diagonal(dim1=1, dim2=2) + 1e-6).diag_embed()
        slopes = torch.linalg.solve(gram, moments[:, :-1, -1])[:, None]
        residuals, profile = (one[:, -1] - (slopes @ one[:, :-1])[:, 0] for one in (within, means))
        return Decomposition(residuals, profile, counts[:, 0])

    per_series = panel.length * (2 + coding.width("known") + coding.width("past"))
    parts = map(of, pool.chunks(panel.series, VALUES_PER_CHUNK // per_series))
    return Decomposition(*map(torch.cat, zip(*parts, strict=True)))
