"""Structural zeros are told from chance zeros."""

import pytest
import torch

from cfbench.data.clock import Clock
from cfbench.data.edits import Query
from cfbench.data.panel import Covariate
from cfbench.preprocessing.closures import Closures
from tests.support import noise, panel_of

DAILY, HOURLY = (Clock.of_dates("2024-01-01", freq) for freq in ("D", "h"))  # from a Monday


def closed_ahead(values, clock=DAILY, horizon=14):
    panel = panel_of(values, clock)
    return Closures.find(panel).ahead(Query(panel, horizon))


@pytest.mark.parametrize(
    ("clock", "steps", "is_closed"),
    [
        (DAILY, 100, lambda step: step % 7 == 6),
        (HOURLY, 900, lambda step: (step % 24 < 8) | (step // 24 % 7 == 6)),
    ],
    ids=["sundays", "nights and sundays"],
)
def test_opening_hours_go_on(clock, steps, is_closed):
    values = (50 + noise(3, steps)) * ~is_closed(torch.arange(steps))
    expected = is_closed(torch.arange(steps, steps + 200)).expand(3, -1)
    assert closed_ahead(values, clock, 200).equal(expected)


def test_a_series_has_ended_after_a_week_of_zeros_unless_it_has_sold_since():
    values = 50 + noise(3, 200)
    values[0, -7:] = values[1, -2:] = values[2, -30:-1] = 0
    assert closed_ahead(values).sum(1).tolist() == [14, 0, 0]


@pytest.mark.parametrize("rate", [0.05, 0.2, 1, 3])
def test_slow_movers_are_hardly_ever_taken_for_closed(rate):
    counts = torch.poisson(torch.full((1000, 365), float(rate)), torch.Generator().manual_seed(0))
    assert closed_ahead(counts).any(1).double().mean() < 0.02


def test_a_flag_closes_a_shop_only_if_no_shop_ever_sold_under_it():
    flag = (noise(4, 200, seed=1) > 1.5).double()
    values, planned = (50 + noise(4, 200)) * (1 - flag), torch.eye(4).double()

    def ahead():
        panel = panel_of(values, DAILY, covariates={"shut": Covariate("known", flag)})
        return Closures.find(panel).ahead(Query(panel, 4, {"shut": planned}))

    assert ahead().equal(planned.bool())
    values[0, flag[0].argmax()] = 30
    assert not ahead().any()


def test_zero_is_an_ordinary_value_of_a_series_that_goes_below_it():
    values = noise(1, 200)
    values[:, -30:] = 0
    assert not closed_ahead(values).any()
