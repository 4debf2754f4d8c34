"""Cross-effects against brute force and planted laws."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cfbench
from benchmarks import rivals as study
from cfbench.data import rivals
from cfbench.data.edits import Edit, Query
from cfbench.data.groups import id_part
from cfbench.data.panel import Covariate, Rivalry
from cfbench.errors import InputError
from cfbench.measurement.cross_effects import shown_rivalries
from tests.support import noise, panel_of

QUIET = {"interventions": [], "metrics": [], "checks": False}
IN_STORE = Rivalry("price", ("store",), True)
STORES = cfbench.Pricing(series=80, brands=4, cross=1.0)


def market(stores, ends):
    prices = Covariate("known", noise(len(stores), 6).exp())
    panel = panel_of(noise(len(stores), 6, seed=1), ends=torch.tensor(ends), covariates={"price": prices})
    return replace(panel, id_parts={"store": id_part(map(str, stores))})


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(6, 9)), min_size=1, max_size=7), st.booleans())
def test_the_rivals_mean_is_that_of_the_others_in_the_group_on_the_same_date(series, geometric):
    stores, ends = zip(*series, strict=True)
    panel = rivals.with_rivals(market(stores, ends), [IN_STORE._replace(geometric=geometric)])
    frame = panel.to_frame().assign(store=np.repeat(stores, 6))
    for row in frame.to_dict("records"):
        together = (frame["store"] == row["store"]) & (frame["ds"] == row["ds"])
        others = frame.loc[together & (frame["unique_id"] != row["unique_id"]), "price"]
        expected = np.exp(np.log(others).mean()) if geometric else others.mean()
        assert row[IN_STORE.name] == pytest.approx(expected, nan_ok=True)


@given(row=st.integers(0, 4), step=st.integers(-6, 1))
def test_an_edit_reaches_the_rivals_as_if_their_column_were_made_again(row, step):
    panel = market([0, 0, 0, 1, 1], [6] * 5)

    def derived(query):
        return rivals.with_rivals_ahead(replace(query, history=rivals.with_rivals(query.history, [IN_STORE])))

    query = Query(panel, 2, {"price": noise(5, 2).exp()})
    edits = [Edit(torch.tensor([row]), torch.tensor([step]), torch.tensor([7.0]).double(), "price")]
    found, expected = rivals.intervened(derived(query), edits), derived(query.edited(edits))
    torch.testing.assert_close(found.timeline(IN_STORE.name), expected.timeline(IN_STORE.name))


def test_own_cross_and_net_effects_are_found_by_default():
    audit = cfbench.audit(cfbench.Anchored(), STORES, correct="price", **QUIET)
    assert rivals.rivalries(audit.dataset.panel) == [IN_STORE]
    assert list(study.shares_of_truth(audit).values()) == pytest.approx([1, 1, 1], rel=0.15)
    assert "in the 20 series changed, and -" in repr(cfbench.whatif(audit, study.ONE_BRAND)).replace(
        "\n", " "
    )


def test_a_cut_in_all_prices_is_net_of_the_rivals_unless_they_are_turned_off():
    cut = {"cut": cfbench.Change("scale", 0.9, "price")}
    found, without = (
        cfbench.audit(
            cfbench.Anchored(), STORES, interventions=cut, metrics=["effect"], checks=False, **given
        )
        for given in ({}, {"rivals": []})
    )
    assert found.value("effect_true", "cut") == pytest.approx(1 / 0.9 - 1)
    assert found.value("effect_relative", "cut") == pytest.approx(1 / 0.9 - 1, rel=0.25)
    assert without.value("effect_relative", "cut") > 0.15


@pytest.mark.parametrize("seed", range(4))
def test_none_are_adopted_where_only_shocks_are_shared(seed):
    assert shown_rivalries(cfbench.Pricing(series=40, brands=4, common=0.3).load(seed).train) == []


def test_a_hidden_promotion_of_the_whole_store_is_not_taken_for_a_cross_effect():
    promoted = (noise(10, 200) > 1).double().repeat_interleave(4, 0)
    price = (0.05 * noise(40, 200, seed=1) - 0.2 * promoted).exp()
    panel = panel_of(
        price**-2 * (0.5 * promoted + 0.1 * noise(40, 200, seed=2)).exp(),
        covariates={"price": Covariate("known", price)},
    )
    assert (
        shown_rivalries(replace(panel, id_parts={"store": id_part(str(row // 4) for row in range(40))})) == []
    )


@pytest.mark.parametrize(("cross", "verdict"), [(1.0, "agrees"), (0.0, "understates")])
def test_the_check_judges_a_function_that_works_out_the_rivals_prices_itself(cross, verdict):
    def law(history_df, future_df):
        assert list(future_df) == ["unique_id", "ds", "price"]
        logs = np.log(future_df["price"].to_numpy()).reshape(20, 4, -1)
        return np.exp(-2 * logs + cross * (logs.sum(1, keepdims=True) - logs) / 3).ravel()

    checks = cfbench.audit(law, STORES, interventions=[], metrics=[]).checks.set_index(["column", "step"])
    assert checks.loc[(IN_STORE.name, "1"), "verdict"] == verdict
    assert checks.loc[(IN_STORE.name, "1"), "modelled"] == pytest.approx(cross, abs=1e-3)


def test_a_static_column_groups_them_and_a_saved_run_keeps_them(tmp_path):
    frame = STORES.load(0).panel.to_frame()
    frame["aisle"] = "aisle " + (frame["unique_id"].str[1:].astype(int) // 4).astype(str)
    audit = cfbench.audit(cfbench.VAR(), frame, 7, known="price", static="aisle", replicas=1, **QUIET)
    cut = [{"unique_id": "s00", "column": "price", "op": "multiply", "value": 0.9}]
    totals = cfbench.whatif(audit.save(tmp_path), cut).totals.set_index("unique_id")["effect"]
    assert totals["s00"] > 0 and list(totals[totals < 0].sort_index().index) == ["s01", "s02", "s03"]
    pd.testing.assert_series_equal(totals, cfbench.whatif(audit, cut).totals.set_index("unique_id")["effect"])


def test_rivals_can_be_named_and_a_wrong_name_is_refused():
    plain = cfbench.Pricing(series=8, brands=4, length=100)
    audit = cfbench.audit(cfbench.SeasonalNaive(), plain, rivals="store", **QUIET)
    assert rivals.rivalries(audit.dataset.panel) == [IN_STORE]
    with pytest.raises(
        InputError, match=r"rivals: 'shop' is no part of the ids nor static. Use 'store', 'brand'"
    ):
        cfbench.audit(cfbench.SeasonalNaive(), plain, rivals="shop")


def test_cutting_all_juice_prices_adds_what_the_data_shows(data_dir):
    cut = {"cut": cfbench.Change("scale", 0.9, "price")}
    juice, levers = data_dir / "retail/orange_juice.csv.gz", ["price", "deal", "feature"]
    audit = cfbench.audit(
        cfbench.Anchored(), juice, 8, known=levers, interventions=cut, metrics=["effect"], checks=False
    )
    assert rivals.rivalries(audit.dataset.panel) == [IN_STORE]
    # Own price −3.2 ± 0.3 and the rivals' +2.4 ± 0.5, measured apart from cfbench.
    assert -0.8 - np.hypot(0.3, 0.5) < audit.value("elasticity", "cut") < -0.8 + np.hypot(0.3, 0.5)
