"""Families about interventions. Each plants an effect, and yields how near the model's comes to it."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from cfbench.conformance.outcomes import NotApplicable
from cfbench.conformance.planted.case import CUT_ADDS, HORIZON, LENGTH, SERIES, Case, Measure, at_most, near
from cfbench.data.edits import Edit
from cfbench.data.panel import Covariate


def _one_cell(series: int, step: int, value: float) -> list[Edit]:
    return [Edit(torch.tensor([series]), torch.tensor([step]), torch.tensor([value], dtype=torch.float64))]


def closed_days(case: Case) -> Iterator[Measure]:
    """Shops are always closed on Sundays, and on the days that a known column says."""
    sales, mean, price = case.shops()
    holiday = case.uniform() < 0.015
    holiday[:, -3] = True
    is_open = ~holiday & (torch.arange(LENGTH) % 7 != 6)
    fitted = case.fit_with_levers(sales * is_open, price=price, holiday=holiday.double())
    plain, cut, is_open = fitted.mean(), fitted.under_a_cut(), is_open[:, -HORIZON:]
    yield at_most("sales on closed days, with or without a cut", torch.stack([plain, cut])[:, ~is_open], 1e-9)
    yield near("sales on open days", plain[is_open], mean[:, -HORIZON:][is_open], 0.05)
    yield near("the effect of a cut", (cut - plain).sum() / plain.sum(), CUT_ADDS, 0.3)


def near_constant_price(case: Case) -> Iterator[Measure]:
    """In two series the price varies by rounding alone."""
    price = 2 * (0.1 * case.normal()).exp()
    price[:2] = 2 + torch.tensor([[1e-7], [1e-3]]) * case.normal(2)
    fitted = case.fit_with_levers(case.shops(price).sales, price=price)
    effect = (fitted.under_a_cut().sum(1) / fitted.mean().sum(1) - 1)[:2]
    yield at_most("the relative error of a cut's effect in those", effect / CUT_ADDS - 1, 0.4)


def first_promotion(case: Case) -> Iterator[Measure]:
    """A discount of 20% adds half to sales. One series has never had any, and one only a single one of 1%."""
    discount = 0.2 * (case.normal() > 1).double()
    discount[:2, :-HORIZON], discount[1, 30], discount[:2, -HORIZON:] = 0.0, 0.01, 0.2
    sales, mean, _ = case.shops(torch.full_like(discount, 2.0))
    lift = 1.5 ** (discount / 0.2)
    fitted = case.fit_with_levers(sales * lift, discount=discount)
    yield near("the first promotion in those", fitted.mean()[:2], (mean * lift)[:2, -HORIZON:], 0.2)


def lasting_cut(case: Case) -> Iterator[Measure]:
    """The price has been 30% lower for three weeks, and goes back. Sales do too: the level has not moved."""
    price = 2 * (0.1 * case.normal()).exp()
    price[:4, -HORIZON - 21 : -HORIZON] *= 0.7
    sales, mean, _ = case.shops(price)
    yield near(
        "sales afterwards", case.fit_with_levers(sales, price=price).mean()[:4], mean[:4, -HORIZON:], 0.15
    )


def many_categories(case: Case) -> Iterator[Measure]:
    """A known column has 40 categories, of which every second adds 20."""
    codes = (40 * case.uniform()).floor()
    column = Covariate("known", codes, tuple(f"c{code:02}" for code in range(40)))
    fitted = case.fit_with_levers(case.weekly()[0] + 20 * (codes % 2), kind=column)
    ahead = fitted.query.future["kind"]
    odd, even = (fitted.mean([Edit.of("kind", ahead - ahead % 2 + parity)]) for parity in (1, 0))
    yield near("the effect", odd - even, 20, 0.2)


def link(case: Case) -> Iterator[Measure]:
    """Among 30 series, the last drives the first a step later, by 0.8."""
    if not case.model.links_series:
        raise NotApplicable("the model forecasts each series alone")
    values = case.normal(30)
    values[0, 1:] += 0.8 * values[-1, :-1]
    fitted = case.fit(values)
    effect = fitted.mean(_one_cell(29, -1, float(values[-1, -HORIZON - 1]) + 1)) - fitted.mean()
    yield near("the link", effect[0, 0], 0.8, 0.25)
    yield at_most("the effect on unrelated series", effect[1:-1], 0.1)


def forced_zero(case: Case) -> Iterator[Measure]:
    sales, mean, price = case.shops()
    forced = case.fit(sales, price=price).forecast(_one_cell(0, 2, 0.0))
    parts = [part[0, 2].flatten() for part in forced[:2] if part is not None]
    yield at_most("the forecast of a step forced to 0", torch.cat(parts), 0)
    yield near("the second week", forced.point[0, 7:], mean[0, -7:], 0.15)


def large_edit(case: Case) -> Iterator[Measure]:
    """In an autoregression of 0.7 the response still grows from an edit of 40 deviations to one of 400."""
    values = case.normal()
    for step in range(1, LENGTH):
        values[:, step] += 0.7 * values[:, step - 1]
    fitted, std = case.fit(values), float(values.std())
    small, large = (
        fitted.mean([Edit.of(None, torch.full((SERIES, 1), size * std).double(), -1)])[:, 0].mean()
        for size in (40, 400)
    )
    yield Measure("the ratio of the responses, whose truth is 10", float(large / small), 5, 20)


FAMILIES = (
    closed_days,
    near_constant_price,
    first_promotion,
    lasting_cut,
    many_categories,
    link,
    forced_zero,
    large_edit,
)
