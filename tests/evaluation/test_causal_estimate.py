"""`causal_rmse_estimate` against the simulators' truth."""

from dataclasses import replace

import numpy as np
import pytest

import cfbench
from cfbench.evaluation.references import MOST_SERIES


def last_value(history, horizon):
    return history[:, -1, None, None] * np.ones(horizon)


def audited(model, data, **settings):
    return cfbench.audit(
        model, data, interventions=["within_ts"], metrics=["causal"], checks=False, **settings
    )


@pytest.mark.parametrize(
    "simulator",
    [
        cfbench.NonlinearAR("threshold", series=30, length=300, horizon=2, windows=4),
        cfbench.LinearAR(series=3 * MOST_SERIES, length=150, horizon=2, spread=1.0),
    ],
    ids=["nonlinear", "a sample of unequal series"],
)
def test_it_is_near_the_true_excess_and_reads_no_truth(simulator):
    dataset = simulator.load(0)
    known, blind = audited(last_value, dataset), audited(last_value, replace(dataset, oracle=None))
    estimate = blind.value("causal_rmse_estimate", "within_ts")
    assert estimate == pytest.approx(known.value("causal_rmse_excess", "within_ts"), rel=0.25)


def test_a_link_between_series_that_move_together_shows():
    audit = audited(
        cfbench.VAR(cross=False), cfbench.LinearVAR(series=48, horizon=1, windows=40, correlation=0.6)
    )
    estimate, truth = (audit.value(f"causal_rmse_{name}", "within_ts") for name in ("estimate", "excess"))
    assert 1 / 1.5 < estimate / truth < 1.5


def test_it_is_unknown_for_a_model_that_beats_its_references():
    dataset = cfbench.LinearAR(series=20, length=100, horizon=1).load(0)
    audit = audited(lambda history, horizon: dataset.panel.values[:, None, -1:].numpy(), dataset)
    assert "causal_rmse_estimate" not in set(audit.table["metric"])
    assert any("is unknown: this model forecasts better" in note for note in audit.notes)
