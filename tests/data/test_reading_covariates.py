from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cfbench.data.readers import Layout, read_panel, read_planned
from cfbench.errors import InputError

DAYS = pd.date_range("2024-05-29", periods=6)
ALL = pd.MultiIndex.from_product([[2, 5, 10], [1, 2], DAYS], names=["store", "brand", "date"]).to_frame(
    index=False
)
ALL = ALL.assign(
    units=np.arange(36), price=np.arange(36) / 8, deal=["none", "coupon", "ad"] * 12, area=ALL.store * 1.5
)
DATA, PLAN = ALL[ALL.date < DAYS[3]], ALL[ALL.date >= DAYS[3]].drop(columns="units")
LAYOUT = Layout(known=["price", "deal"], static=["store", "area"])
IDS = ("10/1", "10/2", "2/1", "2/2", "5/1", "5/2")
PRICES = np.arange(36).reshape(6, 6)[[4, 5, 0, 1, 2, 3]] / 8


@pytest.fixture(scope="module")
def panel():
    return read_panel(DATA, LAYOUT)[0]


@pytest.mark.parametrize(
    "data", [DATA, DATA.iloc[::-1, ::-1], DATA.astype({"store": float}), DATA.astype(str)]
)
def test_covariates_sit_beside_their_values(data):
    panel, notes = read_panel(data, LAYOUT)
    price, deal, store, area = panel.covariates.values()
    assert (panel.ids, panel.target) == (IDS, "units")
    assert price.role == "known" and np.array_equal(price.values, PRICES[:, :3])
    assert deal.categories == ("ad", "coupon", "none") and deal.values.tolist() == [[2, 1, 0]] * 6
    assert store.categories == ("2", "5", "10") and store.values[:, 0].tolist() == [2, 2, 0, 0, 1, 1]
    assert area.categories is None and area.values[:, 0].tolist() == [15, 15, 3, 3, 7.5, 7.5]
    assert "id 'store' + 'brand', value 'units'" in notes[0]


def test_numbers_can_be_labels_and_series_can_be_chosen():
    layout = Layout(id=["brand", "store"], past="Area", categorical="area", columns=["1/5", "1/10"])
    panel, _ = read_panel(DATA, layout)
    assert panel.ids == ("1/10", "1/5") and panel.covariates["area"].role == "past"
    assert panel.to_frame()["area"].tolist() == ["15"] * 3 + ["7.5"] * 3


def test_a_wide_table_shares_its_covariates():
    wide = pd.DataFrame({"a": [1.0, 2, 3], "b": [4, 5, np.nan], "heat": [7, 8, 9]}, DAYS[:3])
    panel, _ = read_panel(wide, Layout(known="heat"))
    np.testing.assert_array_equal(panel.covariates["heat"].values, [[7, 8, 9], [np.nan, 7, 8]])
    planned, _ = read_planned(pd.DataFrame({"heat": [9, 10, 11]}, DAYS[2:5]), panel, 2)
    assert planned["heat"].tolist() == [[10, 11], [9, 10]]


def test_gluonts_fields_keep_their_meaning():
    entry = {"start": pd.Period("2024-01-01"), "target": [1, 2], "feat_static_cat": [3]}
    entry |= {"feat_dynamic_real": [[5, 6, 7]], "past_feat_dynamic_real": [[8, 9]]}
    panel, _ = read_panel([entry])
    assert {name: (c.role, c.values.tolist()) for name, c in panel.covariates.items()} == {
        "feat_dynamic_real_0": ("known", [[5, 6]]),
        "past_feat_dynamic_real_0": ("past", [[8, 9]]),
        "feat_static_cat_0": ("static", [[3]]),
    }
    assert read_planned([entry], panel, 1)[0]["feat_dynamic_real_0"].tolist() == [[7]]


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"known": "prize"}, r"no column 'prize' \(dataset.known\). It has .*'price'"),
        (
            {"static": "price"},
            "row 1, series '2/1': the static column 'price' is '0.125' here and '0' in row 0",
        ),
        ({"known": "price", "past": "price"}, "both known and past"),
        ({"known": "units", "value": "units"}, "cannot be a covariate"),
        ({"categorical": "deal"}, "known, past or static"),
        ({"columns": "3/1"}, "no series '3/1'"),
        ({"id": "store"}, "also in row"),
        ({"missing": "drop"}, "mask, zero"),
        ({"timezone": "Mars"}, "not a time zone"),
    ],
)
def test_wrong_options_are_named(layout, message):
    with pytest.raises(InputError, match=message):
        read_panel(DATA, Layout(**layout))


@pytest.mark.parametrize("plan", [PLAN, PLAN.iloc[::-1, ::-1], ALL])
def test_plans_land_on_the_next_steps(tmp_path, panel, plan):
    # 01/06/2024 reads two ways, but only one is the horizon.
    plan.to_csv(tmp_path / "plan.csv", index=False, sep=";", decimal=",", date_format="%d/%m/%Y")
    planned, _ = read_planned(tmp_path / "plan.csv", panel, 3)
    assert np.array_equal(planned["price"], PRICES[:, 3:])
    assert planned["deal"].tolist() == [[2, 1, 0]] * 6


def test_one_file_can_hold_the_data_and_the_plans(panel):
    both = ALL.assign(units=ALL.units.where(ALL.date < DAYS[3]))
    read, _ = read_panel(both, LAYOUT)
    assert read.to_frame().equals(panel.to_frame())
    assert np.array_equal(read_planned(both, read, 3, LAYOUT)[0]["price"], PRICES[:, 3:])


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (PLAN[:-1], "'10/2' has no planned 'price' for 2024-06-03.*from 2024-06-01 to 2024-06-03"),
        (PLAN[PLAN.store == 2], "'10/1' has no planned"),
        (PLAN[:3].assign(store=7, brand=9), "name none of the data's series"),
        (PLAN.drop(columns="deal"), "no column 'deal'"),
        (PLAN.replace("ad", "raffle"), "row 2, series '2/1': 'raffle' is not a category of 'deal'"),
        (pd.concat([PLAN, PLAN[:1].assign(price=9)]), "also in row 0"),
    ],
)
def test_plans_that_do_not_fit_are_refused(panel, plan, message):
    with pytest.raises(InputError, match=message):
        read_planned(plan, panel, 3)


def test_plans_need_a_known_covariate(panel):
    with pytest.raises(InputError, match="no known covariates"):
        read_planned(PLAN, replace(panel, covariates={}), 3)


def test_the_example_file():
    panel, _ = read_panel(
        Path(__file__).parents[2] / "datasets/example_sales.csv", Layout(known=["price", "promo"])
    )
    assert (panel.ids[0], panel.target, panel.values.shape) == ("Harbour/coffee", "units", (6, 182))


def test_orange_juice_keeps_every_row(data_dir):
    path = data_dir / "retail/orange_juice.csv.gz"
    rows = pd.read_csv(path, float_precision="round_trip")
    rows.index = pd.MultiIndex.from_arrays([rows.store.astype(str) + "/" + rows.brand.astype(str), rows.week])
    found = (
        read_panel(path, Layout(known=["price", "deal"]))[0]
        .to_frame()
        .dropna()
        .set_index(["unique_id", "ds"])
    )
    assert np.array_equal(found, rows.sort_index()[["units", "price", "deal"]])
