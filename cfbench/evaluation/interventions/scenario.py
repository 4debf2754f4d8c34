"""A user's scenario as an intervention. `evaluation.scenario_file` reads one."""

from __future__ import annotations

from dataclasses import dataclass, replace

from torch import Tensor

from cfbench.data.edits import Edit, Query
from cfbench.evaluation.interventions.affine import AffineChange
from cfbench.evaluation.interventions.base import Intervention


@dataclass(frozen=True)
class Scenario(Intervention):
    changes: tuple[AffineChange, ...]  # in the order in which their columns are first named
    included: Tensor  # [series] bool: the current series, and those that a row names
    notes: tuple[str, ...]  # how the rows were understood
    dose: float = 1.0  # the multiple of each change that is made

    @property
    def forces_target(self) -> bool:
        return any(change.column is None and bool((change.step >= 0).any()) for change in self.changes)

    @property
    def changes_forecast(self) -> bool:
        return self.forces_target

    def described(self, dose: float) -> str:
        """As in "price × 0.83", if it multiplies or shifts all cells of one column alike; otherwise empty."""
        (column, _, _, scale, offset), *others = self.changes
        if others or len(scale.unique()) > 1 or len(offset.unique()) > 1:
            return ""
        if not offset[0]:
            return f"{column} × {1 + dose * (float(scale[0]) - 1):.3g}"
        return f"{column} {dose * float(offset[0]):+.3g}" if scale[0] == 1 else ""

    def edits(self, query: Query, seed: int = 0, window: int = 0) -> list[Edit]:
        """Without the cells that stay as they were."""
        edits = replace(query, forced=None).moved([change.edit(query, self.dose) for change in self.changes])
        return [edit for edit in edits if len(edit.value)]
