"""Whether to model the logarithm of the target. Levers such as a price tend to multiply it, not add to it."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.data.panel import Panel
from cfbench.preprocessing.covariates import Coding
from cfbench.preprocessing.decomposition import decompose
from cfbench.preprocessing.seasons import lasting_steps, longest_cycle

CLEAR_GAIN = 0.1  # in Box and Cox's log likelihood of a change over the season
SAMPLE_VALUES = 500_000
LEAST_SHARE = 0.08  # of a series' geometric mean


def floor(panel: Panel) -> Tensor:
    """[series]: what smaller positive values count as, since one near 0 would be a wild outlier in logs.

    It is infinite for a series that is never above 0.
    """
    positive = panel.values > 0
    usual = masked.mean(panel.values.where(positive, 1.0).log(), positive).exp()
    smallest = panel.values.where(positive, torch.inf).amin(1)
    return below_the_present_level((smallest / 2).maximum(LEAST_SHARE * usual), panel)


def below_the_present_level(floors: Tensor, panel: Panel) -> Tensor:
    """A series that has collapsed for good takes its floor down with it."""
    latest = panel.values[:, -lasting_steps(panel.clock) :]
    return floors.fmin(latest.where(latest > 0, torch.nan).nanmedian(1).values / 4)


def suit(positive: Panel) -> bool:
    """By Box and Cox's (1964) likelihood, for most series of a panel whose observed values are above 0.

    Beside covariates it is that of a regression on them. Without, it is that of the values themselves, and
    changes over the season must also clearly grow with the level.
    """
    width = 1 + sum(len(c.categories or "x") for c in positive.covariates.values() if c.role != "static")
    sample = positive.select(slice(None, None, -(-positive.values.numel() * width // SAMPLE_VALUES)))
    observed = sample.observed
    scales = [
        sample.values * observed,
        sample.values.maximum(floor(sample)[:, None]).log().where(observed, 0.0),
    ]
    log_jacobian = masked.mean(scales[1], observed)
    if width > 1:
        plain, logged = (_unexplained(replace(sample, values=values)) for values in scales)
        return bool(((plain / logged).log() - log_jacobian).nanmedian() > 0)
    plain, logged = (masked.moments(values, observed)[1] for values in scales)
    if not ((plain / logged).log() - log_jacobian).nanmedian() > 0:
        return False
    plain, logged = (masked.seasonal_error(values, observed, sample.clock.season, 2) for values in scales)
    return bool(((plain / logged).log() / 2 - log_jacobian).nanmedian() > CLEAR_GAIN)


def _unexplained(panel: Panel) -> Tensor:
    """[series]: the deviation that the calendar and the covariates leave."""
    coding = Coding.learn(panel, ("known", "past"), one_slope=False)
    return masked.moments(decompose(panel, longest_cycle(panel), coding).residuals, panel.observed)[1]
