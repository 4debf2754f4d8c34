import numpy as np
import pytest
import torch

from cfbench import Change, Demand
from cfbench.errors import InputError


def test_least_squares_finds_the_stated_effects_only_with_the_promotions():
    panel = Demand(elasticity=-1.5, lift=0.3).load(0).panel
    columns = [panel.covariates["price"].values.log(), panel.covariates["promo"].values, panel.values.log()]
    price, promo, units = ((column - column.mean(1, keepdim=True)).flatten().numpy() for column in columns)
    np.testing.assert_allclose(np.linalg.lstsq(np.c_[price, promo], units)[0], [-1.5, np.log(1.3)], atol=0.04)
    assert price @ units / (price @ price) < -2


def test_the_truth_is_the_mean_and_variance_of_what_happens():
    dataset = Demand(series=4000, length=30, horizon=3, noise=0.3).load(0)
    truth = dataset.oracle.truth(dataset.query(0), [])
    torch.testing.assert_close(truth.outcome, dataset.held_out(0).values)
    scores = (truth.outcome - truth.mean) / truth.variance.sqrt()
    assert scores.mean(0).abs().max() < 0.05 and (scores.std(0) - 1).abs().max() < 0.05


@pytest.mark.parametrize(
    ("change", "factors"),
    [
        (Change("scale", 0.5, "price", ahead=2), [1, 4, 1]),
        (Change("scale", 2), [2**0.5, 2**0.25, 2**0.125]),
    ],
)
@pytest.mark.parametrize("known", [["price", "promo"], ["price"]])
def test_edits_have_their_closed_form_effects(change, factors, known):
    dataset = Demand(series=3, length=30, horizon=3, known=known).load(0)
    query = dataset.query(0)
    plain, edited = (dataset.oracle.truth(query, edits) for edits in ([], change.edits(query, 0, 0)))
    np.testing.assert_allclose(edited.mean / plain.mean, [factors] * 3)
    assert list(dataset.panel.covariates) == known


def test_a_forced_value_is_the_truth_and_hiding_changes_no_value():
    dataset = Demand(series=3, length=30, horizon=3).load(0)
    truth = dataset.oracle.truth(dataset.query(0), Change("set", 50, ahead=1).edits(dataset.query(0), 0, 0))
    np.testing.assert_allclose(torch.stack(truth)[:, :, 0].T, [[50, 0, 50]] * 3)
    assert Demand(series=3, length=30, horizon=3, known=[]).load(0).panel.values.equal(dataset.panel.values)
    with pytest.raises(InputError, match="price, promo"):
        Demand(known=["weather"])
