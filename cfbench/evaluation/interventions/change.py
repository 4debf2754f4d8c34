"""set, shift and scale: a chosen change to some steps of the target or of a covariate."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import torch

from cfbench.data import masked
from cfbench.data.edits import Edit, Query
from cfbench.data.panel import Panel
from cfbench.data.task import Dataset
from cfbench.errors import InputError, require_choice, require_count, require_number, some_of
from cfbench.evaluation.interventions.affine import AffineChange
from cfbench.evaluation.interventions.base import Intervention

Span = int | Sequence[int] | str  # one step, [first, last] or "all"
Size = float | str  # text names a category
MOST_SIZES = 50


class Change(Intervention):
    """Sets a column to `size`, adds `size` to it, or multiplies it by `size`, in every series.

    Args:
        op: `set`, `shift` or `scale`.
        size: a number; a category, to set a categorical column; or a list of them, which gives a condition
            NAME=SIZE for each and so a dose-response curve.
        column: a covariate; by default the target.
        lags: the steps of the history to change, 1 being the last.
        ahead: the steps of the horizon to change, 1 being the first. Without either, a known covariate is
            changed over the whole horizon, and anything else on the last step of the history.
        deviations: measure in each series' own standard deviations, and for `set` from its mean.
        expected_sign: 1 if raising the column should raise the forecast, -1 if it should lower it.
    """

    def __init__(
        self,
        op: str,
        size: Size | Iterable[Size],
        column: str | None = None,
        lags: Span | None = None,
        ahead: Span | None = None,
        deviations: bool = False,
        expected_sign: int | None = None,
    ) -> None:
        require_choice("op", op, ("set", "shift", "scale"))
        require_choice("deviations", deviations, (False,) if op == "scale" else (False, True))
        require_choice("expected_sign", expected_sign, (1, -1, None))
        self.is_curve = isinstance(size, Iterable) and not isinstance(size, str)
        self.sizes: list[Size] = list(size) if self.is_curve else [size]  # type: ignore[arg-type, list-item]
        require_count("The number of sizes", len(self.sizes), most=MOST_SIZES)
        for one in self.sizes:
            if not (isinstance(one, str) and op == "set" and column is not None):
                require_number("size", one)
        self.op, self.column = op, None if column is None else str(column)
        self.lags, self.ahead = lags, ahead
        self.deviations, self.expected_sign = deviations, expected_sign
        _steps("lags", self.lags)
        _steps("ahead", self.ahead)

    @property
    def size(self) -> Size:
        """Of a single condition."""
        (size,) = self.sizes
        return size

    @property
    def forces_target(self) -> bool:
        return self.column is None and self.ahead is not None

    def conditions(self, name: str, panel: Panel) -> dict[str, Intervention]:
        is_target = self.column == panel.target and self.column not in panel.covariates
        settings = (*self._spans(panel), self.deviations, self.expected_sign)
        return {
            f"{name}={_text(size)}" if self.is_curve else name: Change(
                self.op, size, None if is_target else self.column, *settings
            )
            for size in self.sizes
        }

    def _spans(self, panel: Panel) -> tuple[Span | None, Span | None]:
        """`lags` and `ahead`, with the default for this column."""
        if self.lags is not None or self.ahead is not None:
            return self.lags, self.ahead
        covariate = panel.covariates.get(self.column or "")
        return (None, "all") if covariate and covariate.role == "known" else (1, None)

    def check(self, dataset: Dataset) -> None:
        _steps("lags", self.lags, dataset.cutoff(0))
        _steps("ahead", self.ahead, dataset.horizon)
        if self.column is None:
            if self.ahead is not None and self.op != "set":
                raise InputError(f"The target has no value ahead to {self.op}. Use op=set, or change lags.")
            return
        covariate = dataset.panel.covariates.get(self.column)
        if covariate is None:
            names = some_of(list(dataset.panel.covariates), 20) or "none; name them in dataset.known=[...]"
            raise InputError(f"There is no covariate {self.column!r} to change. The covariates are {names}.")
        if covariate.role == "static":
            raise InputError(f"{self.column!r} is static, so it has no steps to change.")
        if covariate.role == "past" and self.ahead is not None:
            raise InputError(f"{self.column!r} is not known in advance, so only its lags can be changed.")
        if covariate.categories is None:
            require_number(f"The size for {self.column!r}", self.size)
        elif self.op != "set" or self.deviations or _text(self.size) not in covariate.categories:
            raise InputError(
                f"{self.column!r} is categorical. It can only be set, to {some_of(covariate.categories)}."
            )

    def edits(self, query: Query, seed: int, window: int) -> list[Edit]:
        history = query.history
        lags, ahead = map(_steps, ("lags", "ahead"), self._spans(history), (history.length, query.horizon))
        steps = torch.tensor([*(-lag for lag in reversed(lags)), *(step - 1 for step in ahead)])
        # A series is never started earlier than it was.
        series, place = (history.length + steps >= history.first_observed()[:, None]).nonzero(as_tuple=True)

        categories = None if self.column is None else history.covariates[self.column].categories
        size = float(self.size if categories is None else categories.index(_text(self.size)))
        scale = torch.tensor({"set": 0.0, "shift": 1.0, "scale": size}[self.op], dtype=torch.float64)
        offset = scale.new_tensor(0.0 if self.op == "scale" else size)
        if self.deviations:
            past = query.timeline(self.column)[:, : history.length]
            mean, std = masked.moments(past.nan_to_num(0.0), ~past.isnan())
            offset = (mean * (self.op == "set") + size * std)[series]
        return [AffineChange(self.column, series, steps[place], scale, offset).edit(query)]


def _text(size: Size) -> str:
    return size if isinstance(size, str) else f"{size:.12g}"


def _steps(name: str, span: Span | None, available: int | None = None) -> range:
    if span is None:
        return range(0)
    if isinstance(span, str) and span == "all":
        return range(1, (available or 0) + 1)
    ends: list = list(span) if isinstance(span, list | tuple) else [span, span]
    if len(ends) != 2 or not all(hasattr(end, "__index__") for end in ends) or not 1 <= ends[0] <= ends[1]:
        raise InputError(f"{name} must be a step counted from 1, a span [first, last] or all, not {span!r}.")
    if available is not None and ends[1] > available:
        raise InputError(f"{name} reaches step {ends[1]:,}, but there are only {available:,}.")
    return range(ends[0], ends[1] + 1)
