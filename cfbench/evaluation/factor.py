"""`times=`: what the target is multiplied by, such as a price for revenue, or price-cost for a margin."""

from __future__ import annotations

import re
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.data.edits import Query
from cfbench.errors import InputError, some_of
from cfbench.preprocessing.notes import which


class Factor(NamedTuple):
    column: str
    less: str | float = 0.0  # a column, or a number

    @classmethod
    def read(cls, text: str, query: Query, included: Tensor) -> Factor:
        """Its columns must have values ahead in the series `included` [series]."""
        history = query.history
        usable = [
            name
            for name, c in history.without_rivals().covariates.items()
            if c.role != "past" and not c.categories
        ]
        splits = [
            (text[: sign.start()].strip(), text[sign.end() :].strip()) for sign in re.finditer("[-−]", text)
        ]
        readings = [cls(text)] * (text in usable)
        readings += [cls(column, less) for column, less in splits if column in usable and less in usable]
        readings += [
            cls(column, float(less))
            for column, less in splits
            if column in usable and re.fullmatch(r"\d*\.?\d+", less)
        ]
        if not readings:
            raise InputError(
                f"times={text} must be a numeric known or static column, or one less another or a number, as "
                f"in price-cost. The run has {some_of(usable, 12) or 'none'}."
            )
        lacking = readings[0].timeline(query)[:, history.length :].isnan().any(1) & included
        if lacking.any():
            raise InputError(f"times={text} has no value for {which(history, lacking)}.")
        return readings[0]

    @property
    def label(self) -> str:
        less = f"{self.less:g}" if isinstance(self.less, float) else self.less
        return f"({self.column} − {less})" if self.less else self.column

    def timeline(self, query: Query) -> Tensor:
        """[series, time + horizon]"""

        def line(term: str | float) -> Tensor:
            if isinstance(term, float):
                return torch.tensor(term, dtype=torch.float64)
            covariate = query.history.covariates[term]
            return covariate.values if covariate.role == "static" else query.timeline(term)

        return (line(self.column) - line(self.less)).expand(-1, query.history.length + query.horizon)
