"""The one panel type that every reader and simulator yields."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cfbench.data.clock import Clock

Role = Literal["known", "past", "static", "instrument"]  # `hold_out` takes an instrument off its panel


class Rivalry(NamedTuple):
    """A covariate that is the mean of `lever` over the other series which share the labels `by`."""

    lever: str
    by: tuple[str, ...]
    geometric: bool

    @property
    def name(self) -> str:
        return f"{self.lever} of others in {'+'.join(self.by)}"


@dataclass(frozen=True)
class Covariate:
    """An input beside the target: known in advance, seen only in the past, or fixed for a series."""

    role: Role
    values: Tensor  # [series, time], or [series, 1] if static; float64, NaN where missing
    categories: tuple[str, ...] | None = None  # if categorical, what the codes in `values` stand for
    rivalry: Rivalry | None = None  # if it is derived from other series: see `data.rivals`

    def is_flag(self) -> bool:
        """Whether it holds numbers, and those are just 0 and 1."""
        values = self.values
        return self.categories is None and bool(((values == 0) | (values == 1) | values.isnan()).all())

    def along_time(self, change: Callable[[Tensor], Tensor]) -> Covariate:
        return self if self.role == "static" else replace(self, values=change(self.values))

    def state(self) -> dict[str, Any]:
        return vars(self) | {"values": self.values.clone(), "rivalry": self.rivalry and tuple(self.rivalry)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Covariate:
        rivalry = Rivalry(*state["rivalry"]) if state.get("rivalry") else None
        return cls(state["role"], state["values"], state["categories"], rivalry)


@dataclass(frozen=True)
class Panel:
    """Series sorted by id and aligned on their last step. Its tensors are never written to."""

    ids: tuple[str, ...]
    values: Tensor  # [series, time] float64, 0 where not observed
    observed: Tensor  # [series, time] bool: False in gaps, and before a shorter series starts
    ends: Tensor  # [series] int64: the clock's tick just after the last column
    clock: Clock
    covariates: Mapping[str, Covariate] = field(default_factory=dict)
    target: str = "y"  # what the user calls the values
    id_parts: Mapping[str, Covariate] = field(default_factory=dict)  # the columns that the ids are made of

    @classmethod
    def of(
        cls,
        ids: Sequence[str],
        values: Tensor,
        clock: Clock,
        ends: Tensor | None = None,
        covariates: Mapping[str, Covariate] | None = None,
        target: str = "y",
        id_parts: Mapping[str, Covariate] | None = None,
    ) -> Panel:
        """From values [series, time] with NaN for gaps, in any order. By default column t is tick t."""
        observed = ~values.isnan()
        ends = torch.full((len(ids),), values.shape[1]) if ends is None else ends
        clean = values.double().where(observed, 0.0).contiguous()
        panel = cls(tuple(ids), clean, observed, ends, clock, covariates or {}, target, id_parts or {})
        order = sorted(range(len(ids)), key=panel.ids.__getitem__)
        return panel if order == list(range(len(ids))) else panel.select(torch.tensor(order))

    @property
    def series(self) -> int:
        return len(self.ids)

    @property
    def length(self) -> int:
        return self.values.shape[1]

    def with_gaps(self) -> Tensor:
        """A copy of the values [series, time], with NaN where not observed."""
        return self.values.where(self.observed, torch.nan)

    def first_observed(self) -> Tensor:
        """The column [series] at which each series starts; `length` if it never does."""
        return self.observed.byte().argmax(1).where(self.observed.any(1), self.length)

    def typical_length(self) -> int:
        """The median number of steps from a series' start to its end, among those that start."""
        lengths = self.length - self.first_observed()
        return int(lengths[lengths > 0].median()) if lengths.any() else 0

    def never_negative(self) -> bool:
        return bool((self.values >= 0).all())

    def ticks(self, ahead: int = 0) -> Tensor:
        """The clock's tick [series, time + ahead] at each column, and at some steps after the last."""
        return self.ends[:, None] + torch.arange(-self.length, ahead)

    def labels(self, steps: Tensor) -> pd.Index:
        """Dates of steps [n] or [series, n], where 0 is the first future step; flat, series by series."""
        return self.clock.labels((self.ends[:, None] + steps).flatten().numpy())

    def select(self, rows: slice | Tensor) -> Panel:
        """Some series, by a slice or by row numbers."""
        ids = self.ids[rows] if isinstance(rows, slice) else tuple(self.ids[row] for row in rows.tolist())
        covariates, id_parts = (
            {name: replace(c, values=c.values[rows]) for name, c in columns.items()}
            for columns in (self.covariates, self.id_parts)
        )
        values, observed, ends = self.values[rows], self.observed[rows], self.ends[rows]
        return Panel(ids, values, observed, ends, self.clock, covariates, self.target, id_parts)

    def between(self, start: int, stop: int) -> Panel:
        """Columns `start` to `stop`; a negative start pads the front with unobserved steps."""

        def cut(tensor: Tensor, filler: float = torch.nan) -> Tensor:
            kept = tensor[:, max(start, 0) : stop]
            return torch.nn.functional.pad(kept, (-start, 0), value=filler) if start < 0 else kept

        return replace(
            self,
            values=cut(self.values, 0.0),
            observed=cut(self.observed, False),
            ends=self.ends - (self.length - stop),
            covariates={name: c.along_time(cut) for name, c in self.covariates.items()},
        )

    def until(self, stop: int) -> Panel:
        return self.between(0, stop)

    def last(self, steps: int) -> Panel:
        """Exactly the last `steps` columns, padded if there are fewer."""
        return self.between(self.length - steps, self.length)

    def ending_at(self, ends: Tensor, length: int) -> Panel:
        """The `length` steps before each series' tick `ends` [series], unobserved where it has none."""
        columns = torch.arange(self.length - length, self.length) + (ends - self.ends)[:, None]
        inside = (columns >= 0) & (columns < self.length)

        def moved(tensor: Tensor, filler: float = torch.nan) -> Tensor:
            return tensor.gather(1, columns.clamp(0, self.length - 1)).masked_fill(~inside, filler)

        return replace(
            self,
            values=moved(self.values, 0.0),
            observed=moved(self.observed, False),
            ends=ends,
            covariates={name: c.along_time(moved) for name, c in self.covariates.items()},
        )

    def copied(self) -> Panel:
        """In memory of its own. A view would keep the steps that were cut off within reach."""
        covariates = {name: replace(c, values=c.values.clone()) for name, c in self.covariates.items()}
        return replace(
            self, values=self.values.clone(), observed=self.observed.clone(), covariates=covariates
        )

    def without_rivals(self) -> Panel:
        """With just the user's own columns."""
        return replace(self, covariates={name: c for name, c in self.covariates.items() if not c.rivalry})

    def to_frame(self) -> pd.DataFrame:
        """A long table (unique_id, ds, y, covariates) from each series' first observation on."""
        rows, columns = (torch.arange(self.length) >= self.first_observed()[:, None]).nonzero(as_tuple=True)
        table: dict[str, Any] = {
            "unique_id": np.array(self.ids, dtype=object)[rows.numpy()],
            "ds": self.clock.labels((self.ends[rows] - self.length + columns).numpy()),
            "y": self.with_gaps()[rows, columns].numpy(),
        }
        for name, covariate in self.covariates.items():
            cells = covariate.values.expand(-1, self.length)[rows, columns]
            table[name] = decoded(cells, covariate.categories)
        return pd.DataFrame(table)

    def state(self) -> dict[str, Any]:
        """Tensors and plain values, which `torch.load(weights_only=True)` accepts."""
        return {
            "ids": list(self.ids),
            "values": self.with_gaps(),
            "ends": self.ends.clone(),
            "clock": self.clock.state(),
            "covariates": {name: c.state() for name, c in self.covariates.items()},
            "target": self.target,
            "id_parts": {name: c.state() for name, c in self.id_parts.items()},
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Panel:
        covariates, id_parts = (
            {name: Covariate.restore(one) for name, one in state[key].items()}
            for key in ("covariates", "id_parts")
        )
        clock = Clock.restore(state["clock"])
        return cls.of(
            state["ids"], state["values"], clock, state["ends"], covariates, state["target"], id_parts
        )


def decoded(cells: Tensor, categories: tuple[str, ...] | None) -> np.ndarray | pd.Categorical:
    """A covariate's flat values as the user wrote them: numbers, or the names behind the codes."""
    if categories is None:
        return cells.numpy()
    return pd.Categorical.from_codes(cells.nan_to_num(-1).long().numpy(), list(categories))
