"""Seasonal adjustment by a fixed profile, where that serves better than seasonal lags.

Seasonal lags cost a season of rows, copy each cycle's noise, and repeat a spike or a lever's lagged effect.
They pay only if the pattern changes, and there are enough cycles to see it.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.data.panel import Panel
from cfbench.preprocessing.covariates import Coding
from cfbench.preprocessing.decomposition import decompose

LEAST_CYCLES, FEW_CYCLES = 1.5, 5
CLEAR_PATTERN = 2.0  # the F statistic of a typical series' profile
FIXED_PATTERN = 0.05  # the autocorrelation over a season that is left beside a fixed profile
SAMPLE_VALUES, LATEST_STEPS = 200_000, 4000


class SeasonalProfile(NamedTuple):
    values: Tensor  # [series, season] by the clock's tick
    widening: Tensor  # [series] of forecasts, for the profile's own error
    replaces_lags: bool  # whether the history is too short for a model to see a season beside it
    recentres: bool  # whether forecasts return to `present_level`; a network centres its windows itself

    @classmethod
    def fit(cls, train: Panel, only_if_short: bool) -> SeasonalProfile | None:
        """For standardised series. Each one's profile is shrunk towards the panel's (James and Stein)."""
        season, cycles = train.clock.season, train.typical_length() / train.clock.season
        if season == 1 or cycles < LEAST_CYCLES or (only_if_short and cycles >= FEW_CYCLES):
            return None
        train = train.last(min(train.length, max(LATEST_STEPS, FEW_CYCLES * season)))
        coding = Coding.learn(train, ("known", "past"), one_slope=False)
        sample = train.select(slice(None, None, -(-train.values.numel() // SAMPLE_VALUES)))
        if cycles >= FEW_CYCLES and not _is_fixed(sample, coding):
            return None
        residuals, own, counts = decompose(train, season, coding)
        seen, steps = counts > 0, counts.sum(1)
        own = (own - masked.mean(own, seen)[:, None]) * seen
        df = steps - seen.sum(1) - 1
        noise = ((residuals.square() * train.observed).sum(1) / df).where(df > 2, torch.nan)
        noise = noise.nan_to_num(float(noise.nanmedian().nan_to_num(1.0))).clamp(min=1e-12)
        strength = ((counts * own.square()).sum(1) / (season - 1) / noise)[seen.any(1)].median()
        if cycles >= FEW_CYCLES and strength < CLEAR_PATTERN:
            return None
        common = masked.mean(own.T, seen.T) * (1 - 1 / (strength * train.series)).clamp(min=0)
        error = noise[:, None] / counts
        between = masked.mean(((own - common).square() - error).where(seen, 0.0), seen)
        between = between.maximum(between[seen.any(1)].mean()).clamp(min=0)[:, None]
        kept = between / (between + error)
        # Fitting the share f of the steps leaves (1 − f) of the noise in training, and (1 + f) ahead.
        fitted = ((kept + (1 - kept) * seen / train.series).sum(1) / steps.clamp(min=1)).clamp(
            max=1 / LEAST_CYCLES
        )
        widening, short = ((1 + fitted) / (1 - fitted)).sqrt(), cycles < FEW_CYCLES
        return cls(common + kept * (own - common), widening, short, short and not only_if_short)

    def present_level(self, adjusted: Panel) -> Tensor | None:
        """[series]: the mean of the last cycle, shrunk as far as noise explains it (James and Stein).

        A history this short cannot show that a series returns to its overall mean. There is none
        without two cycles to compare, or beside covariates, whose effect it would hold.
        """
        season = self.values.shape[1]
        if adjusted.length < 2 * season or any(c.role != "static" for c in adjusted.covariates.values()):
            return None
        last = adjusted.last(season)
        level, steps = masked.mean(last.values, last.observed), last.observed.sum(1).clamp(min=1)
        changes, both = masked.changes(adjusted.values, adjusted.observed, 1)
        error = masked.mean(changes.square(), both) / 2 / steps
        signal = (level.square() - error).mean().maximum(level.square() - 4 * error).clamp(min=0)
        return (level * signal / (signal + error)).nan_to_num(0.0)

    def at(self, ticks: Tensor) -> Tensor:
        return self.values.gather(1, ticks % self.values.shape[1])


def _is_fixed(panel: Panel, coding: Coding) -> bool:
    """Whether the residuals' innovations are uncorrelated over a season, but for what the fit causes."""
    season = panel.clock.season
    residuals = decompose(panel, season, coding).residuals * panel.observed
    memory = (residuals[:, 1:] * residuals[:, :-1]).sum(1) / residuals.square().sum(1)
    both = panel.observed[:, 1:] & panel.observed[:, :-1]
    innovations = (residuals[:, 1:] - memory[:, None] * residuals[:, :-1]) * both
    correlation = (innovations[:, season:] * innovations[:, :-season]).sum(1) / innovations.square().sum(1)
    correlation += season / panel.observed.sum(1)
    return bool(correlation.nanmean() < FIXED_PATTERN + 2 / both.sum().sqrt())
