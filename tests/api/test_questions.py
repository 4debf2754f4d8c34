"""Groups, revenue, averages, the best dose and comparisons, against sums by hand and closed forms."""

import numpy as np
import pandas as pd
import pytest

import cfbench
from cfbench.cli.main import main
from cfbench.errors import InputError
from tests.api.shops import COSTS, CUT, HORIZON, fitted, plan, sales


@pytest.fixture(scope="module")
def run():
    return fitted(cfbench.VAR(), sales(), checks=True)


def summary(answer):
    return answer.summary.set_index("metric")["value"]


@pytest.mark.parametrize("average", [False, True])
def test_groups_hold_the_sums_or_means_of_their_series(run, average):
    answer = cfbench.whatif(run, CUT, by="brand", average=average)
    rows = answer.table.assign(brand=answer.table["unique_id"].str.split("/").str[1])
    columns, how = ["plain", "intervened", "effect"], "mean" if average else "sum"
    pd.testing.assert_frame_equal(
        answer.by_group.set_index("brand")[columns], rows.groupby("brand")[columns].agg(how)
    )
    pd.testing.assert_frame_equal(
        answer.totals.set_index("unique_id")[columns].sort_index(),
        rows.groupby("unique_id")[columns].agg(how),
    )
    assert summary(answer)["effect_mean"] == pytest.approx(rows["effect"].mean())
    assert ("on average" in repr(answer)) == average


@pytest.mark.parametrize(
    "group", [{"brand": "zest"}, {"unique_id": "brand=zest"}, {"unique_id": "zest"}, {"Cost": 1.5}]
)
def test_a_group_stands_for_its_series(run, group):
    listed = [CUT[0] | {"unique_id": f"{store}/zest"} for store in ("north", "south", "west")]
    pd.testing.assert_frame_equal(
        cfbench.whatif(run, [CUT[0] | group]).table, cfbench.whatif(run, listed).table
    )


def test_revenue_and_margin_use_each_sides_own_price(run):
    units = cfbench.whatif(run, CUT, plan(3.0)).table
    cost = units["unique_id"].str.split("/").str[1].map(COSTS)
    for times, less in (("price", 0), ("price - cost", cost), ("price-0.5", 0.5)):
        table = cfbench.whatif(run, CUT, plan(3.0), times=times).table
        np.testing.assert_allclose(
            table["effect"], (2.7 - less) * units["intervened"] - (3 - less) * units["plain"]
        )
        assert table["effect"].between(table["low"], table["high"]).all()


def test_the_best_price_for_a_margin_is_twice_the_cost_at_an_elasticity_of_two(run):
    answer = cfbench.whatif(run, CUT, plan(3.0), times="price-1.1", best="max")
    assert 3 * (1 - 0.1 * summary(answer)["best_dose"]) == pytest.approx(2.2, rel=0.02)
    assert answer.best_change.startswith("price × 0.7") and "edge" not in repr(answer)


def test_a_best_dose_stops_where_the_training_data_does(run):
    answer = cfbench.whatif(run, CUT, plan(3.0), best="max")
    lowest_prices = (
        sales().groupby(["store", "brand"]).head(-HORIZON).groupby(["store", "brand"])["price"].min()
    )
    assert 3 * (1 - 0.1 * summary(answer)["best_dose"]) == pytest.approx(lowest_prices.max())
    assert "edge of the range" in repr(answer).replace("\n", " ")


@pytest.mark.parametrize(
    ("scenario", "options", "message"),
    [
        (
            CUT,
            {"by": "region"},
            "by: 'region' is no part of the ids nor static. Use 'store', 'brand', 'cost'",
        ),
        (CUT, {"times": "price*2"}, "times=price.2 must be a numeric known or static column"),
        (CUT, {"best": "most"}, "best must be one of"),
        ([{"op": "add", "value": 1}], {"best": "max"}, "only covariates with amounts"),
        (
            [CUT[0] | {"brand": "zset"}],
            {},
            "no current series has brand 'zset'. Its brand can be 'acme', 'zest'",
        ),
        (
            [CUT[0] | {"unique_id": "north/acme", "brand": "zest"}],
            {},
            "'north/acme' does not have brand 'zest'",
        ),
    ],
)
def test_a_question_that_does_not_fit_is_refused(run, scenario, options, message):
    with pytest.raises(InputError, match=message):
        cfbench.whatif(run, scenario, **options)


def test_models_and_scenarios_stand_side_by_side_and_a_contradicted_model_does_not_count(run):
    deaf, rise = fitted(cfbench.SeasonalNaive(), sales(), checks=True), [CUT[0] | {"value": 1.1}]
    several = cfbench.whatif([run, deaf], {"cut": CUT, "rise": rise})
    table = several.table.set_index(["model", "scenario"])
    assert table.loc[("VAR", "rise"), "effect"] == summary(cfbench.whatif(run, rise))["effect_total"]
    assert table["verdict"].tolist() == ["agrees"] * 2 + ["understates"] * 2
    assert "contradicts the response of SeasonalNaive to cut and rise, so it is not" in repr(several).replace(
        "\n", " "
    )


def test_the_command_line_writes_groups_and_comparisons_that_load(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in (("cut", 0.9), ("deep cut", 0.8)):
        pd.DataFrame([CUT[0] | {"value": value}]).to_csv(f"{name}.csv", index=False)
    asked = [f"run={run.save('run')}", "scenario=[cut.csv,deep cut.csv]", "by=[store]", "times=price-cost"]
    assert main(["whatif", *asked, "report=false", "out=both"]) == 0
    assert cfbench.load("both").table["scenario"].tolist() == ["cut", "deep cut"]
    loaded, expected = (
        cfbench.load("both/1-VAR-cut"),
        cfbench.whatif(run, CUT, by="store", times="price-cost"),
    )
    pd.testing.assert_frame_equal(loaded.by_group, expected.by_group)
    assert repr(loaded) == repr(expected)
