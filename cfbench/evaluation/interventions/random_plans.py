"""Changes to the levers ahead that are drawn anew for each series, so that no answer can be rehearsed."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from cfbench.data.edits import Edit, Query
from cfbench.data.task import Dataset
from cfbench.errors import InputError, require_number
from cfbench.evaluation.interventions.base import Intervention
from cfbench.randomness import stream


class RandomScale(Intervention):
    """Multiplies a known covariate over the horizon by exp(±u × `size`), with u between ½ and 1."""

    def __init__(self, column: str, size: float = 0.1) -> None:
        require_number("size", size, positive=True)
        self.column, self.size = column, size

    def check(self, dataset: Dataset) -> None:
        require_known(dataset, [self.column])

    def edits(self, query: Query, seed: int, window: int) -> list[Edit]:
        values = query.future[self.column]
        draw = torch.rand(len(values), 1, generator=stream(seed, "random scale", window), dtype=values.dtype)
        return [Edit.of(self.column, values * (self.size * draw.where(draw > 0.5, draw - 1)).exp())]


class OneDose(Intervention):
    """Switches the flags `columns` off over the horizon, except one of them on one step.

    These are the sliding treatments of Bica et al. (2020).
    """

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = list(columns)

    def check(self, dataset: Dataset) -> None:
        require_known(dataset, self.columns)

    def edits(self, query: Query, seed: int, window: int) -> list[Edit]:
        choices = torch.arange(len(self.columns) * query.horizon).view(len(self.columns), 1, -1)
        drawn = torch.randint(
            choices.numel(), (query.history.series, 1), generator=stream(seed, "dose", window)
        )
        return list(map(Edit.of, self.columns, (choices == drawn).double()))


def require_known(dataset: Dataset, columns: Sequence[str]) -> None:
    for column in columns:
        if column not in dataset.panel.covariates or dataset.panel.covariates[column].role != "known":
            raise InputError(f"{dataset.name} has no known covariate {column!r} to change.")
