"""Families about plain forecasts. Each plants a mean, and yields how near the forecast comes to it."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch

from cfbench.conformance.planted.case import DAILY, HORIZON, LENGTH, SERIES, Case, Measure, at_most, near
from cfbench.data.clock import Clock

CUTOFF = LENGTH - HORIZON
AHEAD = slice(CUTOFF, None)


def launch(case: Case) -> Iterator[Measure]:
    """A product is 0 throughout training, and then sells five times as much as the others."""
    (sales, sales_mean, price), unseen = case.shops(), 28
    for name, values, mean, known in (
        ("multiplicative", sales, sales_mean, {"price": price}),
        ("additive", *case.weekly(), {}),
    ):
        values[0] *= 5 * (torch.arange(LENGTH) >= CUTOFF - unseen)
        found = case.fit(values, unseen, HORIZON, DAILY, **known).mean()
        yield near(f"{name}: the new product", found[0], 5 * mean[0, AHEAD], 0.2)


def closures(case: Case) -> Iterator[Measure]:
    """Among busy shops one is dead, one has reopened, one shuts on odd days, two sell little."""
    sales, mean, price = case.shops()
    sales[0, CUTOFF - 21 :] = sales[1, CUTOFF - 24 : CUTOFF - 3] = sales[2, [50, 140, CUTOFF - 4]] = 0
    sales[3:5] = case.poisson(torch.tensor(0.1))[:2]
    found = case.fit(sales, price=price).mean()
    yield at_most("the dead product's largest forecast, where 100 is usual", found[0], 1)
    yield near("the reopened shop", found[1], mean[1, AHEAD], 0.15)
    yield near("a week after a closed day", found[2, [3, 10]], mean[2, AHEAD][[3, 10]], 0.2)
    yield near("the slow movers", found[3:5], 0.1, 0.7)


def intermittent(case: Case) -> Iterator[Measure]:
    """Poisson counts of mean 0.1 to 1; and lumpy demand, of about 20 units on one day in seven."""
    rates = torch.logspace(-1, 0, SERIES // 2).double()[:, None]
    lumps = (case.uniform() < 1 / 7) * case.poisson(torch.tensor(20.0))
    values = torch.cat([case.poisson(rates.repeat(2, 1))[: len(rates)], lumps[len(rates) :]])
    counts, lumpy = case.fit(values).mean().chunk(2)
    yield near("small counts", counts / rates, 1, 0.25)
    yield near("lumpy demand", lumpy, 20 / 7, 0.3)


def counts(case: Case) -> Iterator[Measure]:
    rates = torch.logspace(0.3, 2, SERIES).double()[:, None]
    fitted = case.fit(case.poisson(rates))
    yield near("the mean", fitted.mean() / rates, 1, 0.06)
    yield from fitted.coverage()


def spike(case: Case) -> Iterator[Measure]:
    """The last value of one series is 50 times its usual, and so is the third last of another."""
    values, mean = case.weekly()
    values[0, CUTOFF - 1] = values[1, CUTOFF - 3] = 5000
    error = case.fit(values).mean()[:2] / mean[:2, AHEAD] - 1
    yield at_most("the largest relative error", error, 0.5)
    yield at_most("the largest relative error in the second week", error[:, 7:], 0.2)


def level_shift(case: Case) -> Iterator[Measure]:
    """Levels move for good, after training or late in it: up by half, or down by 40%."""
    values, mean = case.weekly()
    steps, shift = torch.arange(LENGTH), torch.zeros_like(mean)
    shift[:4] = torch.tensor([[50], [-40], [50], [-40]]) * (
        steps >= CUTOFF - torch.tensor([[14], [14], [35], [35]])
    )
    error = (case.fit(values + shift, unseen=14).mean() - (mean + shift)[:, AHEAD])[:4].mean(1) / shift[
        :4, -1
    ]
    yield at_most("the share of a shift after training that is missed", error[:2], 0.2)
    yield at_most("the share of a shift late in training that is missed", error[2:], 0.2)


def collapse(case: Case) -> Iterator[Measure]:
    """Three weeks ago one product fell to a hundredth, with its weekly pattern and its noise."""
    values, mean = case.weekly()
    values[0, CUTOFF - 21 :] /= 100
    error = case.fit(values).mean()[0] / (mean[0, AHEAD] / 100) - 1
    yield at_most("the largest relative error", error, 0.25)


def few_seasons(case: Case) -> Iterator[Measure]:
    """Two and three years of monthly data, with a rough pattern of each series' own. The longer grows."""
    for years, growth in ((2, 0), (3, 0.5)):
        pattern = 15 * case.normal(2 * SERIES, 12).repeat(1, years + 1)
        values = 100 + growth * torch.arange(pattern.shape[1]) + pattern + 4 * case.normal(*pattern.shape)
        fitted = case.fit(values, horizon=12, clock=Clock.of_dates("2020-01-01", "MS"))
        errors = [
            (one - fitted.actual).abs().mean() for one in (fitted.forecast().median, values[:, -24:-12])
        ]
        yield Measure(f"{years} years: error ÷ seasonal naive's", float(errors[0] / errors[1]), 0, 1.05)
        yield from (one._replace(name=f"{years} years: {one.name}") for one in fitted.coverage())


def skewed_growth(case: Case) -> Iterator[Measure]:
    """Log-normal values, whose mean is 1.2 times their median."""
    std = 0.6
    fitted = case.fit(100 * (std * case.normal()).exp())
    yield near("the mean", fitted.mean(), 100 * math.exp(std**2 / 2), 0.12)
    yield from fitted.coverage()


def trend(case: Case) -> Iterator[Measure]:
    values, mean = case.weekly()
    line = torch.arange(LENGTH) * torch.linspace(0.2, 1, SERIES)[:, None]
    yield near("the mean", case.fit(values + line).mean(), (mean + line)[:, AHEAD], 0.03)


def negative_values(case: Case) -> Iterator[Measure]:
    values, mean = case.weekly()
    level = torch.linspace(-200, 0, SERIES)[:, None]
    fitted = case.fit(values + level)
    error = (fitted.mean() - (mean + level)[:, AHEAD]).square().mean().sqrt()
    yield at_most("the mean's error, in noise deviations", error / 5, 0.75)
    yield from fitted.coverage()


def units(case: Case) -> Iterator[Measure]:
    """One panel, with a constant series in it, in a huge unit and in a tiny one."""
    values = case.weekly()[0]
    values[0] = 100
    huge, tiny = (case.fit(values[:4] * unit).forecast() for unit in (2.0**40, 2.0**-40))
    yield near("the constant series", tiny.point[0] * 2.0**40, 100, 1e-6)
    parts = [
        (a, b * 2.0**80) for a, b in zip(huge[:2], tiny[:2], strict=True) if a is not None and b is not None
    ]
    differences = torch.cat([(a / b - 1).flatten() for a, b in parts])
    yield at_most("the largest relative difference between the units", differences, 0.02)


def gaps_and_late_starts(case: Case) -> Iterator[Measure]:
    """A tenth of the values are missing; some series lack their last three, and some start five weeks ago."""
    values, mean = case.weekly()
    values[:, :CUTOFF][case.uniform()[:, :CUTOFF] < 0.1] = torch.nan
    values[:4, CUTOFF - 3 : CUTOFF] = values[4:8, : CUTOFF - 35] = torch.nan
    fitted = case.fit(values)
    error = (fitted.mean() - mean[:, AHEAD]).square().mean().sqrt()
    yield at_most("the mean's error, in noise deviations", error / 5, 1)
    yield from fitted.coverage()


FAMILIES = (
    *(launch, closures, intermittent, counts, spike, level_shift, collapse, few_seasons, skewed_growth),
    *(trend, negative_values, units, gaps_and_late_starts),
)
