"""Covariates as numbers on a common scale. The coding is learnt from training data alone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.data.edits import Query
from cfbench.data.panel import Covariate, Panel, Role
from cfbench.errors import InputError
from cfbench.models.interface import State

MAX_CATEGORIES = 128  # rarer ones are treated as unseen


class Coded(NamedTuple):
    known: Tensor  # [series, time + horizon, features]
    past: Tensor  # [series, time, features]
    static: Tensor  # [series, features]


@dataclass(frozen=True)
class ColumnCode:
    """Numbers are standardised; categories become indicators, all 0 for one unseen in training."""

    name: str
    role: Role
    centre: float = 0.0
    spread: float = 1.0  # infinite where the column never varied, so that it stays without effect
    smallest: float = 0.0  # above 0: the column is taken in logs, as suits a price
    categories: tuple[str, ...] | None = None

    @classmethod
    def learn(cls, name: str, covariate: Covariate) -> ColumnCode:
        seen = covariate.values[~covariate.values.isnan()]
        if not len(seen):
            raise InputError(f"The covariate {name!r} has no value before the test windows.")
        if covariate.categories is not None:
            counts = seen.long().bincount()
            common = counts.argsort(descending=True, stable=True)[
                : min(MAX_CATEGORIES, int((counts > 0).sum()))
            ]
            return cls(
                name, covariate.role, categories=tuple(covariate.categories[i] for i in common.tolist())
            )
        smallest = max(float(seen.min()), 0.0)
        centre, spread = masked.moments(_logged(seen, smallest), torch.ones_like(seen, dtype=torch.bool))
        return cls(name, covariate.role, float(centre), float(spread) or torch.inf, smallest)

    @property
    def width(self) -> int:
        return 1 if self.categories is None else len(self.categories)

    def apply(self, values: Tensor, categories: tuple[str, ...] | None) -> Tensor:
        """[series, time] to [series, time, width]. A gap holds the latest value, or else the average."""
        values = masked.carried_forward(values.nan_to_num(0.0), ~values.isnan())
        if self.categories is None:
            return (
                ((_logged(values, self.smallest) - self.centre) / self.spread)
                .nan_to_num(0.0)[..., None]
                .float()
            )
        code_of = {category: code for code, category in enumerate(categories or ())}
        return (values[..., None] == torch.tensor([code_of.get(c, -1) for c in self.categories])).float()


def _logged(values: Tensor, smallest: float) -> Tensor:
    """The log, continued as a straight line well below the training range so that 0 stays finite."""
    if not smallest:
        return values
    knee = smallest / 2
    return values.clamp(min=knee).log() + (values - knee).clamp(max=0) / knee


@dataclass(frozen=True)
class Coding:
    columns: tuple[ColumnCode, ...] = ()

    @classmethod
    def learn(cls, train: Panel, roles: tuple[Role, ...] = ("known", "past", "static")) -> Coding:
        covariates = train.covariates.items()
        return cls(tuple(ColumnCode.learn(name, c) for name, c in covariates if c.role in roles))

    def width(self, role: Role) -> int:
        return sum(column.width for column in self.columns if column.role == role)

    def apply(self, query: Query) -> Coded:
        history = query.history
        lengths = {"known": history.length + query.horizon, "past": history.length, "static": 1}
        parts = {role: [torch.empty(history.series, length, 0)] for role, length in lengths.items()}
        for column in self.columns:
            covariate = history.covariates[column.name]
            values = query.timeline(column.name) if column.role == "known" else covariate.values
            parts[column.role].append(column.apply(values, covariate.categories))
        known, past, static = (torch.cat(part, -1) for part in parts.values())
        return Coded(known, past, static[:, 0])

    def state(self) -> list[State]:
        return [dict(vars(column)) for column in self.columns]

    @classmethod
    def restore(cls, state: list[State]) -> Coding:
        return cls(tuple(ColumnCode(**column) for column in state))
