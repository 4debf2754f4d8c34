"""Every learning model passes the planted-truth suite, and models with known faults fail it."""

import numpy as np
import pytest

import cfbench
from cfbench.conformance.planted import FAMILIES
from cfbench.errors import InputError
from tests.support import OWN_MODELS, built

NOT_APPLICABLE = {"var": (), "ssm": (), "anchored": ()}  # otherwise those of a network


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", [name for name in OWN_MODELS if name != "seasonal_naive"])
def test_a_learning_model_finds_the_planted_truth(name, family):
    table = cfbench.planted_truth(built("model", name), [family])
    applies = family not in NOT_APPLICABLE.get(name, ("link", "forced_zero"))
    # Trees cannot extrapolate to a history of prices far below any in training; the manual says so.
    expected = "failed" if (name, family) == ("lightgbm", "lasting_cut") else "passed"
    assert set(table["outcome"]) == {expected if applies else "not applicable"}, table.to_string()


def test_seasonal_naive_repeats_a_spike_and_reads_no_price():
    table = cfbench.planted_truth(cfbench.SeasonalNaive(), ["spike", "lasting_cut"])
    assert table["outcome"].tolist() == ["failed", "failed", "not applicable"]
    assert table["measure"].iloc[-1] == "the model does not read covariates"


def test_a_users_function_that_forecasts_a_constant_fails_every_family_that_applies():
    def constant(history_df, future_df):
        return np.full(len(future_df), 7.0)

    outcomes = cfbench.planted_truth(constant).groupby("family")["outcome"].agg(set)
    assert {name for name, found in outcomes.items() if "failed" not in found} == {"link", "forced_zero"}


def test_an_unknown_family_is_refused():
    with pytest.raises(InputError, match="spikes"):
        cfbench.planted_truth(cfbench.VAR(), ["spikes"])
