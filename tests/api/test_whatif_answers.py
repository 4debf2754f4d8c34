"""What-if questions whose right answer is known, under default settings."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import cfbench
from benchmarks.effect_intervals import LAWS, coverage
from tests.support import noise, panel_of

FAULTS = Path(__file__).parents[1] / "inputs/faults"
CUT, CUT_ADDS = FAULTS / "cut.csv", 0.9**-2 - 1
LINEAR = pytest.mark.parametrize("model", ["VAR", "Anchored", "SSM"])


def fitted(data, model="VAR", horizon=7, known=("price",), **options):
    options = {"interventions": [], "metrics": [], **options}
    return cfbench.audit(getattr(cfbench, model)(), data, horizon, known=list(known), checks=False, **options)


def summary(answer):
    return answer.summary.set_index("metric")["value"]


@LINEAR
@pytest.mark.parametrize("name", ["control_clean", "near_constant_price"])
def test_a_cut_has_its_effect_also_where_a_price_varies_by_rounding_alone(name, model):
    answer = cfbench.whatif(fitted(FAULTS / f"{name}.csv", model), CUT)
    np.testing.assert_allclose(answer.totals["relative"], CUT_ADDS, atol=0.03)


def test_a_discontinued_product_is_left_out_and_named():
    answer = cfbench.whatif(fitted(FAULTS / "discontinued.csv"), CUT)
    assert summary(answer)["effect_total"] == pytest.approx(500, rel=0.05)
    assert "c" not in set(answer.table["unique_id"]) and "'c'" in answer.warnings[0]


@LINEAR
def test_a_blank_label_means_no_event_in_the_data_and_in_a_plan(model):
    run = fitted(FAULTS / "blank_event.csv", model, 14, ["event"])
    answer = cfbench.whatif(run, FAULTS / "set_fair.csv")
    assert summary(answer)["effect_relative"] == pytest.approx(1, abs=0.1)
    plan = pd.DataFrame({"ds": answer.table["ds"].unique(), "event": ["fair", *[None] * 13]})
    effects = cfbench.whatif(run, FAULTS / "set_fair.csv", plan).by_step["relative"]
    np.testing.assert_allclose(effects, [0, *[1] * 13], atol=0.15)


@LINEAR
def test_closed_days_get_no_sales_and_no_effect(model):
    data = pd.read_csv(FAULTS / "control_clean.csv", parse_dates=["ds"])
    data["y"] *= data["ds"].dt.dayofweek != 6
    table = cfbench.whatif(fitted(data, model), CUT).table
    sunday = table["ds"].dt.dayofweek == 6
    assert sunday.any() and not table.loc[sunday, "plain":].any(axis=None)
    np.testing.assert_allclose(table["effect"][~sunday] / table["plain"][~sunday], CUT_ADDS, atol=0.03)


def test_a_change_of_a_known_covariate_acts_over_the_horizon_by_default():
    cut = {"cut": cfbench.Change("scale", 0.9, "price")}
    audit = fitted(FAULTS / "control_clean.csv", interventions=cut, metrics=["effect"])
    assert audit.value("effect_relative", "cut") == pytest.approx(CUT_ADDS, abs=0.02)


def test_the_audit_and_whatif_define_effects_alike_where_values_are_negative():
    data = pd.read_csv(FAULTS / "control_clean.csv")
    data["y"] -= data["y"].mean()
    cut = {"cut": cfbench.Change("scale", 0.9, "price")}
    audit = fitted(data, replicas=1, interventions=cut, metrics=["effect"])
    means = audit.forecasts.pivot(index=["unique_id", "ds"], columns="condition", values="mean")
    answer = cfbench.whatif(audit, CUT)
    in_the_audit = {name: audit.value(name, "cut") for name in ("effect_total", "effect_relative")}
    for told, plain, intervened in (
        (in_the_audit, means["observational"], means["cut"]),
        (summary(answer), answer.table["plain"], answer.table["intervened"]),
    ):
        effect = (intervened - plain).sum()
        assert plain.min() < 0 < plain.max() and told["effect_total"] == pytest.approx(effect, rel=1e-4)
        assert told["effect_relative"] == pytest.approx(effect / plain.abs().sum(), rel=1e-4)


def test_an_edit_of_the_past_is_not_told_as_no_effect():
    data = cfbench.LinearVAR(series=21).load(0).panel.to_frame()
    data["y"] += 1e4
    last = data["ds"].max()
    run = cfbench.audit(cfbench.VAR(), data, 30, interventions=[], metrics=[])
    answer = cfbench.whatif(run, [{"start": last, "end": last, "op": "add", "value": 1}])
    assert 0 < abs(summary(answer)["effect_relative"]) < 1e-4
    shares = re.findall(r"[+-][\d.]+(?=%)", str(answer))
    assert len(shares) == 8 and all(map(float, shares)) and "moves the forecasts of 21" in str(answer)


@LINEAR
def test_the_confidence_interval_does_not_depend_on_the_number_of_replicas(model):
    one, five = (cfbench.whatif(fitted(FAULTS / "control_clean.csv", model, replicas=n), CUT) for n in (1, 5))
    widths = [(answer.summary["high"] - answer.summary["low"])[1] for answer in (one, five)]
    assert widths[0] == pytest.approx(widths[1], rel=0.1)
    assert one.totals["replica_low"].isna().all() and five.totals["replica_low"].notna().all()


@LINEAR
def test_the_confidence_interval_covers_under_common_shocks(model):
    found = coverage(model, LAWS["common_shocks"], panels=8)
    assert found["series_covers"] >= 0.85 and found["total_covers"] >= 0.75
    assert 0.8 < found["series_width"] < 2


@LINEAR
def test_the_confidence_interval_covers_a_memory_too_weak_to_be_sure_of(model):
    values = lfilter([1], [1, -0.1], noise(60, 250))
    run = fitted(panel_of(values).to_frame(), model, horizon=1, known=())
    totals = cfbench.whatif(run, [{"start": 249, "end": 249, "op": "add", "value": 1}]).totals
    assert ((totals["low"] < 0.1) & (totals["high"] > 0.1)).mean() >= 0.88
    assert (totals["high"] - totals["low"]).mean() < 1.5 * 3.92 / 250**0.5
