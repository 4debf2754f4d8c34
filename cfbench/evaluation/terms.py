"""A metric's terms, and the one way in which they are summed up: overall, by step, by series, resampled."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor


@dataclass(frozen=True)
class Terms:
    """An item's score is Σ values ÷ Σ weights, or its root. `over` says how the items' scores combine.

    An item is a series, or with `by_window` one window of a series. Items without weight are left out.
    """

    values: Tensor  # [scores, series, windows, steps]; the final scores, such as one a replica, are averaged
    weights: Tensor  # [series, windows, steps], or what broadcasts to it
    over: Literal["pooled", "mean", "median", "sum"] = "pooled"
    root: bool = False
    by_window: bool = False

    @cached_property
    def _weights(self) -> Tensor:
        return self.weights.double().expand(self.values.shape[1:])

    @cached_property
    def _sums(self) -> tuple[Tensor, Tensor]:
        """Over steps: values [scores, 1, series, windows] and weights [1, series, windows]."""
        return self.values.sum(-1)[:, None], self._weights.sum(-1)[None]

    def value(self) -> float:
        """NaN where no item counts."""
        return float(self.resampled())

    def resampled(self, series_counts: Tensor | None = None, window_counts: Tensor | None = None) -> Tensor:
        """[draws], with series [draws, series] or windows [draws, windows] each counted so many times."""
        return self._combine(*self._sums, series_counts, window_counts)

    def by_step(self) -> Tensor:
        return self._combine(self.values.movedim(-1, 1), self._weights.movedim(-1, 0), None, None)

    def by_series(self) -> Tensor:
        values, weights = self._sums
        return self._combine(values.transpose(1, 2), weights.transpose(0, 1), None, None)

    def counted(self) -> Tensor:
        """[series, windows]"""
        return self._sums[1][0] > 0

    def shares(self) -> Tensor:
        """[series, windows]: the size of each one's part in a mean."""
        values, weights = self._sums
        if self.over == "pooled":
            return values.mean(0)[0].abs()
        return self._score(values, weights).nan_to_num(0.0).mean(0)[0].abs()

    def _score(self, values: Tensor, weights: Tensor) -> Tensor:
        ratio = (values / weights).where(weights > 0, torch.nan)
        # Less its sampling noise, a mean square can fall below 0. Raising it to 0 would bias a mean.
        return ratio.abs().sqrt().copysign(ratio) if self.root else ratio

    def _combine(
        self, values: Tensor, weights: Tensor, series_counts: Tensor | None, window_counts: Tensor | None
    ) -> Tensor:
        """[cases] from values [scores, cases or 1, series, windows] and weights without `scores`."""
        counts = weights.new_ones(1, weights.shape[1]) if series_counts is None else series_counts
        repeats = weights.new_ones(1, weights.shape[2]) if window_counts is None else window_counts
        if self.by_window:
            values, weights = values.flatten(2), weights.flatten(1)
            counts = (counts[:, :, None] * repeats[:, None]).flatten(1)
        else:
            values, weights = (torch.einsum("...csw,cw->...cs", part, repeats) for part in (values, weights))

        def total(items: Tensor) -> Tensor:
            return torch.einsum("...ci,ci->...c", items, counts)

        if self.over == "pooled":
            scores = self._score(total(values), total(weights))
        elif self.over in ("mean", "sum"):
            scores = total(self._score(values, weights).nan_to_num(0.0))
            scores = scores if self.over == "sum" else scores / total((weights > 0).double())
        else:
            scores = torch.stack([_median(score, counts) for score in self._score(values, weights)])
        return (scores.clamp(min=0) if self.root else scores).mean(0)


def _median(scores: Tensor, counts: Tensor) -> Tensor:
    """[cases], each score counted so many times and NaN not at all; both [cases or 1, items]."""
    shape = (max(len(scores), len(counts)), scores.shape[1])
    ordered, order = (part.expand(shape) for part in scores.sort(-1))  # NaN sorts last
    running = counts.expand(shape).gather(1, order).cumsum_(1)
    known = (~scores.isnan()).sum(1, keepdim=True).expand(shape[0], 1)
    total = running.gather(1, (known - 1).clamp(min=0))
    middle = torch.searchsorted(running, torch.cat([(total + 1) // 2, total // 2 + 1], 1))
    median = ordered.gather(1, middle.clamp(max=shape[1] - 1)).mean(1)
    return median.where(total[:, 0] > 0, torch.nan)
