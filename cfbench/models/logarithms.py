"""Modelling the logarithm of the target. Levers such as a price tend to multiply it, not add to it."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.models import summaries
from cfbench.models.interface import HIGH, LOW, Forecast

MOST_ZEROS = 0.02  # more make a series intermittent, which logs do not suit
CLEAR_GAIN = 0.1  # in Box and Cox's log likelihood of a change over the season
SAMPLE_VALUES = 500_000
LEAST_SHARE = 0.08  # of a series' geometric mean
LEAST_FLOOR = 1e-300  # for a series that is never above 0
MOST_GROWTH = 1000.0  # times a series' largest value
TAIL_DEVIATIONS = 3.0
DEVIATIONS_IN_80 = 2.563  # of a Gaussian, between its first and last deciles


def worth_trying(train: Panel) -> bool:
    """For positive data, beside covariates that vary in time or where changes clearly grow with the level."""
    zeros = ((train.values == 0) & train.observed).sum()
    if not summaries.never_negative(train) or zeros > MOST_ZEROS * train.observed.sum():
        return False
    if any(covariate.role != "static" for covariate in train.covariates.values()):
        return True
    sample = train.select(slice(None, None, -(-train.values.numel() // SAMPLE_VALUES)))
    logs = of(sample).values
    plain, in_logs = (
        masked.seasonal_error(v, sample.observed, train.clock.season, 2) for v in (sample.values, logs)
    )
    return bool(((plain / in_logs).log() / 2 - masked.mean(logs, sample.observed)).nanmedian() > CLEAR_GAIN)


def floor(panel: Panel) -> Tensor:
    """[series]: what smaller values count as. One near 0 would be a wild outlier in logs."""
    positive = panel.values > 0
    usual = masked.mean(panel.values.where(positive, 1.0).log(), positive).exp()
    smallest = panel.values.where(positive, torch.inf).amin(1)
    return (smallest / 2).maximum(LEAST_SHARE * usual).nan_to_num(posinf=LEAST_FLOOR)


def of(panel: Panel) -> Panel:
    return replace(panel, values=panel.values.maximum(floor(panel)[:, None]).log() * panel.observed)


def are_more_gaussian(train: Panel) -> bool:
    """Box and Cox's likelihood, for most series."""
    centre, in_logs = masked.moments(of(train).values, train.observed)
    deviation = masked.moments(train.values, train.observed)[1]
    return bool((centre.exp() * in_logs < deviation).sum() > (centre.exp() * in_logs > deviation).sum())


def suit(train: Panel) -> bool:
    """Whether a model that does not try both scales should take logs."""
    return worth_trying(train) and are_more_gaussian(train)


def capped(forecast: Forecast, query: Query) -> Forecast:
    """A trend or a wide interval in logs overflows over a long horizon."""
    most = MOST_GROWTH * query.timeline().nan_to_num(0.0).amax(1, keepdim=True).clamp(min=LEAST_FLOOR)
    assert forecast.mean is not None and forecast.quantiles is not None
    return Forecast(forecast.mean.fmin(most), forecast.quantiles.fmin(most[..., None]))


def undone(logs: Forecast, samples: Tensor) -> Forecast:
    """From summaries of the logarithm and its samples [series, horizon, samples].

    A heavy-tailed logarithm has no finite mean, so the mean leaves out the far tails.
    """
    assert logs.mean is not None and logs.quantiles is not None
    width = logs.quantiles[..., HIGH, None] - logs.quantiles[..., LOW, None]
    reach = TAIL_DEVIATIONS * width / DEVIATIONS_IN_80
    offsets = (samples - logs.median[..., None]).clamp(-reach, reach)
    spread = (offsets - offsets.mean(-1, keepdim=True)).exp().mean(-1)
    return Forecast(logs.mean.exp() * spread, logs.quantiles.exp())
