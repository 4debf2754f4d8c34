"""Covariates as numbers on a common scale. The coding is learnt from training data alone."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.data.edits import Query
from cfbench.data.panel import Covariate, Panel, Role
from cfbench.errors import InputError

MAX_CATEGORIES = 128  # rarer ones are treated as unseen
ROUNDING = 1e-6  # a column that varies by a smaller share of its size is constant
SAMPLE_VALUES = 200_000  # that the choice between a column and its logarithm rests on
HEAD_START, DATE_BLOCKS = 0.5, 20  # of the target's own scale, in the z of the test between those two


class CovariateFeatures(NamedTuple):
    known: Tensor  # [series, time + horizon, features]
    past: Tensor  # [series, time, features]
    static: Tensor  # [series, features]


@dataclass(frozen=True)
class ColumnCode:
    """Every feature averages 0 in training, and is 0 for a value that is missing or an unseen category."""

    name: str
    role: Role
    loc: float = 0.0
    scale: float = 1.0  # infinite where the column never varied, so that it stays without effect
    smallest: float = 0.0  # above 0: the column is taken in logs, as suits a price
    categories: tuple[str, ...] | None = None  # commonest first; each of the others has an indicator
    shares: tuple[float, ...] = ()  # of those others
    bend: float = (
        0.0  # the feature z becomes z + bend × z² ÷ 2, which lies between a column and its logarithm
    )
    bend_error: float = 0.0  # its standard error, as the data may not tell those two apart

    @classmethod
    def learn(cls, name: str, train: Panel, one_slope: bool, log_target: bool | None = None) -> ColumnCode:
        covariate = train.covariates[name]
        seen = covariate.values[~covariate.values.isnan()]
        if not len(seen):
            raise InputError(f"The covariate {name!r} has no value before the test windows.")
        if covariate.categories is not None:
            counts, codes = seen.long().bincount().sort(descending=True, stable=True)
            counts = counts[counts > 0][:MAX_CATEGORIES].double()
            categories = tuple(covariate.categories[code] for code in codes[: len(counts)].tolist())
            shares = tuple((counts / counts.sum())[1:].tolist())
            return cls(name, covariate.role, categories=categories, shares=shares)
        smallest, score = float(seen.min()), math.inf
        if smallest > 0 and covariate.role != "static":
            score = _score_for_logs(covariate, train, one_slope)
            score += {None: 0.0, True: HEAD_START, False: -HEAD_START}[log_target]
        smallest = smallest if smallest > 0 and score > 0 else 0.0
        loc, scale = map(
            float, masked.moments(_logged(seen, smallest), torch.ones_like(seen, dtype=torch.bool))
        )
        size = 1 if smallest else abs(loc)
        if not scale > ROUNDING * size:
            return cls(name, covariate.role, loc, math.inf, smallest)
        # The other scale is a bend of spread ÷ size away, and has the probability Φ(−|score|).
        other = NormalDist().cdf(-abs(score))
        return cls(name, covariate.role, loc, scale, smallest, bend_error=other and other**0.5 * scale / size)

    @property
    def width(self) -> int:
        return 1 if self.categories is None else len(self.shares)

    def apply(self, values: Tensor, categories: tuple[str, ...] | None, dtype: torch.dtype) -> Tensor:
        """[series, time] to [series, time, width]. A gap holds the latest value."""
        values = masked.carried_forward(values, ~values.isnan())[..., None]
        if self.categories is None:
            scores = ((_logged(values, self.smallest) - self.loc) / self.scale).nan_to_num(0.0)
            return (scores + self.bend / 2 * scores.square() if self.bend else scores).to(dtype)
        code_of = {category: code for code, category in enumerate(categories or ())}
        matches = values == torch.tensor([code_of.get(category, -1) for category in self.categories])
        return matches[..., 1:].to(dtype).sub_(torch.tensor(self.shares)).mul_(matches.any(-1, keepdim=True))


def _logged(values: Tensor, smallest: float) -> Tensor:
    """The log, continued as a straight line well below the training range so that 0 stays finite."""
    if not smallest:
        return values
    knee = smallest / 2
    return values.clamp(min=knee).log() + (values - knee).clamp(max=0) / knee


def _score_for_logs(covariate: Covariate, train: Panel, one_slope: bool) -> float:
    """Vuong's (1989) z, from blocks of dates: above 0 where a line through the logarithm explains more.

    Lines have one slope, or one a series. The two often fit alike, yet differ by 5% on a 10% cut.
    """
    sample = slice(None, None, -(-train.values.numel() // SAMPLE_VALUES))
    values = covariate.values[sample]
    both = train.observed[sample] & ~values.isnan()
    lines = torch.stack([train.values[sample], values, values.log()]).nan_to_num(0.0)
    loc, std = masked.moments(lines, both)
    lines = (lines - loc[..., None]) * both * (std > 0)[..., None]
    target, columns = lines[0] / std[0].where(std[0] > 0, 1.0)[:, None], lines[1:]
    products, squares = (columns * target).sum(-1), columns.square().sum(-1)  # [2, series]
    if one_slope:
        products, squares = products.sum(-1, keepdim=True), squares.sum(-1, keepdim=True)
    plain, logged = (target - (products / squares).nan_to_num(0.0)[..., None] * columns).square().sum(1)
    gains = torch.stack([block.sum() for block in (plain - logged).tensor_split(DATE_BLOCKS)])
    return float((gains.sum() / gains.std() / DATE_BLOCKS**0.5).nan_to_num(0.0))


@dataclass(frozen=True)
class Coding:
    columns: tuple[ColumnCode, ...] = ()

    @classmethod
    def learn(
        cls,
        train: Panel,
        roles: tuple[Role, ...] = ("known", "past", "static"),
        one_slope: bool = True,
        log_target: bool | None = None,
    ) -> Coding:
        """`train` holds the target as the model sees it. `one_slope`: whether all series share weights.

        Given `log_target`, a positive column takes the target's scale unless the data is against it.
        """
        names = [name for name, covariate in train.covariates.items() if covariate.role in roles]
        return cls(tuple(ColumnCode.learn(name, train, one_slope, log_target) for name in names))

    def width(self, role: Role) -> int:
        return sum(column.width for column in self.columns if column.role == role)

    def apply(self, query: Query, dtype: torch.dtype = torch.float32) -> CovariateFeatures:
        history = query.history
        lengths = {"known": history.length + query.horizon, "past": history.length, "static": 1}
        parts = {role: [torch.empty(history.series, n, 0, dtype=dtype)] for role, n in lengths.items()}
        for column in self.columns:
            covariate = history.covariates[column.name]
            values = query.timeline(column.name) if column.role == "known" else covariate.values
            parts[column.role].append(column.apply(values, covariate.categories, dtype))
        known, past, static = (torch.cat(part, -1) for part in parts.values())
        return CovariateFeatures(known, past, static[:, 0])

    def bent(self, errors: float) -> Coding:
        """With each column bent by so many of its standard errors."""
        return Coding(tuple(replace(column, bend=errors * column.bend_error) for column in self.columns))

    def notes(self) -> tuple[str, ...]:
        """On what a model cannot learn from these columns."""
        constant = [c for c in self.columns if c.scale == torch.inf or not c.width]
        crowded = [c for c in self.columns if len(c.categories or ()) == MAX_CATEGORIES]
        return (
            *(f"{c.name!r} never varies in training, so the model does not respond to it." for c in constant),
            *(
                f"Only the {MAX_CATEGORIES} commonest categories of {c.name!r} are told apart."
                for c in crowded
            ),
        )

    def state(self) -> list[dict[str, Any]]:
        return [dict(vars(column)) for column in self.columns]

    @classmethod
    def restore(cls, state: list[dict[str, Any]]) -> Coding:
        return cls(tuple(ColumnCode(**column) for column in state))
