"""Setting, adding and multiplying are one operation: new = scale × old + offset."""

from __future__ import annotations

from typing import NamedTuple

from torch import Tensor

from cfbench.data.edits import Edit, Query


class AffineChange(NamedTuple):
    """Of some cells of one column."""

    column: str | None  # a covariate, or None for the target
    series: Tensor  # [cells]
    step: Tensor  # [cells]; 0 is the first ahead
    scale: Tensor  # [cells] or []
    offset: Tensor  # [cells] or []

    def edit(self, query: Query, dose: float = 1.0) -> Edit:
        """Each cell moved by `dose` times its change. A gap can only be set, and only at the full dose."""
        old = query.timeline(self.column)[self.series, self.step + query.history.length]
        new = (self.scale * old).where(self.scale != 0, 0.0) + self.offset
        value = new if dose == 1 else old + dose * (new - old)
        return Edit(self.series, self.step, value, self.column).where(~value.isnan())
