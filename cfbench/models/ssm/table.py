"""The standardised variables and their lags, from which every regression picks its columns."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.inference.placement import moved
from cfbench.inference.structural import CONSTANT
from cfbench.preprocessing.lags import LagFeatures

Term = tuple[int, int]  # (variable, lag)
INTERCEPT: Term = (CONSTANT, 0)
EMPTY: Term = (CONSTANT - 1, 0)  # pads a batch's shorter regressions

GAPS_MATTER_FOR = 2  # steps; at a longer lag, a filled-in value only widens the row's noise
LEAST_NOISE = 1e-6  # as a share of a variable's variance; single precision resolves no less
MOST_ROUNDING = 0.05  # of that variance; a variable with coarser steps is discrete, not rounded


class Family(NamedTuple):
    """One variable's equation. Terms are sorted, and the intercept is always among them."""

    effect: int
    drifting: tuple[Term, ...] = ()
    constant: tuple[Term, ...] = (INTERCEPT,)

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.drifting + self.constant

    @property
    def causes(self) -> list[Term]:
        return [term for term in self.terms if term != INTERCEPT]

    @property
    def parents(self) -> list[int]:
        """The same-period causes."""
        return [variable for variable, lag in self.causes if lag == 0]

    def without(self, *terms: Term) -> Family:
        drifting, constant = (tuple(t for t in part if t not in terms) for part in self[1:])
        return Family(self.effect, drifting, constant)

    def relabelled(self, label: Callable[[Term], Term]) -> Family:
        drifting, constant = (tuple(sorted(map(label, part))) for part in self[1:])
        return Family(label((self.effect, 0))[0], drifting, constant)

    def having(self, *terms: Term, drifting: bool) -> Family:
        rest = self.without(*terms)
        if drifting:
            return rest._replace(drifting=tuple(sorted({*rest.drifting, *terms})))
        return rest._replace(constant=tuple(sorted({*rest.constant, *terms})))


class Scaling(NamedTuple):
    """What makes the variables free of units; each [variables]."""

    loc: Tensor
    scale: Tensor
    floor: Tensor  # the least noise variance, after scaling: values are rounded to some step
    persistence: Tensor  # the lag-1 autocorrelation, which carries a value across a gap

    @classmethod
    def of(cls, values: Tensor) -> Scaling:
        """From [time, variables] with NaN in gaps."""
        # A drifting coefficient turns an error in the centre into noise, and with the heavy tails that
        # drift brings, the median's error is much the smaller.
        loc = ((values.nanmedian(0).values - (-values).nanmedian(0).values) / 2).nan_to_num(0.0)
        scale = (values - loc).square().nanmean(0).sqrt()
        scale = scale.where(scale > 0, 1.0)
        scaled = (values - loc) / scale
        steps = scaled.sort(0).values.diff(dim=0)
        step = steps.where(steps > 1e-9, torch.inf).amin(0).nan_to_num(posinf=0.0)
        persistence = (1 - scaled.diff(dim=0).square().nanmean(0) / 2).nan_to_num(0.0).clamp(0, 1)
        return cls(loc, scale, (step.square() / 12).clamp(LEAST_NOISE, MOST_ROUNDING), persistence)


class RegressionBatch(NamedTuple):
    """A batch of regressions. The drifting terms come first in each."""

    columns: Tensor  # [time, 1 + slots, batch]: the effect, then the terms
    imputation_variance: Tensor | None  # [time, slots, batch] variance of the terms that were filled in
    observed: Tensor  # [time, batch] bool
    floor: Tensor  # [batch]
    drifts: Tensor  # [drifting slots, batch] bool

    @property
    def loadings(self) -> Tensor:
        return self.columns[:, 1 : 1 + len(self.drifts)] * self.drifts

    def rows(self, span: slice) -> RegressionBatch:
        imputation_variance = None if self.imputation_variance is None else self.imputation_variance[span]
        return self._replace(
            columns=self.columns[span], imputation_variance=imputation_variance, observed=self.observed[span]
        )

    def select(self, members: Tensor) -> RegressionBatch:
        return RegressionBatch(*(None if part is None else part[..., members] for part in self))  # type: ignore[arg-type]


class LaggedTable:
    """Row t is step `skip` + t of the data, so that every family is scored on the same rows."""

    def __init__(self, values: Tensor, skip: int, scaling: Scaling | None = None, season: int = 1) -> None:
        """`values` is [time, variables], with NaN in gaps; `skip` is at least the largest lag.

        A gap fades from the latest value to the centre or, with a `season`, repeats the last cycle.
        """
        self.scaling = scaling or Scaling.of(values)
        self.skip, self.rows, self.variables = skip, len(values) - skip, values.shape[1]
        scaled = (values - self.scaling.loc) / self.scaling.scale
        self.observed = ~scaled.isnan()
        # A gap is filled from the past alone: interpolating would put the effect among its own causes.
        times = torch.arange(len(values), device=values.device)[:, None]
        latest = times.where(self.observed, -1).cummax(0).values
        kept = self.scaling.persistence.pow(times - latest) * (latest >= 0)
        self.filled = masked.carried_forward(scaled.T, self.observed.T, season).T.nan_to_num(0.0)
        self.filled *= kept if season == 1 else 1
        # The two further series are those of EMPTY and INTERCEPT.
        ones = torch.ones(1, len(values), device=values.device)
        self._series = torch.cat([self.filled.T.float(), 0 * ones, ones])
        self._imputation_variance = torch.cat([1 - kept.T.square().float(), 0 * ones, 0 * ones])

    @classmethod
    def whole(cls, values: Tensor, lags: int, scaling: Scaling | None = None) -> LaggedTable:
        """A row for every step: the lags before the first count as missing."""
        return cls(torch.nn.functional.pad(values, (0, 0, lags, 0), value=torch.nan), lags, scaling)

    def on_complete_rows(self, variables: int, lags: int) -> LaggedTable:
        """Where a cause is missing, its own causes would stand in for it and pass for direct ones.

        If gaps touch most rows, all are kept: too few would be left to find any edge.
        """
        seen, recent, table = self.observed[:, :variables], min(lags, GAPS_MATTER_FOR), copy.copy(self)
        begun = torch.nn.functional.pad(seen.any(1).cummax(0).values, (lags, 0))[: len(seen)]
        complete = torch.nn.functional.pad(seen.all(1), (recent, 0)).unfold(0, recent + 1, 1).all(1) & begun
        if 2 * complete[self.skip :].sum() >= self.rows:
            table.observed = self.observed & complete[:, None]
        return table

    def own_past_level(self, variable: int) -> float:
        """log(1 − ρ²): the log variance that a variable's last value leaves unexplained."""
        return float((1 - self.scaling.persistence[variable] ** 2 + self.scaling.floor[variable]).log())

    def pick(self, terms: Tensor, series: Tensor | None = None) -> Tensor:
        """[time, ...] float32, for terms [..., 2]."""
        features = LagFeatures(terms[..., 1], self.skip, terms[..., 0])
        return (
            features.read(self._series if series is None else series, self.skip).movedim(-1, 0).contiguous()
        )

    def design(self, families: Sequence[Family]) -> RegressionBatch:
        counts = torch.tensor([len(family.drifting) for family in families])
        drifts = torch.arange(max(1, int(counts.max())))[:, None] < counts
        effects = torch.tensor([family.effect for family in families])
        return self.design_of(*moved((effects, slots_of(families), drifts), self.filled.device))

    def design_of(self, effects: Tensor, terms: Tensor, drifts: Tensor) -> RegressionBatch:
        columns = self.pick(torch.cat([torch.stack([effects, 0 * effects], -1)[None], terms]))
        imputation_variance = None if self.observed.all() else self.pick(terms, self._imputation_variance)
        observed = self.observed[self.skip :, effects]
        return RegressionBatch(
            columns, imputation_variance, observed, self.scaling.floor[effects].float(), drifts
        )


def slots_of(families: Sequence[Family]) -> Tensor:
    """The terms [slots, batch, 2], padded with EMPTY."""
    slots = max(len(family.terms) for family in families)
    padded = [family.terms + (EMPTY,) * (slots - len(family.terms)) for family in families]
    return torch.tensor(padded).transpose(0, 1)
