"""set, shift and scale."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cfbench
from cfbench import Change
from cfbench.data.panel import Covariate
from cfbench.data.windows import hold_out
from cfbench.errors import InputError
from cfbench.evaluation.audit import AuditSettings
from cfbench.evaluation.doses import curves
from tests.support import built, noise, panel_of

NAN = float("nan")
COVARIATES = {
    "price": Covariate("known", noise(2, 8).exp()),
    "visits": Covariate("past", noise(2, 8, seed=1)),
    "size": Covariate("static", noise(2, 1)),
    "promo": Covariate("known", torch.zeros(2, 8, dtype=torch.float64), ("none", "flyer")),
}
VALUES = [[1, 2, 3, NAN, 5, 7, 8, 9], [NAN, NAN, 2, 4, 4, 2, 1, 1]]
DATASET = hold_out("data", panel_of(VALUES, covariates=COVARIATES, target="sales"), 2)


def line_after(change, column=None):
    query = DATASET.query(0)
    (single,) = AuditSettings({"change": change}).conditions(DATASET).values()
    return query.edited(single.edits(query, 0, 0)).timeline(column)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (Change("shift", 10), [[1, 2, 3, NAN, 5, 17, NAN, NAN], [NAN, NAN, 2, 4, 4, 12, NAN, NAN]]),
        (
            Change("scale", 2, lags=[2, 4]),
            [[1, 2, 6, NAN, 10, 7, NAN, NAN], [NAN, NAN, 4, 8, 8, 2, NAN, NAN]],
        ),
        (Change("set", 0, lags="all"), [[0, 0, 0, 0, 0, 0, NAN, NAN], [NAN, NAN, 0, 0, 0, 0, NAN, NAN]]),
        (Change("set", 6, "sales", ahead=2), [[1, 2, 3, NAN, 5, 7, NAN, 6], [NAN, NAN, 2, 4, 4, 2, NAN, 6]]),
    ],
)
def test_the_target_changes_where_asked(change, expected):
    torch.testing.assert_close(line_after(change), torch.tensor(expected).double(), equal_nan=True)


def test_deviations_are_each_series_own():
    assert line_after(Change("shift", 2, deviations=True))[1, 5] == 2 + 2 * 1
    assert line_after(Change("set", -2, deviations=True))[1, 5] == 3 - 2 * 1


@given(st.lists(st.integers(1, 6), min_size=2, max_size=2).map(sorted), st.sampled_from([None, 1, 2, "all"]))
def test_a_covariate_changes_on_exactly_its_span(lags, ahead):
    ratio = line_after(Change("scale", 0.5, "price", lags, ahead), "price") / COVARIATES["price"].values
    inside = [lags[0] <= lag <= lags[1] for lag in range(6, 0, -1)] + [ahead in (k, "all") for k in (1, 2)]
    expected = [0.5 if changed else 1 for changed in inside]
    assert ratio.tolist() == [expected, [1, 1, *expected[2:]]]  # the second series starts late


def test_a_category_is_set_by_name():
    assert line_after(Change("set", "flyer", "promo", ahead="all"), "promo")[0].tolist() == [0] * 6 + [1] * 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"op": "add"}, "op must be one of"),
        ({"size": NAN}, "finite number"),
        ({"size": []}, "number of sizes"),
        ({"lags": 0}, "counted from 1"),
        ({"lags": [1, 2, 3]}, r"span \[first, last\]"),
        ({"lags": [3, 1]}, r"span \[first, last\]"),
        ({"lags": 7}, "only 6"),
        ({"ahead": 1}, "no value ahead to shift"),
        ({"column": "price", "ahead": 3}, "only 2"),
        ({"column": "cost"}, "no covariate 'cost'.*'price'"),
        ({"column": "size"}, "static"),
        ({"column": "visits", "ahead": 1}, "not known in advance"),
        ({"column": "promo"}, "categorical.*'flyer'"),
        ({"column": "price", "op": "set", "size": "low"}, "finite number"),
        ({"op": "scale", "deviations": True}, "deviations"),
        ({"expected_sign": 0}, "expected_sign"),
    ],
)
def test_what_cannot_work_is_refused_before_training(settings, message):
    with pytest.raises(InputError, match=message):
        AuditSettings({"change": Change(**{"op": "shift", "size": 1, **settings})}).check(DATASET, 2)


def test_a_linear_models_dose_response_is_a_line():
    simulator = cfbench.LinearAR(series=4, length=60, horizon=2)
    audit = cfbench.audit(cfbench.VAR(order=2), simulator, interventions=built("intervention", "dose"))
    curve = curves(audit.table).pivot(index="size", columns="metric", values="value")
    assert curve.index.tolist() == [-4, -2, -1, -0.5, 0.5, 1, 2, 4]
    assert curve["dose"].tolist() == pytest.approx(abs(curve.index))
    assert (curve["response"] / curve["dose"]).tolist() == pytest.approx([curve["response"][1]] * 8)


def test_forcing_the_target_is_left_out_for_a_model_that_cannot_take_it():
    simulator, forced = cfbench.LinearAR(series=4, length=60), {"forced": Change("set", 9, ahead=1)}
    naive, var = (
        cfbench.audit(m, simulator, interventions=forced) for m in (cfbench.SeasonalNaive(), cfbench.VAR())
    )
    assert set(naive.table["condition"]) == {"observational"}
    assert any(note.startswith("forced is left out") for note in naive.notes)
    assert var.forecasts.query("condition == 'forced' and ds == cutoff + 1")[
        "mean"
    ].tolist() == pytest.approx([9] * 8)
