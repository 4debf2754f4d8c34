"""What is taken out of the data before any edge is looked for: stuck readings, seasons and the trend."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.discovery import sensors
from cfbench.errors import some_of
from cfbench.models.ssm.differences import differences
from cfbench.models.ssm.table import MOST_ROUNDING, LaggedTable, Scaling
from cfbench.preprocessing.deterministic import SeasonAndTrend

_NOTHING_LEFT = 1e-3  # of a variable's variance


class Adjusted(NamedTuple):
    values: Tensor  # [time, variables] as they are modelled, with NaN in gaps
    scaling: Scaling
    deterministic: SeasonAndTrend
    stuck: Tensor  # [time, variables] bool
    determined: Tensor  # [variables] bool: nothing but season and trend, such as a weekend's flag

    @classmethod
    def of(cls, levels: Tensor, differenced: Tensor, ticks: Tensor) -> Adjusted:
        """From [time, variables], and the clock's tick at each row."""
        stuck = sensors.stuck(levels)
        levels = levels.where(~stuck, torch.nan)
        deterministic = SeasonAndTrend.fit(levels, ticks)
        # What the fit left of such a variable would be its own error, which all the others share.
        before, after = (
            Scaling.of(one.diff(dim=0)).scale for one in (levels, levels - deterministic.at(ticks))
        )
        determined = (after / before).square() < _NOTHING_LEFT
        deterministic = deterministic._replace(weights=deterministic.weights * ~determined)
        values = differences(levels - deterministic.at(ticks), differenced)
        scaling = Scaling.of(values)
        floor = (
            (sensors.rounding_variance(levels) / scaling.scale.square())
            .clamp(max=MOST_ROUNDING)
            .maximum(scaling.floor)
        )
        return cls(values, scaling._replace(floor=floor), deterministic, stuck, determined)

    def table(self, lags: int) -> LaggedTable:
        return LaggedTable.whole(self.values, lags, self.scaling)

    def notes(self, names: Sequence[str]) -> list[str]:
        parts = [f"a cycle of {period:.3g} steps" for period in self.deterministic.periods()[:3]]
        parts += ["a trend"] * bool(len(self.deterministic.knots))
        notes = [f"Taken out of every series first: {', '.join(parts)}."] * bool(parts)
        if determined := [names[at] for at in self.determined.nonzero()[:, 0]]:
            notes.append(f"The season alone explains {some_of(determined)}, so no effect of theirs can show.")
        if sticking := [names[at] for at in self.stuck.any(0).nonzero()[:, 0]]:
            notes.append(f"{int(self.stuck.sum()):,} stuck readings of {some_of(sticking)} count as gaps.")
        return notes
