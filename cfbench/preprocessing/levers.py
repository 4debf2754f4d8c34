"""Covariates as the linear models read them: each measured from its usual value in the series."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cfbench import pool
from cfbench.data import masked
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.inference.placement import HOST, moved
from cfbench.preprocessing.covariates import ROUNDING, Coding
from cfbench.preprocessing.effects import LATER_LAGS, EffectRegressions, fit_effects, later_effect_scores
from cfbench.preprocessing.response_shape import ResponseShape, ShapeRegressions
from cfbench.preprocessing.seasons import usable_season
from cfbench.preprocessing.target import TargetTransform

VALUES_PER_CHUNK = 2_000_000
TESTED_VALUES, SHAPE_VALUES = 1_000_000, 200_000
LATEST_STEPS = 4000  # that effects are estimated on
WIDEST_LAGGED = 8  # a known column of more categories acts on its own step only
COMPARABLE = 3.0  # series in which a covariate varies within this factor of the usual share its unit
POOLED_SERIES = 16  # at least
CLEAR_SCORE = 3.5  # of the test for a later effect


class Levers(NamedTuple):
    """Known features, then past ones, each measured from its series' mean in training."""

    coding: Coding
    usual: Tensor  # [series, features]
    unit: Tensor  # [series, features]
    persistence: Tensor  # [series, past features]: lag-1 autocorrelation, by which they fade over the horizon
    has_lags: Tensor  # [known features] bool: whether the data shows an effect on later steps too
    reach: int = 1  # how many steps later those and the past features act
    shape: ResponseShape | None = None  # of the known features' effects; None is a line on their own step

    @classmethod
    def learn(cls, train: Panel, transform: TargetTransform) -> Levers:
        """`train` holds the target as `transform` gives it."""
        coding = Coding.learn(train, one_slope=False, log_target=bool(transform.log.any()))
        known, width = coding.width("known"), coding.width("known") + coding.width("past")

        def moments(rows: slice) -> Tensor:
            part = train.select(rows)
            counted = (part.observed | ~part.observed.any(1, keepdim=True))[:, None]
            features = torch.cat(coding.apply(Query(part, 0), torch.float64)[:2], -1).mT
            loc, std = masked.moments(features, counted)
            centred = (features - loc[..., None]) * counted
            memory = (centred[..., 1:] * centred[..., :-1]).sum(-1) / centred.square().sum(-1)
            return torch.stack([loc, std, memory.where(std > 0, 1.0)])

        chunks = pool.chunks(train.series, VALUES_PER_CHUNK // max(width * train.length, 1))
        usual, std, memory = torch.cat(list(map(moments, chunks)), 1)
        levers = cls(coding, usual, _units(coding, usual, std), memory[:, known:], torch.zeros(known).bool())
        return levers._with_later_effects(train, transform) if known else levers

    def _with_later_effects(self, train: Panel, transform: TargetTransform) -> Levers:
        """With lags for the covariates whose score test finds some. Spare lags double an effect's error."""
        widths = torch.tensor([column.width for column in self.coding.columns if column.role == "known"])
        column, narrow = (
            torch.arange(len(widths)).repeat_interleave(widths),
            (widths <= WIDEST_LAGGED).repeat_interleave(widths),
        )
        values = train.series * min(train.length, LATEST_STEPS) * len(column)
        regressions = self._regressions(train, transform, slice(None, None, -(-values // TESTED_VALUES)))
        scores = later_effect_scores(regressions, usable_season(train), narrow).abs()
        clear = scores > CLEAR_SCORE
        # An effect that fades from the next step on needs one lag, as the target's own lags carry it on.
        is_delayed = (clear.any(1) & (scores.argmax(1) > 0)).any()
        reach = LATER_LAGS.reach if is_delayed else 1
        return self._replace(has_lags=torch.isin(column, column[narrow][clear.any(1)]), reach=reach)

    def shaped(self, train: Panel, transform: TargetTransform) -> Levers:
        """With the shape of the effects, and the lags that suit it best."""
        if not len(self.has_lags):
            return self
        regressions = self._shape_regressions(train, transform, self.has_lags)
        delay, reach = regressions.best_lags()
        shape = regressions.shape(delay, reach)
        return self._replace(has_lags=self.has_lags & bool(reach), reach=max(reach, 1), shape=shape)

    def reshaped(self, train: Panel, transform: TargetTransform, weights: Tensor) -> Levers:
        """With the same lags and knots, fitted to steps weighted by [1, time]."""
        if self.shape is None:
            return self
        regressions = self._shape_regressions(train, transform, self._act_later, weights[:, -LATEST_STEPS:])
        reach = self.reach * bool(self.has_lags.any())
        return self._replace(shape=regressions.shape(self.shape.delay, reach, self.shape.bends.any(1)))

    @property
    def _act_later(self) -> Tensor:
        return self.has_lags | self.shape.weights[:, 1:].any(1) if self.shape else self.has_lags

    def _shape_regressions(
        self, train: Panel, transform: TargetTransform, later: Tensor, weights: Tensor | None = None
    ) -> ShapeRegressions:
        values = train.series * min(train.length, LATEST_STEPS) * self.usual.shape[1]
        straight = self._replace(shape=None, has_lags=torch.zeros_like(later))
        rows = straight._regressions(train, transform, slice(None, None, -(-values // SHAPE_VALUES)))
        return ShapeRegressions(rows, usable_season(train), later, weights)

    def effects(
        self,
        train: Panel,
        transform: TargetTransform,
        weights: Tensor | None = None,
        normals: Tensor | None = None,
        device: torch.device = HOST,
    ) -> Tensor:
        """[series, known features] on their own step, in the standardised target. See `fit_effects`."""
        if not len(self.has_lags):
            return train.values.new_empty(train.series, 0)
        season, latest = usable_season(train), None if weights is None else weights[:, -LATEST_STEPS:]

        def of(rows: slice) -> Tensor:
            regressions = moved(self._regressions(train, transform, rows), device)
            draws = moved((latest, None if normals is None else normals[rows]), device)
            return fit_effects(regressions, season, *draws).effects.cpu()

        # Series are pooled within a chunk.
        most = max(
            VALUES_PER_CHUNK // (min(train.length, LATEST_STEPS) * (1 + self.usual.shape[1])), POOLED_SERIES
        )
        return torch.cat(pool.run(of, pool.chunks(train.series, most))) / transform.effect_unit()[:, None]

    def without(self, train: Panel, effects: Tensor) -> Panel:
        """The panel less those effects."""
        if not effects.shape[1]:
            return train

        def explained(rows: slice) -> Tensor:
            return (self.apply(Query(train.select(rows), 0), rows)[0] @ effects[rows, :, None])[..., 0]

        chunks = pool.chunks(train.series, VALUES_PER_CHUNK // (train.length * self.usual.shape[1]))
        return replace(train, values=(train.values - torch.cat(pool.run(explained, chunks))) * train.observed)

    def _regressions(self, train: Panel, transform: TargetTransform, rows: slice) -> EffectRegressions:
        part = train.select(rows).last(min(train.length, LATEST_STEPS))
        values = part.values * transform.effect_unit()[rows, None]
        return EffectRegressions(
            values, part.observed, *self.apply(Query(part, 0), rows), self.shape and self.shape.usual
        )

    def apply(self, query: Query, rows: Tensor | slice) -> tuple[Tensor, Tensor, Tensor]:
        """Features [series, time + horizon, ...] for their own step and for later ones; static features."""
        coded, known = self.coding.apply(query, torch.float64), self.coding.width("known")
        usual, unit = self.usual[rows, None], self.unit[rows, None]
        now = (coded.known - usual[..., :known]) / unit[..., :known]
        past = (coded.past - usual[..., known:]) / unit[..., known:]
        fading = self.persistence[rows, None] ** torch.arange(1, query.horizon + 1)[:, None]
        return (
            self.shape(now) if self.shape else now,
            torch.cat([now[..., self.has_lags], torch.cat([past, past[:, -1:] * fading], 1)], -1),
            coded.static,
        )

    def notes(self) -> tuple[str, ...]:
        names = [c.name for c in self.coding.columns if c.role == "known" for _ in range(c.width)]
        later = dict.fromkeys(name for name, has_lags in zip(names, self._act_later, strict=True) if has_lags)
        told = [
            f"The data shows that {' and '.join(later)} also act{'s' * (len(later) == 1)} on later steps."
        ]
        bends = self.shape.bends.any(1) if self.shape else [False] * len(names)
        curved = [f"The data shows that the effect of {name} bends." for name in compress(names, bends)]
        return (*told[: len(later)], *curved, *self.coding.notes())

    def state(self) -> dict[str, Any]:
        return {**self._asdict(), "coding": self.coding.state(), "shape": self.shape and tuple(self.shape)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Levers:
        shape = ResponseShape(*state["shape"]) if state.get("shape") else None
        return cls(**{**state, "coding": Coding.restore(state["coding"]), "shape": shape})


def _units(coding: Coding, usual: Tensor, std: Tensor) -> Tensor:
    """[series, features]: the unit in which each feature's effects are pooled over series.

    It is the typical series' deviation, unless a series' own differs by over COMPARABLE times. It is smaller
    only as far as the covariate's level is too. One that hardly moves, or is mostly 0 as a rare promotion is,
    keeps the typical unit: in its own, an ordinary change would count as an enormous one.
    """
    columns = [
        c for role in ("known", "past") for c in coding.columns if c.role == role for _ in range(c.width)
    ]
    zero = torch.tensor([-c.loc / c.scale for c in columns], dtype=torch.float64)
    relative = torch.tensor([bool(c.smallest or c.categories) for c in columns], dtype=torch.bool)
    size = ((usual - zero).square() + std.square()).sqrt()
    moves = std > 1e-3 * size.where(~relative, 1.0).clamp(max=1)
    typical, typical_size = (
        part.where(moves, torch.nan).nanmedian(0).values.nan_to_num(1.0) for part in (std, size)
    )
    unit = std / (std / typical).clamp(1 / COMPARABLE, COMPARABLE)
    has_own_scale = ~relative & ((usual - zero).abs() > std.maximum(ROUNDING * typical_size))
    least = typical * (COMPARABLE * size / typical_size).clamp(max=1).where(has_own_scale, 1.0)
    return unit.fmax(least)
