"""Series gathered into the groups that one VAR each describes, on a standard scale."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.models import logarithms
from cfbench.models.var.levers import Levers
from cfbench.models.var.same_step import same_step_effects

MAX_ROWS = 4000  # the latest ones; more cost time and add little


def members_of(panel: Panel, size: int) -> Tensor:
    """Rows [groups, members] of series that end together, `size` at a time in id order; -1 pads a group."""
    if size == 1 or not panel.clock.shared:
        return torch.arange(panel.series)[:, None]
    ends, rows = panel.ends.sort(stable=True)
    place = (torch.arange(panel.series) - torch.searchsorted(ends, ends)) % size
    group = (place == 0).cumsum(0) - 1
    return torch.full((int(group[-1]) + 1, int(place.max()) + 1), -1).index_put_((group, place), rows)


class Scaling(NamedTuple):
    """Each series' mean and deviation in training, after an optional log."""

    centre: Tensor  # [series]
    deviation: Tensor  # [series]; 1 for a constant series
    log_floor: Tensor | None  # [series] if in logs: smaller values count as it

    @classmethod
    def learn(cls, train: Panel, log: bool) -> Scaling:
        floor = logarithms.floor(train) if log else None
        values = train.values if floor is None else train.values.maximum(floor[:, None]).log()
        centre, deviation = masked.moments(values, train.observed)
        return cls(centre, deviation.where(deviation > 0, 1.0), floor)

    def apply(self, values: Tensor, rows: Tensor) -> Tensor:
        """Values [..., time] of the series `rows` [...]."""
        if self.log_floor is not None:
            values = values.maximum(self.log_floor[rows, None]).log()
        return (values - self.centre[rows, None]) / self.deviation[rows, None]

    def undo(self, scaled: Tensor, rows: Tensor) -> Tensor:
        values = self.centre[rows, None] + self.deviation[rows, None] * scaled
        return values if self.log_floor is None else values.exp()


class Grouped(NamedTuple):
    values: Tensor  # [groups, members, time] scaled, gaps filled from the past; NaN before a series starts
    observed: Tensor  # [groups, members, time]
    now: Tensor  # [groups, members, time + horizon, features] covariates that act on their own step
    lingering: Tensor  # likewise, those that act on later steps
    static: Tensor  # [groups, members, features]

    @classmethod
    def of(cls, query: Query, members: Tensor, scaling: Scaling, levers: Levers, season: int) -> Grouped:
        query, present = query.select(members.flatten()), (members >= 0)[..., None]
        history = query.history
        values = masked.carried_forward(history.values, history.observed, season).unflatten(0, members.shape)
        now, lingering, static = (
            part.unflatten(0, members.shape) for part in levers.apply(query, members.flatten())
        )
        return cls(
            scaling.apply(values, members).where(present, 0.0),
            history.observed.unflatten(0, members.shape) & present,
            now * present[..., None],
            lingering * present[..., None],
            static,
        )

    def until(self, stop: int) -> Grouped:
        values, observed, now, lingering = (tensor[:, :, :stop] for tensor in self[:4])
        return Grouped(values, observed, now, lingering, self.static)

    def effects(
        self, scaling: Scaling, members: Tensor, season: int, weights: Tensor | None = None
    ) -> Tensor:
        """Of covariates on their own step [groups, members, features], with steps weighted by [1, time]."""
        if not self.now.shape[-1]:
            return self.values.new_empty(*members.shape, 0)
        values, observed, now, lingering = (part[:, :, -MAX_ROWS:].flatten(0, 1) for part in self[:4])
        counted = observed.double() if weights is None else observed * weights[:, -MAX_ROWS:]
        # In logs an effect is a percentage, which compares across series; otherwise deviations do.
        log = scaling.log_floor is not None
        unit = scaling.deviation[members.flatten(), None] if log else 1.0
        found = same_step_effects(
            values * unit, counted, now, lingering, self.static.flatten(0, 1), season, robust=log
        )
        return (found / unit).unflatten(0, members.shape)

    def without(self, effects: Tensor, season: int) -> tuple[Grouped, Tensor]:
        """The values less the same-step effects, and those [groups, members, time + horizon]."""
        if not effects.shape[-1]:
            return self, self.values.new_zeros(()).expand(self.now.shape[:-1])
        explained = (self.now @ effects[..., None])[..., 0]
        rest = masked.carried_forward(
            self.values - explained[..., : self.values.shape[-1]], self.observed, season
        )
        return self._replace(values=rest.where(~self.values.isnan() & ~rest.isnan(), self.values)), explained

    def starts(self, origins: Tensor, past: Tensor) -> Tensor:
        """The steps `past` of each origin [groups, past, members, origins]; the mean before a start."""
        columns = past[:, None] + origins
        return (self.values[:, :, columns.clamp(min=0)].nan_to_num(0.0) * (columns >= 0)).transpose(1, 2)

    def covariates_from(self, origins: Tensor, steps: int, difference: int, reach: int) -> Tensor:
        """[groups, members, origins, steps, reach × features], differenced as the target is."""
        lags = torch.arange(1, reach + 1)
        columns = (origins[:, None] + torch.arange(steps))[..., None] - lags
        lagged = self.lingering[:, :, columns.clamp(min=0)]
        if difference:
            lagged = lagged - self.lingering[:, :, (columns - difference).clamp(min=0)]
        return lagged.flatten(-2)
