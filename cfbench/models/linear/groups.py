"""Series gathered into the groups that one VAR each describes."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.inference.placement import HOST, moved
from cfbench.models.links import Links, packed
from cfbench.preprocessing.levers import Levers

MAX_ROWS = 4000  # the latest ones; more cost time and add little


class Grouping(NamedTuple):
    members: Tensor  # [groups, members] rows of the panel; -1 pads
    drives: Tensor  # [groups, effect, cause] bool: the pairs that have coefficients
    link_order: int = 0  # if those are screened links, the order that holds their lags

    @classmethod
    def alone(cls, series: int) -> Grouping:
        return cls(torch.arange(series)[:, None], torch.zeros(series, 1, 1, dtype=torch.bool))

    @classmethod
    def linked(cls, series: int, links: Links, most: int) -> Grouping:
        """Just the links that fit in groups of `most`."""
        labels = links.components(series, most)
        links, size = links.within(labels), int(labels.bincount().max())
        members = packed(labels, size)
        place = members.flatten().argsort()[-series:]
        drives = torch.zeros(members.numel(), size, dtype=torch.bool)
        drives[place[links.effect], place[links.cause] % size] = True
        return cls(members, drives.view(-1, size, size), max(links.lag.tolist(), default=0))

    @classmethod
    def dense(cls, panel: Panel, links: Links, most: int) -> Grouping:
        """In a group, all series that end together drive each other. Linked ones share a group."""
        if not panel.clock.shared:
            return cls.alone(panel.series)
        order, size = panel.ends.argsort(stable=True), min(most, panel.series)
        places = (
            packed(links.components(panel.series, size)[order], size)
            if size < panel.series
            else torch.arange(size)[None]
        )
        members = order[places].where(places >= 0, -1)
        ends, present = panel.ends[members], members >= 0
        drives = (ends[:, :, None] == ends[:, None]) & present[:, None] & ~torch.eye(size, dtype=torch.bool)
        return cls(members, drives & present[..., None])

    def shrunk(self) -> Tensor:
        """[groups, members]: 0 for a series with a screened link, which no penalty may shrink, and else 1."""
        return (~(self.drives.any(-1) & bool(self.link_order))).double()

    def select(self, groups: slice | Tensor) -> Grouping:
        return self._replace(members=self.members[groups], drives=self.drives[groups])


class GroupedSeries(NamedTuple):
    """Standardised series, less their covariates' same-step effects."""

    values: Tensor  # [groups, members, time], gaps filled from the past; NaN before a series starts
    observed: Tensor  # [groups, members, time]
    now: Tensor  # [groups, members, time + horizon, features] covariates that act on their own step
    lagged_covariates: Tensor  # likewise, those that act on later steps
    explained: Tensor  # [groups, members, time + horizon] the same-step effects

    @classmethod
    def of(
        cls,
        query: Query,
        members: Tensor,
        levers: Levers,
        effects: Tensor,
        season: int,
        device: torch.device = HOST,
    ) -> GroupedSeries:
        """`effects` is [series, features], for all series of the query. The arguments lie on the host."""
        rows, present = members.flatten(), (members >= 0).view(-1, 1)
        query = query.select(rows)
        now, lagged_covariates, _ = levers.apply(query, rows)
        now, lagged_covariates, effects, values, observed, present = moved(
            (now, lagged_covariates, effects[rows], query.history.values, query.history.observed, present),
            device,
        )
        explained = (now @ effects[..., None])[..., 0]
        rest = masked.carried_forward(values - explained[:, : values.shape[1]], observed, season)
        parts = (
            rest.where(present, 0.0),
            observed & present,
            now,
            lagged_covariates * present[..., None],
            explained,
        )
        return cls(*(part.unflatten(0, members.shape) for part in parts))

    def until(self, stop: int) -> GroupedSeries:
        return GroupedSeries(*(tensor[:, :, :stop] for tensor in self))

    def starts(self, origins: Tensor, past: Tensor) -> Tensor:
        """The steps `past` of each origin [groups, past, members, origins]; the mean before a start."""
        columns = past[:, None] + origins.to(past.device)
        return (self.values[:, :, columns.clamp(min=0)].nan_to_num(0.0) * (columns >= 0)).transpose(1, 2)

    def covariates_from(self, origins: Tensor, steps: int, difference: int, reach: int) -> Tensor:
        """[groups, members, origins, steps, reach × features], differenced as the target is."""
        lags = torch.arange(1, reach + 1)
        columns = (origins[:, None] + torch.arange(steps))[..., None] - lags
        lagged = self.lagged_covariates[:, :, columns.clamp(min=0)]
        if difference:
            lagged = lagged - self.lagged_covariates[:, :, (columns - difference).clamp(min=0)]
        return lagged.flatten(-2)
