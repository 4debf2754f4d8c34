"""Series held as resident tensors, from which scaled windows are gathered by indexing."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench.data import masked
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.models.neural.window_spec import WindowSpec


class Windows(NamedTuple):
    """`spec.history` steps before each origin and some after it."""

    level: Tensor  # [batch, time] standardised by the steps before the origin
    change: Tensor  # [batch, time] over one season, in units of the usual change; 0 in gaps
    observed: Tensor  # [batch, time] bool
    loc: Tensor  # [batch] float64
    scale: Tensor  # [batch] float64; 0 for a series that never moves
    change_unit: Tensor  # [batch] the usual change, in deviations
    known: Tensor  # [batch, time, features]
    past: Tensor  # [batch, time, features]
    calendar: Tensor  # [batch, time, features]
    static: Tensor  # [batch, features]
    intermittent: Tensor  # [batch] bool


class Augmentation(NamedTuple):
    """Time-shift and amplitude augmentation of training windows; each [batch]."""

    began: Tensor  # steps before the origin
    time_shift: Tensor  # steps: the calendar and what came before are taken from that much earlier
    amplitude: Tensor  # from then on, values rise this many times as far above the usual lows


def padded_in_time(
    tensor: Tensor, before: int, until: int, device: torch.device, filler: float = 0.0
) -> Tensor:
    """[series, time, ...] from column −`before` to `until`, so that position t + `before` holds column t."""
    sides = (0, 0) * (tensor.dim() - 2) + (before, until - tensor.shape[1])
    return pad(tensor.to(device), sides, value=filler)


class WindowDataset:
    """A query's series, padded so that a window can start at any of their columns."""

    def __init__(
        self, query: Query, spec: WindowSpec, ahead: int, intermittent: Tensor, device: torch.device
    ) -> None:
        history, self.spec, self.length = query.history, spec, spec.history + ahead
        coded = spec.coding.apply(query)

        padded = partial(padded_in_time, before=spec.history, until=history.length + ahead, device=device)
        self.values = padded(
            masked.carried_forward(history.values, history.observed, spec.season), filler=torch.nan
        )
        self.observed = padded(history.observed)
        self.known, self.past = padded(coded.known), padded(coded.past)
        self.static, self.intermittent = coded.static.to(device), intermittent.to(device)
        self.scale = masked.moments(history.values, history.observed)[1].to(device)
        self.loc = masked.mean(history.values, history.observed).to(device)
        calendar, first_row = _calendar(history, spec, ahead)
        self.calendar, self.calendar_row = calendar.to(device), first_row.to(device)

    def windows(self, rows: Tensor, origins: Tensor, augmentation: Augmentation | None = None) -> Windows:
        """The windows of series `rows` whose forecasts start at columns `origins`; both [batch]."""
        spec = self.spec
        earlier, before = origins, None
        if augmentation is not None:
            earlier = (origins - augmentation.time_shift).clamp(min=0)
            before = (
                torch.arange(self.length, device=rows.device) < spec.history - augmentation.began[:, None]
            )

        def gathered(tensor: Tensor) -> Tensor:
            every = tensor.unfold(1, self.length, 1)  # [series, origins, ..., time]
            if before is None:
                return every[rows, origins].movedim(-1, 1)
            far = before.view(len(rows), *[1] * (tensor.dim() - 2), -1)
            return every[rows, earlier].where(far, every[rows, origins]).movedim(-1, 1)

        values, observed = gathered(self.values), gathered(self.observed)
        recent = slice(spec.history - spec.scaling_steps, spec.history)
        started = ~values.isnan()

        def moments(values: Tensor) -> tuple[Tensor, Tensor]:
            return masked.moments(values[:, recent].nan_to_num(0.0), started[:, recent])

        if augmentation is not None and before is not None:
            lows = torch.sub(*moments(values))[:, None]
            values = values.where(before, lows.lerp(values, augmentation.amplitude[:, None]))
        loc, scale = moments(values)
        loc = loc.where(started[:, recent].any(1) & ~self.intermittent[rows], self.loc[rows])
        # A quiet stretch says little about the size of what follows, so the whole series has a say. For an
        # intermittent one, a window holds too few sales to say anything.
        overall = self.scale[rows]
        scale = scale.maximum(0.01 * overall).where((scale > 0) & ~self.intermittent[rows], overall)
        least_scale, least_change, typical_size = spec.least_scale
        share = (loc.hypot(scale) / typical_size).clamp(max=1) if typical_size else torch.ones_like(loc)
        scale = scale.maximum(share * least_scale * (overall > 0))
        level = ((values - loc[:, None]) / scale.where(scale > 0, 1.0)[:, None]).float()

        change = pad(level[:, spec.season :] - level[:, : -spec.season], (spec.season, 0), value=torch.nan)
        changed = observed & ~change.isnan()
        change = change.where(changed, 0.0)
        unit = masked.mean(change[:, recent].abs(), changed[:, recent])
        unit = unit.maximum((share * least_change / scale).nan_to_num(0.0, 0.0).float())
        unit = unit.clamp(min=1e-3).where(changed[:, recent].sum(1) > 1, 1.0)
        return Windows(
            level=level.nan_to_num(0.0),
            change=change / unit[:, None],
            observed=changed if spec.predicts_change else observed,
            loc=loc,
            scale=scale,
            change_unit=unit,
            known=gathered(self.known),
            past=gathered(self.past),
            calendar=self.calendar.unfold(0, self.length, 1)[self.calendar_row[rows] + earlier].mT,
            static=self.static[rows],
            intermittent=self.intermittent[rows],
        )


def calendar_table(history: Panel, before: int, ahead: int) -> tuple[Tensor, Tensor]:
    """GluonTS's time features [ticks, features] for all series, and the row `before` steps before each."""
    first_ticks = history.ends - history.length - before
    ticks = np.arange(int(first_ticks.min()), int(history.ends.max()) + ahead)
    return torch.from_numpy(history.clock.calendar(ticks)), first_ticks - first_ticks.min()


def _calendar(history: Panel, spec: WindowSpec, ahead: int) -> tuple[Tensor, Tensor]:
    if not spec.calendar:
        return torch.empty(spec.history + history.length + ahead, 0), torch.zeros_like(history.ends)
    phases, rows = calendar_table(history, spec.history, ahead)
    # Short of a full turn, since GluonTS puts a cycle's first and last step at -0.5 and 0.5.
    angles = phases[:, list(spec.calendar)] * (1.7 * math.pi)
    return torch.cat([angles.sin(), angles.cos()], 1), rows
