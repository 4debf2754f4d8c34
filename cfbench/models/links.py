"""Which series may drive which, in a panel of any size, whatever their names and order.

Each series is whitened by its own lags, and every pair's innovations are correlated (Haugh 1976).
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from cfbench import pool
from cfbench.data import masked
from cfbench.data.panel import Panel
from cfbench.models.jackknife import least_squares
from cfbench.preprocessing.effects import ridged
from cfbench.preprocessing.lags import LagFeatures
from cfbench.preprocessing.seasons import usable_season

MOST_SERIES = 5000  # every pair is tested
LATEST_STEPS = 1000
LINK_LAGS = 3  # at which links are sought
MOST_DRIVERS = 3  # of one series
FALSE_LINK = 0.01  # the chance of one, in a panel of unrelated series
LARGEST_INNOVATION = 3.0  # in deviations, so that one shared outlier makes no link
TOGETHER = 0.5  # the correlation from which two series move together
CLEAR_SHARE, CLEAR_EXCESS = 2.0, 5.0  # Σt² of such pairs, in its mean and deviations without any link
MANY_SERIES = 12  # from which the panel's mean stands for what all share
VALUES_PER_CHUNK = 4_000_000


class Links(NamedTuple):
    """Each [links], the strongest first."""

    cause: Tensor
    effect: Tensor
    lag: Tensor

    def joined(self, others: Links) -> Links:
        return Links(*map(torch.cat, zip(self, others, strict=True)))

    def components(self, series: int, most: int) -> Tensor:
        """Labels [series] of sets of at most `most` linked series. Stronger links join first (Kruskal)."""
        labels = torch.arange(series)
        if len(self.cause):
            from scipy.cluster.hierarchy import DisjointSet

            linked = torch.cat([self.cause, self.effect]).unique()
            sets = DisjointSet(linked.tolist())
            for pair in zip(self.cause.tolist(), self.effect.tolist(), strict=True):
                if sum(map(sets.subset_size, pair)) <= most:
                    sets.merge(*pair)
            labels[linked] = torch.tensor([sets[row] for row in linked.tolist()])
        return labels

    def by_effect(self, series: int) -> tuple[Tensor, Tensor]:
        """The causes and lags [series, drivers] of each series' first few links; an empty place has lag 0."""
        table = pd.DataFrame(self._asdict()).drop_duplicates(["effect", "cause"])
        kept, place = torch.tensor(table.index), torch.tensor(table.groupby("effect").cumcount().to_numpy())
        kept, place = kept[place < MOST_DRIVERS], place[place < MOST_DRIVERS]
        rows, lags = torch.zeros(2, series, int(place.max()) + 1, dtype=torch.long)
        rows[self.effect[kept], place], lags[self.effect[kept], place] = self.cause[kept], self.lag[kept]
        return rows, lags

    def within(self, labels: Tensor) -> Links:
        kept = labels[self.cause] == labels[self.effect]
        return Links(*(part[kept] for part in self))


class LinkScreening:
    def __init__(self, panel: Panel) -> None:
        self.panel, self._applies = panel, panel.clock.shared and 1 < panel.series <= MOST_SERIES

    def links(self, most_lag: int) -> Links:
        if not (self._applies and most_lag):
            return Links(*torch.empty(3, 0, dtype=torch.long))
        panel, (effects, observed) = self.panel, self._innovations
        causes = effects
        if panel.series > MANY_SERIES:
            # Otherwise each series would seem to drive the others, as a measure of their common factor.
            common = effects.mean(0)
            causes = effects - (effects @ common / (common @ common + 1e-12))[:, None] * common * observed
        lagged = LagFeatures.of(range(1, most_lag + 1)).read(causes, before=0.0).flatten(0, 1)
        row, squares = torch.arange(panel.series).repeat_interleave(most_lag), lagged.square()

        counts = observed.sum(1).float().clamp(min=4)

        def strongest(rows: slice) -> tuple[Tensor, Tensor]:
            products, fourth = effects[rows] @ lagged.T, effects[rows].square() @ squares.T
            others = row != torch.arange(panel.series)[rows, None]
            others &= panel.ends[row] == panel.ends[rows, None]
            places = (products.square() / (fourth + 1e-6) * others).topk(min(MOST_DRIVERS, len(row))).indices
            steps = counts[rows, None].minimum(counts[row[places]])
            scores = _fisher_z(products.gather(1, places) / steps, fourth.gather(1, places) / steps, steps)
            return scores * others.gather(1, places), places

        chunks = pool.chunks(panel.series, VALUES_PER_CHUNK // len(row))
        scores, places = map(torch.cat, zip(*pool.run(strongest, chunks), strict=True))
        least = -torch.special.ndtri(torch.tensor(FALSE_LINK / (2 * len(row) * (panel.series - 1))))
        order = scores.flatten().argsort(descending=True, stable=True)[: int((scores > least).sum())]
        place = places.flatten()[order]
        return Links(place // most_lag, order // scores.shape[1], place % most_lag + 1)

    def moving_together(self, lag: int) -> Links:
        """Pairs whose innovations correlate. A link between them adds little to a forecast, so `links` may
        miss it, yet it decides what follows once one of them is set apart from the other.
        """
        if not self._applies:
            return Links(*torch.empty(3, 0, dtype=torch.long))
        panel, (innovations, _) = self.panel, self._innovations
        sizes = torch.corrcoef(innovations).nan_to_num(0.0).abs().fill_diagonal_(0)
        sizes, causes = (sizes * (panel.ends == panel.ends[:, None])).topk(min(MOST_DRIVERS, panel.series))
        order = sizes.flatten().argsort(descending=True, stable=True)[: int((sizes > TOGETHER).sum())]
        return Links(causes.flatten()[order], order // sizes.shape[1], torch.full_like(order, lag))

    def partial_scores(self, rows: Tensor, lags: Tensor) -> Tensor:
        """Each driver's robust t [series, drivers], beside the others and the series' own last innovation."""
        innovations, observed = self._innovations
        lagged = LagFeatures.of(range(LINK_LAGS + 1)).read(innovations.double(), before=0.0)
        common = lagged[:, 1].mean(0).expand_as(innovations) * (self.panel.series > MANY_SERIES)
        inputs = torch.cat([lagged[rows, lags] * (lags > 0)[..., None], lagged[:, 1:2], common[:, None]], 1)
        inputs = inputs * observed[:, None]
        influence = torch.linalg.inv(ridged(inputs @ inputs.mT)) @ inputs
        coefficients = influence @ lagged[:, 0, :, None]
        errors = (influence * (lagged[:, :1] - coefficients.mT @ inputs)).norm(dim=2)
        return (coefficients[..., 0] / errors).nan_to_num(0.0, 0.0, 0.0)[:, : rows.shape[1]]

    @cached_property
    def _innovations(self) -> tuple[Tensor, Tensor]:
        """Standardised [series, time], and where they exist."""
        panel = self.panel.last(min(self.panel.length, LATEST_STEPS))
        season = usable_season(panel)
        features = LagFeatures.of({1, 2, 3, season, season + 1})

        def of(rows: slice) -> tuple[Tensor, Tensor]:
            values, observed = panel.values[rows], panel.observed[rows]
            lagged = features.read(masked.carried_forward(values, observed, season))
            usable = observed & ~lagged.sum(1).isnan()
            inputs = torch.cat([lagged.nan_to_num_(0.0), torch.ones_like(lagged[:, :1])], 1)
            fit = least_squares(inputs, values, usable.double(), torch.zeros_like(inputs[..., 0]))
            residuals = (values - (fit[:, None] @ inputs)[:, 0]) * usable
            std = masked.moments(residuals, usable)[1].clamp(min=1e-6)[:, None]
            scores = (residuals / std).clamp(-LARGEST_INNOVATION, LARGEST_INNOVATION)
            return ((scores - masked.mean(scores, usable)[:, None]) * usable).float(), usable

        parts = pool.run(of, pool.chunks(panel.series, VALUES_PER_CHUNK // (10 * panel.length)))
        innovations, usable = map(torch.cat, zip(*parts, strict=True))
        return innovations, usable


class Drivers(NamedTuple):
    """For each series, the others whose past it reads, the strongest first."""

    rows: Tensor  # [series, drivers]
    signs: Tensor  # [series, drivers] of their effects; 0 in an empty place
    reach: int = 0  # their longest lag

    @classmethod
    def none(cls, series: int) -> Drivers:
        return cls(torch.empty(series, 0, dtype=torch.long), torch.empty(series, 0, dtype=torch.float64))

    @classmethod
    def find(cls, panel: Panel) -> Drivers:
        """The screened links, and the pairs that move together if those clearly add to them."""
        screening = LinkScreening(panel)
        found, together = screening.links(LINK_LAGS), screening.moving_together(1)
        if len(together.lag):
            scores = screening.partial_scores(*together.by_effect(panel.series))
            count = int(scores.count_nonzero())
            if scores.square().sum() > CLEAR_SHARE * count + CLEAR_EXCESS * math.sqrt(2 * count):
                found = found.joined(together)
        if not len(found.lag):
            return cls.none(panel.series)
        rows, lags = found.by_effect(panel.series)
        scores = screening.partial_scores(rows, lags)
        order = scores.abs().argsort(dim=1, descending=True, stable=True)
        return cls(rows.gather(1, order), scores.gather(1, order).sign().double(), int(lags.max()))


def packed(labels: Tensor, size: int) -> Tensor:
    """Places [groups, size] in `labels`, such that no set is split; -1 pads."""
    _, which, counts = labels.unique(return_inverse=True, return_counts=True)
    order, linked = which.argsort(stable=True), counts[which] > 1
    slots: list[int] = []
    for count in counts[counts > 1].tolist():
        start = slots[-1] + 1 if slots else 0
        start += -start % size if start % size + count > size else 0
        slots += range(start, start + count)
    places = torch.full((-(-max(len(labels), max(slots, default=0) + 1) // size) * size,), -1)
    places[slots] = order[linked[order]]
    alone = (~linked).nonzero()[:, 0]
    places[(places < 0).nonzero()[: len(alone), 0]] = alone
    return places.view(-1, size)


def unscreened_note(panel: Panel) -> tuple[str, ...]:
    told = (
        f"Links between series are sought only among up to {MOST_SERIES:,}, so no series drives another here."
    )
    return (told,) if panel.clock.shared and panel.series > MOST_SERIES else ()


def _fisher_z(correlation: Tensor, fourth: Tensor, steps: Tensor) -> Tensor:
    """|z|, lowered where two series are noisy at the same times: Gaussians have E[x²y²] = 1 + 2ρ²."""
    excess = (fourth - 2 * correlation.square()).clamp(min=1)
    return correlation.abs().clamp(max=0.999).atanh() * ((steps - 3) / excess).sqrt()
