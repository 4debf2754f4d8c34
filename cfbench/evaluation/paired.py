"""Plain and intervened forecasts side by side, from which an effect gets its size and intervals."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd
from torch import Tensor

from cfbench.evaluation.effect_intervals import confidence_interval, replica_interval
from cfbench.evaluation.metrics import effect_sizes

Measure = Callable[[Tensor, Tensor], Tensor]  # of plain and intervened forecasts


class PairedForecasts(NamedTuple):
    """Plain and intervened forecasts [2, fits, ..., cells]. Cells are summed before an interval is taken."""

    replicas: Tensor
    refits: Tensor | None
    of_data: bool  # whether the refits are the measured effect's

    def arranged(self, change: Callable[[Tensor], Tensor]) -> PairedForecasts:
        return PairedForecasts(
            change(self.replicas), None if self.refits is None else change(self.refits), self.of_data
        )

    def effect(self) -> dict[str, Tensor]:
        return self._with_intervals(lambda plain, intervened: (intervened - plain).sum(-1))

    def relative(self) -> dict[str, Tensor]:
        """A refit's share is of its own plain forecasts, so that the level's error cancels."""
        return self._with_intervals(
            lambda plain, intervened: effect_sizes.relative(intervened - plain, plain),
            lambda plain, intervened: effect_sizes.relative((intervened - plain)[None], plain[None])[0],
        )

    def table(self, **labels: Any) -> pd.DataFrame:
        (plain, intervened), effect = self.replicas.sum(-1).mean(1), self.effect()
        columns = {"plain": plain, "intervened": intervened, "effect": effect.pop("value")}
        columns |= {side: effect.pop(side) for side in ("low", "high")}
        columns |= {"relative": self.relative()["value"]}
        return pd.DataFrame(
            labels | {name: cells.flatten().numpy() for name, cells in (columns | effect).items()}
        )

    def _with_intervals(self, measure: Measure, of_refits: Measure | None = None) -> dict[str, Tensor]:
        values = measure(*self.replicas)
        spread = replica_interval(values)
        low, high = (
            spread
            if self.refits is None
            else confidence_interval((of_refits or measure)(*self.refits), values.mean(0), self.of_data)
        )
        return {
            "value": values.mean(0),
            "low": low,
            "high": high,
            "replica_low": spread[0],
            "replica_high": spread[1],
        }
