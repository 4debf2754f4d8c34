"""The finding says what the tables say, and no more."""

import math
from types import SimpleNamespace

import pandas as pd
import pytest

from cfbench.report.effect_findings import describe_peak
from cfbench.report.findings import findings

NAN = math.nan


def finding(changes, rows=(), plain=0.1):
    """`changes` holds each condition's ratio, its interval and the interval for the kind of model."""
    headline = [("observational", "disagreement_scaled", plain, plain / 2)] if plain is not None else []
    headline += [(name, "disagreement_scaled", plain * c[0], plain / 2) for name, c in changes.items()]
    results = SimpleNamespace(
        table=pd.DataFrame([*headline, *rows], columns=["condition", "metric", "value", "low"]),
        by_step=pd.DataFrame(columns=["condition", "metric", "step", "value"]),
        changes=pd.DataFrame(
            [(name, "disagreement_scaled", *c) for name, c in changes.items()],
            columns=["condition", "metric", "ratio", "low", "high", "kind_low", "kind_high"],
        ),
    )
    text = " ".join(findings(results))
    assert not any(word in text.lower() for word in ("safe", "trust", "reliable", "nan"))
    return text


def test_the_largest_clear_rise_leads_and_every_condition_is_placed():
    text = finding(
        {
            "unsure": (9, 0.9, 20, NAN, NAN),
            "clear": (3, 2, 4, NAN, NAN),
            "smaller": (2, 1.5, 3, NAN, NAN),
            "down": (0.5, 0.3, 0.8, NAN, NAN),
        }
    )
    assert text.startswith("Intervening clearly raises disagreement. Under clear, ")
    assert "3 times as far apart as without it (95% interval 2 to 4): 30% of a typical series' size" in text
    assert "rises clearly under smaller; it falls clearly under down; it changes within its" in text
    assert "changes within its interval under unsure" in text
    assert "takes three or more" in text and "wrong together" in text


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ((3, 2, 4, 1.2, 8), "should hold for other replicas"),
        ((3, 2, 4, 0.8, 8), "may not hold for other replicas"),
        ((3, 0.9, 4, NAN, NAN), "No intervention raises disagreement clear of its interval"),
        ((3, NAN, NAN, NAN, NAN), "no change in disagreement can be told from chance"),
    ],
)
def test_the_claim_is_as_strong_as_its_interval(change, said):
    text = finding({"edit": change})
    assert said in text and "wrong together" in text and ("clearly raises" in text) == (change[1] > 1)


def test_a_model_that_ignores_the_edit_is_called_out():
    text = finding({"edit": (1, 1, 1, NAN, NAN)}, [("edit", "response", 0, 0)])
    assert "does not measurably move under edit" in text


def test_the_floor_is_stated_as_a_lower_bound_and_the_truth_where_known():
    change = {"edit": (3, 2, 4, NAN, NAN)}
    floor = [("observational", "causal_rmse_floor", 1, NAN), ("edit", "causal_rmse_floor", 2, NAN)]
    truth = [("observational", "causal_rmse", 5, NAN), ("edit", "causal_rmse", 7, NAN)]
    assert "RMSE there is at least 2, and it may be many times that" in finding(change, floor)
    assert "RMSE under edit at 7, against 5 without an intervention" in finding(change, floor + truth)


def test_cases_without_a_ratio():
    assert finding({}, [("observational", "rmse", 1, NAN)], plain=None).startswith(
        "Disagreement was not measured"
    )
    assert finding({}).startswith("No intervention was made")
    assert "no disagreement clear of 0" in finding({}, [("edit", "disagreement_scaled", 0.01, 0)], plain=0)
    assert "Under edit their forecasts lie 20%" in finding(
        {}, [("edit", "disagreement_scaled", 0.2, 0.1)], plain=0
    )


def test_the_step_that_moves_most_is_named_where_the_total_would_hide_it():
    assert describe_peak(pd.Series([0.2, 0.0], [1, 2]), overall=0.05) == "; step 1 moves most, by +20.0%"
    assert describe_peak(pd.Series([0.2, 0.1], [1, 2]), overall=0.15) == ""
