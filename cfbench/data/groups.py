"""Groups of series: those that share a part of their ids, or a static column's value."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cfbench.data.panel import Covariate, Panel
from cfbench.errors import InputError, some_of


class SeriesGroups(NamedTuple):
    codes: Tensor  # [series]: a row of `labels`
    labels: pd.DataFrame  # text, with "" where a series has none

    @classmethod
    def of(cls, panel: Panel, by: Sequence[str], setting: str = "by") -> SeriesGroups:
        """In the order of the ids. `setting` names the user's argument in an error."""
        table = series_labels(panel)
        if unknown := [name for name in by if name not in table]:
            offered = f"Use {some_of(list(table))}" if len(table.columns) else "Name one in dataset.static"
            raise InputError(f"{setting}: {some_of(unknown)} is no part of the ids nor static. {offered}.")
        codes = table.groupby(list(by), sort=False).ngroup().to_numpy()
        return cls(torch.tensor(codes), table[list(by)].drop_duplicates(ignore_index=True))

    def sums(self, values: Tensor, dim: int = 0) -> Tensor:
        """With the groups in place of the series along `dim`."""
        shape = [*values.shape[:dim], len(self.labels), *values.shape[dim + 1 :]]
        return values.new_zeros(shape).index_add_(dim, self.codes, values)


def id_part(labels: Iterable[str]) -> Covariate:
    """From each series' label."""
    codes, names = pd.factorize(np.array(list(labels), dtype=object), sort=True)
    return Covariate("static", torch.tensor(codes, dtype=torch.float64)[:, None], tuple(names))


def series_labels(panel: Panel) -> pd.DataFrame:
    """A row for each series, and a column of text for each id part and static covariate."""

    def texts(column: Covariate) -> np.ndarray:
        codes, values = pd.factorize(column.values[:, 0].numpy())
        names = [column.categories[int(value)] if column.categories else f"{value:.15g}" for value in values]
        return np.array([*names, ""], dtype=object)[codes]

    static = {name: c for name, c in panel.covariates.items() if c.role == "static"}
    return pd.DataFrame(
        {name: texts(c) for name, c in {**panel.id_parts, **static}.items()}, range(panel.series)
    )


def groupings(panel: Panel) -> list[str]:
    """The labels that part the series into groups of two or more, on average."""
    counts = series_labels(panel).nunique()
    return [name for name, count in counts.items() if 1 < count <= panel.series / 2]
