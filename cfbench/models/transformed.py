"""The replicas that cfbench trains: each predicts the transformed target, and all share the way back."""

from __future__ import annotations

import copy
import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.models import summaries
from cfbench.models.interface import HIGH, LEVELS, LOW, MEDIAN, Forecast, Replica, State
from cfbench.preprocessing.notes import transform_notes, which
from cfbench.preprocessing.target import Encoded, Irregularities, TargetTransform
from cfbench.randomness import Uniforms

MOST_GROWTH = 1000  # times a series' largest value; further out, a trend in logarithms overflows
GROWTH_LIMIT = f"Forecasts stop at {MOST_GROWTH:,} times the largest value"
MOST_VARIANCE = 1.5  # times the history's in logarithms, that a mean allows for
ORDINARY_SMEARING = 2.0  # is never limited
SKEW_LIMIT = "Mean forecasts are kept from resting on values far above any in the history"
TAIL_DEVIATIONS = 3.0
DEVIATIONS_IN_80 = 2.563  # of a Gaussian, between its first and last deciles


class Prediction(NamedTuple):
    """Of the standardised target z. For a series in logarithms, E[y] = y(E[z]) × smearing (Duan 1983)."""

    mean: Tensor  # [series, horizon]
    quantiles: Tensor  # [series, horizon, LEVELS]
    smearing: Tensor  # [series, horizon]

    @classmethod
    def gaussian(cls, mean: Tensor, std: Tensor, log_scale: Tensor) -> Prediction:
        """`log_scale` [series] is `Encoded.log_scale`."""
        smearing = ((log_scale[:, None] * std).square() / 2).exp()
        return cls(mean, summaries.gaussian_quantiles(mean, std), smearing)

    @classmethod
    def sampled(cls, paths: Tensor, log_scale: Tensor, mean: Tensor | None = None) -> Prediction:
        """From [series, horizon, samples]. Tails are cut, as exp() of a heavy tail has no finite mean."""
        mean, quantiles = paths.mean(-1) if mean is None else mean, summaries.sample_quantiles(paths)
        if not log_scale.any():
            return cls(mean.double(), quantiles, torch.ones_like(quantiles[..., 0]))
        reach = TAIL_DEVIATIONS * _std(quantiles)[..., None]
        offsets = (paths - quantiles[..., MEDIAN, None]).clamp_(-reach, reach).mul_(log_scale[:, None, None])
        return cls(mean.double(), quantiles, offsets.sub_(offsets.mean(-1, keepdim=True)).exp_().mean(-1))

    @classmethod
    def joined(cls, parts: Sequence[Prediction]) -> Prediction:
        return cls(*map(torch.cat, zip(*parts, strict=True)))


class TransformedReplica(Replica):
    def __init__(self, transform: TargetTransform, notes: Sequence[str]) -> None:
        self.transform, self.notes = transform, tuple(notes)
        self._found: Irregularities | None = None

    @abstractmethod
    def predict(self, encoded: Encoded, uniforms: Uniforms) -> Prediction:
        """Every series of `encoded.query`."""

    @abstractmethod
    def state(self) -> State: ...

    def observing(self, history: Panel, shared: dict[Any, Any]) -> Self:
        if (key := id(self.transform.floor)) not in shared:  # the replicas of one fit have the same
            shared[key] = self.transform.irregularities(history)
        replica, found = copy.copy(self), shared[key]
        replica._found, replica.notes = found, (*self.notes, *transform_notes(self.transform, found, history))
        return replica

    def forecast(self, query: Query, uniforms: Uniforms) -> Forecast:
        transform = self.transform
        encoded = transform.apply(
            query, self._found or transform.irregularities(query.history, as_observed=False)
        )
        mean, quantiles, smearing = self.predict(encoded, uniforms)
        if transform.profile is not None:
            quantiles = mean[..., None].lerp(quantiles, transform.profile.widening[:, None, None])
        mean, quantiles = encoded.invert(mean[..., None])[..., 0], encoded.invert(quantiles)
        if encoded.log.any():
            if not (smearing <= ORDINARY_SMEARING).all():
                smearing = self._limited(smearing, _most_smearing(encoded), SKEW_LIMIT, encoded)
            mean = mean * smearing
            most = (MOST_GROWTH * _largest(query)).where(encoded.log, torch.inf)
            mean, quantiles = (
                self._limited(mean, most, GROWTH_LIMIT, encoded),
                quantiles.fmin(most[:, None, None]),
            )
        if (rows := transform.intermittent & ~encoded.log).any():
            quantiles[rows] += censoring_shift(mean[rows], _std(quantiles[rows]))[..., None]
        floor = torch.where(transform.intermittent | transform.non_negative, 0.0, -torch.inf)[:, None]
        mean, quantiles = mean.maximum(floor) * encoded.open_share, quantiles.maximum(floor[..., None])
        quantiles = quantiles.where(encoded.open_share[..., None] > 1 - torch.tensor(LEVELS), 0.0)
        if (forced := query.forced) is not None:
            mean, quantiles = (
                mean.where(forced.isnan(), forced),
                quantiles.where(forced.isnan()[..., None], forced[..., None]),
            )
        return Forecast(mean, quantiles)

    def _limited(self, values: Tensor, most: Tensor, limit: str, encoded: Encoded) -> Tensor:
        """Values [series, horizon] of at most `most` [series]."""
        binds = ~(values <= most[:, None]) & (encoded.open_share > 0)
        self.report_limit(limit, encoded.query.history, binds.any(1))
        return values.fmin(most[:, None])

    def report_limit(self, limit: str, history: Panel, binds: Tensor) -> None:
        """Note the first forecast in which a limit binds, for the series `binds` [series]."""
        if binds.any() and not any(note.startswith(limit) for note in self.notes):
            self.notes += (f"{limit}, a limit that binds here: {which(history, binds)}.",)


def _largest(query: Query) -> Tensor:
    """[series], in the history or forced ahead."""
    largest = query.history.values.amax(1)
    return largest if query.forced is None else largest.maximum(query.forced.nan_to_num(0.0).amax(1))


def _most_smearing(encoded: Encoded) -> Tensor:
    """[series]: a power of the history's own arithmetic mean over its geometric one.

    Far ahead, an autoregression's variance in logarithms can grow beyond any that the series has shown. The
    mean, exp(μ + σ² / 2), would then rest on values that never occur, and lie above the 90% quantile.
    """
    history = encoded.query.history
    logs, observed = history.values * encoded.log_scale[:, None], history.observed
    smearing = masked.mean((logs - masked.mean(logs, observed)[:, None]).exp(), observed)
    return (smearing**MOST_VARIANCE).clamp(min=ORDINARY_SMEARING)


def _std(quantiles: Tensor) -> Tensor:
    return (quantiles[..., HIGH] - quantiles[..., LOW]) / DEVIATIONS_IN_80


def censoring_shift(mean: Tensor, std: Tensor) -> Tensor:
    """What moves a Gaussian so that it keeps its mean when cut off at 0 (Tobin 1958), by Newton's method.

    E max(0, Y) = deviation × (a Φ(a) + φ(a)), where a is Y's mean in deviations.
    """
    wanted = (mean / std).nan_to_num(0.0).clamp(1e-3, 10)
    location = wanted
    for _ in range(10):
        above, density = torch.special.ndtr(location), (-location.square() / 2).exp() / math.sqrt(2 * math.pi)
        location = location - (location * above + density - wanted) / above
    return (location - wanted) * std
