import numpy as np
import pytest
import torch
from scipy import stats

from cfbench.data.edits import Edit, Query
from cfbench.data.panel import Covariate
from cfbench.evaluation import support
from cfbench.evaluation.effect_intervals import confidence_interval, describe_interval, replica_interval
from tests.support import noise, panel_of


def edit(column, series, value):
    return Edit(
        torch.tensor(series), torch.zeros(len(series), dtype=torch.long), torch.tensor(value).double(), column
    )


@pytest.mark.parametrize(("replicas", "power"), [(2, 1), (3, 1), (10, 1), (39, 3), (100, 3)])
def test_the_interval_holds_one_more_replica_95_times_in_100(replicas, power):
    """From 39 replicas on, the law need not be Gaussian."""
    draws = noise(replicas + 1, 20_000) ** power
    low, high = replica_interval(draws[1:])
    assert ((low <= draws[0]) & (draws[0] <= high)).double().mean() == pytest.approx(0.95, abs=0.006)


def test_one_replica_gives_no_range_and_a_range_is_not_called_a_confidence_interval():
    assert all(end.isnan().all() for end in replica_interval(noise(1, 4)))
    assert "no interval" in describe_interval(1, "nothing", is_confidence=False)
    assert "no confidence intervals" in describe_interval(2, "training seed", is_confidence=False)


def test_the_jackknife_of_a_mean_is_students_interval():
    values = noise(20, 3)
    refits = (values.sum(0) - values) / 19
    expected = stats.t.interval(0.95, 19, values.mean(0), stats.sem(values))
    np.testing.assert_allclose(torch.stack(confidence_interval(refits, values.mean(0))), expected)
    assert confidence_interval(refits, torch.full((3,), 9.0))[1].tolist() == [9, 9, 9]


def test_the_range_is_each_series_own():
    price = torch.tensor([[1.0, 2.0, torch.nan], [5.0, 6.0, 7.0], [1.0, 1.0, 1.0]]).double()
    train = panel_of(noise(3, 3), covariates={"price": Covariate("known", price)})
    flag = support.out_of_range(train, [edit("price", [0, 1, 2], [2.0, 2.0, 1.0])], "It")
    assert flag.series.tolist() == [False, True, False]
    assert "1 of 3 series ('s0001' gets 2 and had 5 to 7)" in flag.notes[0]
    assert not support.out_of_range(train, [edit("price", [0], [1.5])], "It").notes


def test_categories_that_a_series_or_all_training_lacks_are_named():
    sky = Covariate("known", torch.tensor([[0.0, 1.0], [0.0, 0.0]]).double(), ("rain", "sun", "snow"))
    train = panel_of(noise(2, 2), covariates={"sky": sky})
    assert support.out_of_range(train, [edit("sky", [0, 1], [1, 1])], "It").series.tolist() == [False, True]
    (note,) = support.unseen_categories(
        train, Query(train, 1, {"sky": torch.tensor([[1.0], [2.0]]).double()})
    )
    assert "sky = 'snow'" in note


@pytest.mark.parametrize("categories", [None, ("no", "yes")])
def test_moving_one_of_two_that_moved_together_is_flagged(categories):
    promo = (noise(2, 80) > 0.5).double()
    price = 3 - promo + noise(2, 80, seed=1) * torch.tensor([[0.1], [2.0]])
    covariates = {"price": Covariate("known", price), "promo": Covariate("known", promo, categories)}
    train, cut = panel_of(noise(2, 80), covariates=covariates), edit("price", [0, 1], [2, 2])
    flag = support.entangled(train, [cut])
    assert flag.series.tolist() == [True, False]
    assert f"{abs(np.corrcoef(price[0], promo[0])[0, 1]):.2f}" in flag.notes[0]
    assert not support.entangled(train, [cut, edit("promo", [0], [1])]).series.any()
