"""What an intervention is."""

from __future__ import annotations

from abc import ABC, abstractmethod

from cfbench.data.edits import Edit, Query
from cfbench.data.panel import Panel
from cfbench.data.task import Dataset
from cfbench.specs import Described


class Intervention(Described, ABC):
    @abstractmethod
    def edits(self, query: Query, seed: int, window: int) -> list[Edit]:
        """The edits for one test window. Any draws are keyed by the seed and the window."""

    def check(self, dataset: Dataset) -> str | None:
        """Before any training: raise if the settings do not fit the data, or say why this does not apply."""
        return None

    def conditions(self, name: str, panel: Panel) -> dict[str, Intervention]:
        """The conditions that it stands for on this data: several, for a dose-response curve."""
        return {name: self}

    @property
    def forces_target(self) -> bool:
        """Whether it sets the target's future values, which not every model can take."""
        return False

    @property
    def changes_forecast(self) -> bool:
        """Whether `edits` needs the plain forecast. It then finds it in `query.forced`."""
        return False
