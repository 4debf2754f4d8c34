"""The target, the levers and the instrument, on the scales on which effects are pooled over series."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.data.panel import Covariate, Panel, Role

TARGET = "y"
CATEGORIES_CHECKED = 3  # of a column, each against its commonest one
type Scale = Literal["log", "size", "indicator", "plain"]


@dataclass(frozen=True, eq=False)
class Variable:
    """A column in logs, divided by each series' size, as 0 or 1, or as it is."""

    name: str
    column: str | None  # None for the target
    raw: Tensor  # [series, time], NaN where missing
    scale: Scale
    logged: Tensor  # [series, 1] bool
    size: Tensor  # [series, 1]
    codes: tuple[float, float] = (0.0, 1.0)  # the raw values at which an indicator is off and on

    @classmethod
    def target(cls, panel: Panel) -> Variable:
        """Logs and shares of the size are both relative changes, so series with zeros pool with the rest."""
        raw = panel.with_gaps()
        logged = ~(raw <= 0).any(1, keepdim=True) & panel.never_negative()
        return cls(
            TARGET, None, raw, "log" if 2 * logged.sum() > len(raw) else "size", logged, cls.size_of(raw)
        )

    @classmethod
    def with_role(cls, panel: Panel, role: Role) -> list[Variable]:
        return [one for name, c in panel.covariates.items() if c.role == role for one in cls.of(name, c)]

    @classmethod
    def of(cls, name: str, covariate: Covariate) -> list[Variable]:
        """One, or an indicator for each of a column's commonest categories."""
        raw = covariate.values
        no, one = torch.zeros(len(raw), 1, dtype=torch.bool), raw.new_ones(len(raw), 1)
        if names := covariate.categories:
            counts = raw[~raw.isnan()].long().bincount(minlength=len(names))
            usual, *others = counts.argsort(descending=True, stable=True)[: CATEGORIES_CHECKED + 1].tolist()
            labels = {code: name if len(names) <= 2 else f"{name}={names[code]}" for code in others or [-1]}
            return [cls(label, name, raw, "indicator", no, one, (usual, c)) for c, label in labels.items()]
        if covariate.role == "instrument":
            return [cls(name, name, raw, "plain", no, one)]
        if covariate.is_flag() and (raw == 0).any():
            return [cls(name, name, raw, "indicator", no, one)]
        positive = not (raw <= 0).any()
        return [cls(name, name, raw, "log" if positive else "size", no | positive, cls.size_of(raw))]

    def select(self, rows: slice) -> Variable:
        return replace(self, raw=self.raw[rows], logged=self.logged[rows], size=self.size[rows])

    @property
    def discrete(self) -> bool:
        return self.scale == "indicator"

    @cached_property
    def never_negative(self) -> bool:
        return not (self.raw < 0).any()

    def scaled(self, raw: Tensor) -> Tensor:
        """Of values [..., series, steps]; NaN where missing, or without a logarithm."""
        if self.discrete:
            return (raw == self.codes[1]).double().where(~raw.isnan(), torch.nan)
        logs = raw.where(raw > 0, torch.nan).log_()
        return torch.where(self.logged, logs, raw / self.size, out=logs)

    def moved(self, raw: Tensor, change: Tensor) -> Tensor:
        """Values [..., series, steps] after a change on this scale. What was never negative stays so."""
        moved = (raw * change.exp()).where(self.logged, raw + change * self.size)
        return moved.clamp(min=0) if self.never_negative else moved

    def unscaled(self, values: Tensor) -> Tensor:
        """The inverse of `scaled`, for a column that is no indicator."""
        return self.moved(self.logged.double(), values)

    @staticmethod
    def size_of(raw: Tensor) -> Tensor:
        size = masked.mean(raw.abs().nan_to_num(0.0), ~raw.isnan())[:, None]
        return size.where(size > 0, 1.0)
