import math

import numpy as np
import pandas as pd
import pytest

import cfbench
from cfbench.report.comparison import Comparison, Scores
from cfbench.report.effect_figures import effects_section
from cfbench.report.effect_findings import effect_findings

SLOPES = {"a": -2.0, "b": -2.0, "c": 0.0, "d": 3.0}
HORIZON = 4


def data():
    generator, steps = np.random.default_rng(0), np.arange(60)
    frames = [
        pd.DataFrame(
            {"unique_id": name, "ds": steps, "y": generator.normal(100, 5, 60), "price": 10 + steps % 3}
        )
        for name in SLOPES
    ]
    return pd.concat(frames)


def linear(factor):
    def forecast(history_df, future_df):
        return future_df.assign(
            y=100 + factor * future_df["unique_id"].map(SLOPES).astype(float) * (future_df["price"] - 11)
        )[["unique_id", "ds", "y"]]

    return forecast


def audited(**changes):
    return cfbench.audit([linear(1), linear(2)], data(), HORIZON, known=["price"], interventions=changes)


@pytest.mark.parametrize("shift", [-1, 4])
def test_effects_of_known_slopes(shift):
    audit = audited(it=cfbench.Change("shift", shift, "price", ahead="all", expected_sign=-1))
    plain = audit.forecasts.query("condition == 'observational'").groupby("replica")["mean"].sum()
    by_replica = np.array([1, 2]) * shift * sum(SLOPES.values()) * HORIZON
    expected = {
        "effect": by_replica.mean() / 4 / HORIZON,
        "effect_total": by_replica.mean(),
        "effect_relative": by_replica.mean() / plain.mean(),
        "effect_spread": by_replica.std(ddof=1) / plain.mean(),
        "unresponsive": 0.25,
        "wrong_sign": 0.25,
        "out_of_range": 1.0,
        "entangled": 0.0,
    }
    assert {name: audit.value(name, "it") for name in expected} == pytest.approx(expected)
    assert any("nothing unrecorded drives both price and y" in note for note in audit.notes)
    assert "25.0% do not respond, and 25.0% go against" in effect_findings(audit.table, audit.by_step)[0]


def test_the_effect_is_kept_step_by_step_and_a_null_change_has_no_shares():
    audit = audited(
        second=cfbench.Change("shift", 1, "price", ahead=2), null=cfbench.Change("scale", 1, "price")
    )
    steps = audit.by_step.query("metric == 'effect' and condition == 'second'")["value"]
    assert steps.tolist() == pytest.approx([0, -0.375, 0, 0])
    assert audit.value("effect", "null") == 0
    assert audit.table.query(
        "metric == 'wrong_sign' or (metric == 'unresponsive' and condition == 'null')"
    ).empty


def test_sampling_noise_is_no_response():
    def deaf(history_df, future_df):
        return np.random.normal(100, 5, (len(SLOPES), 100, 12))

    change = {"it": cfbench.Change("scale", 0.9, "price", ahead="all", expected_sign=-1)}
    audit = cfbench.audit(deaf, data(), 12, known=["price"], interventions=change)
    assert audit.value("unresponsive", "it") == 1 and audit.value("wrong_sign", "it") == 0


def test_hidden_promotions_bias_the_effect_and_the_causal_error_shows_it():
    cuts = {"cut": cfbench.Change("scale", [0.9, 1.1], "price", ahead="all")}
    shown, hidden = (
        cfbench.audit(cfbench.VAR(), cfbench.Demand(series=30, length=200, known=known), interventions=cuts)
        for known in (["price", "promo"], ["price"])
    )
    assert shown.value("effect_true", "cut=0.9") == pytest.approx(0.9**-2 - 1)
    assert shown.value("elasticity", "cut=0.9") == pytest.approx(-2, abs=0.1)
    assert hidden.value("elasticity", "cut=0.9") < -2.5
    assert hidden.value("causal_rmse", "cut=0.9") > 1.3 * shown.value("causal_rmse", "cut=0.9")
    assert shown.value("elasticity", "cut=1.1") == pytest.approx(
        math.log1p(shown.value("effect_relative", "cut=1.1")) / math.log(1.1)
    )

    both = [
        Scores("demand", n, "", a.table, a.changes, a.by_step, a.checks)
        for n, a in (("shown", shown), ("hidden", hidden))
    ]
    picture, table = effects_section({"": Comparison.of(both)}).blocks
    assert table.cells["true effect"].tolist() == ["+23.5%", "-17.4%"] * 2
    truth = next(line for line in picture.draw().axes[0].lines if line.get_label() == "truth")
    np.testing.assert_allclose(truth.get_xydata(), [[0.9, 0.9**-2 - 1], [1.1, 1.1**-2 - 1]])
