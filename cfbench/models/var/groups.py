"""Series gathered into the groups that one VAR each describes, on a standard scale."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench.data import masked
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.models.covariates import Coding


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
    log_floor: Tensor | None  # [series] if in logs: smaller values, which only an edit brings, count as it

    @classmethod
    def learn(cls, train: Panel, log: bool) -> Scaling:
        floor = train.values.where(train.observed, torch.inf).amin(1) / 2 if log else None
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
    covariates: Tensor  # [groups, members, time + horizon, covariates]

    @classmethod
    def of(cls, query: Query, members: Tensor, scaling: Scaling, coding: Coding, season: int) -> Grouped:
        query, present = query.select(members.flatten()), (members >= 0)[..., None]
        history, coded = query.history, coding.apply(query)
        values = masked.carried_forward(history.values, history.observed, season).unflatten(0, members.shape)
        # A past-only covariate acts one step later, and holds its last value over the horizon.
        steps = torch.arange(history.length + query.horizon)
        past = coded.past[:, (steps - 1).clamp(0, history.length - 1)]
        covariates = torch.cat([coded.known, coded.known[:, (steps - 1).clamp(min=0)], past], -1)
        return cls(
            scaling.apply(values, members).where(present, 0.0),
            history.observed.unflatten(0, members.shape) & present,
            covariates.double().unflatten(0, members.shape),
        )

    def until(self, stop: int) -> Grouped:
        return Grouped(*(tensor[:, :, :stop] for tensor in self))

    def starts(self, origins: Tensor, reach: int) -> Tensor:
        """The `reach` steps before each origin [groups, reach, members, origins]; the mean before a start."""
        padded = pad(self.values.nan_to_num(0.0), (reach, 0))
        return padded.unfold(2, reach, 1)[:, :, origins].permute(0, 3, 1, 2)

    def covariates_from(self, origins: Tensor, steps: int, difference: int) -> Tensor:
        """[groups, members, origins, steps, covariates], differenced as the target is."""
        columns = origins[:, None] + torch.arange(steps)
        now = self.covariates[:, :, columns]
        return now - self.covariates[:, :, (columns - difference).clamp(min=0)] if difference else now
