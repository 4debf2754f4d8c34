"""Without a plan a price stays, an event ends and a weekly pattern goes on."""

import torch

from cfbench.data.clock import Clock
from cfbench.data.panel import Covariate
from cfbench.evaluation.expected_paths import expected_paths
from tests.support import noise, panel_of

DAYS = torch.arange(150)
PROMOTION = torch.isin(DAYS, torch.tensor([20, 21, 22, 58, 59, 60, 61, 101, 102, 103, 148, 149])).double()


def paths(**columns):
    known = {
        name: line if isinstance(line, Covariate) else Covariate("known", line[None].double())
        for name, line in columns.items()
    }
    panel = panel_of(noise(1, 150), Clock.of_dates("2024-01-01", "D"), covariates=known)
    found, (note,) = expected_paths(panel, 10)
    return {name: path[0].tolist() for name, path in found.items()}, note


def test_a_price_stays():
    for price in (5 + noise(150).cumsum(0) / 20, 2.0 + (DAYS >= 147), 2 + noise(150) / 10):
        assert paths(price=price)[0]["price"] == [float(price[-1])] * 10


def test_a_promotion_ends_and_takes_its_discount_with_it():
    found, note = paths(promo=PROMOTION, price=(2 + DAYS // 30) * (1 - PROMOTION / 4))
    assert found == {"promo": [0] * 10, "price": [6] * 10}
    assert "'promo' goes back to its usual value" in note


def test_a_named_event_ends():
    event = Covariate("known", 1 - PROMOTION[None], ("fair", "none"))
    assert paths(event=event)[0]["event"] == [1] * 10


def test_a_switch_that_has_never_gone_back_stays():
    assert paths(new_law=DAYS >= 140)[0]["new_law"] == [1] * 10


def test_a_weekly_pattern_goes_on_despite_an_odd_day():
    weekend = DAYS % 7 >= 5
    weekend[-2] = True
    found, note = paths(weekend=weekend)
    assert found["weekend"] == [day % 7 >= 5 for day in range(150, 160)] and "repeats its pattern" in note
