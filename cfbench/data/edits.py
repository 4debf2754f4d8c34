"""What a forecaster is asked, and the sparse edits that turn it into a what-if question."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from cfbench.data.panel import Panel


@dataclass(frozen=True)
class Edit:
    """Cells of one column set to new values. Step -1 is the last of the history, and 0 the first ahead."""

    series: Tensor  # [cells] int64 rows of the panel
    step: Tensor  # [cells] int64
    value: Tensor  # [cells] float64
    column: str | None = None  # a covariate, or None for the target

    @classmethod
    def of(cls, column: str | None, values: Tensor, first_step: int = 0) -> Edit:
        """Sets the column to `values` [series, steps], where they are not NaN."""
        series, step = (~values.isnan()).nonzero(as_tuple=True)
        return cls(series, step + first_step, values[series, step], column)

    def where(self, keep: Tensor) -> Edit:
        return Edit(self.series[keep], self.step[keep], self.value[keep], self.column)


@dataclass(frozen=True)
class Query:
    """All that a forecaster may see. Nothing in it says whether it has been edited."""

    history: Panel
    horizon: int
    future: Mapping[str, Tensor] = field(default_factory=dict)  # known covariates, each [series, horizon]
    forced: Tensor | None = None  # [series, horizon] target values set by do(); NaN where left free

    def select(self, rows: slice | Tensor) -> Query:
        future = {name: values[rows] for name, values in self.future.items()}
        forced = None if self.forced is None else self.forced[rows]
        return Query(self.history.select(rows), self.horizon, future, forced)

    def copied(self) -> Query:
        future = {name: values.clone() for name, values in self.future.items()}
        return replace(self, history=self.history.copied(), future=future)

    def timeline(self, column: str | None = None) -> Tensor:
        """A copy of one column over history and horizon [series, time + horizon]; NaN where unknown."""
        if column is None:
            past, ahead = self.history.with_gaps(), self.forced
        else:
            past, ahead = self.history.covariates[column].values, self.future.get(column)
        if ahead is None:
            ahead = past.new_full((self.history.series, self.horizon), torch.nan)
        return torch.cat([past, ahead], 1)

    def same_as(self, other: Query) -> bool:
        """Of two edits of one query."""
        columns = (None, *self.history.covariates)
        return all(
            self.timeline(name).allclose(other.timeline(name), 0, 0, equal_nan=True) for name in columns
        )

    def moved(self, edits: Sequence[Edit]) -> list[Edit]:
        """The edits without the cells that they leave as they are."""
        length = self.history.length
        return [e.where(e.value != self.timeline(e.column)[e.series, e.step + length]) for e in edits]

    def edited(self, edits: Sequence[Edit]) -> Query:
        """The query with the edits made, in order. Static covariates cannot be edited."""
        query, length = self, self.history.length
        for edit in edits:
            line = query.timeline(edit.column)
            line[edit.series, edit.step + length] = edit.value
            past, ahead = line[:, :length], line[:, length:]
            history = query.history
            if edit.column is None:
                history = replace(history, values=past.nan_to_num(0.0), observed=~past.isnan())
                query = replace(query, history=history, forced=None if ahead.isnan().all() else ahead)
            else:
                covariate = replace(history.covariates[edit.column], values=past.contiguous())
                history = replace(history, covariates={**history.covariates, edit.column: covariate})
                future = {**query.future, edit.column: ahead} if covariate.role == "known" else query.future
                query = replace(query, history=history, future=future)
        return query
