import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cfbench import pool, theory
from cfbench.errors import InputError
from cfbench.studies import bounds, bounds_tables
from cfbench.studies.bounds_design import Design, Theorem

SMALL = Design(processes=60, orders=[2, 3])


@pytest.mark.parametrize(
    "design",
    [
        Design(30, 3, n=41, omega=[1, 4], intervene=[[0], "all"]),
        Design(30, 4, fitted_order=2, intervene=[1, 3], estimators="ridge"),
        Design(30, 1, fitted_order=3, dimension=2, omega=2, estimators="lasso"),
        Design(30, 1, fitted_order=3, hidden=1, intervene=[[0], [0, 1, 2]], estimators="ols"),
    ],
)
def test_every_row_is_the_librarys_answer_for_that_process(design):
    rows = bounds.run(design)
    true = bounds.true_coefficients(design, design.orders)
    data = bounds.sample(design, true, design.n, slice(0, 30))
    assert data.training.shape == (30, design.n + data.fitted_order, design.dimension)
    for (estimator, omega, name), group in rows.groupby(["estimator", "omega", "intervene"], observed=True):
        fit = theory.fit_var(data.training, data.fitted_order, estimator)
        entries = [entry * (1 + design.hidden) for entry in design.interventions(design.orders)[name]]
        risk = theory.risks(true, fit.coefficients, omega, entries, observed=range(design.dimension))
        compared = ["statistical", "causal"] + ["kappa", "paper_bound", "sharp_bound"] * (not design.hidden)
        for column in compared:
            np.testing.assert_allclose(group[column], getattr(risk, column), rtol=1e-8)
        np.testing.assert_array_equal(group["alpha"], fit.alpha)


def test_the_seed_decides_the_rows_and_the_workers_do_not(monkeypatch):
    monkeypatch.setattr(bounds, "CHUNK_NUMBERS", 30_000)
    design = replace(SMALL, estimators=["ols", "lasso"])
    with pool.workers(1):
        alone = bounds.run(design)
    with pool.workers(3):
        pd.testing.assert_frame_equal(bounds.run(design), alone, check_exact=True)
    assert not np.isin(bounds.run(replace(design, seed=1))["causal"], alone["causal"]).any()


def test_the_papers_findings_appear():
    rows = bounds.run(Design(1000, 5, n=[10, 100, 1000], estimators="ols"))
    summary = bounds_tables.summary(rows)
    assert summary["gap_median"].is_monotonic_decreasing
    assert summary["statistical_median"].iloc[-1] == pytest.approx(1 + 4.35 / 1000, abs=5e-4)  # χ²₅ / n
    assert summary[["paper_violations", "sharp_violations"]].sum().sum() == 0
    assert summary["paper_over_sharp_median"].iloc[0] == pytest.approx(10.9, rel=0.1)
    buckets = bounds_tables.buckets(rows[rows["n"] == 100])
    assert buckets["processes"].tolist() == [50] * 20
    assert buckets["kappa_median"].is_monotonic_increasing
    assert buckets["gap_max"].max() == rows.loc[rows["n"] == 100, "gap"].abs().max()
    assert buckets["gap_median"].iloc[-1] > 20 * buckets["gap_median"].iloc[0]


def test_a_hidden_confounder_breaks_the_bounds():
    summary = bounds_tables.summary(bounds.run(Design(1000, 1, fitted_order=5, hidden=1, estimators="ols")))
    assert summary["sharp_violations"].item() > 100
    assert summary["paper_violations"].item() > 0


def test_theorem_1_uses_the_truncated_training_risk_at_the_horizon():
    design = Design(20, 2, omega=2, estimators="ols", theorem=Theorem(loss_cap=3, block_length=10))
    rows = bounds.run(design)
    assert (np.isfinite(rows["theorem_bound"]) == (8 * rows["radius"] ** 10 < 0.05)).all()
    row = rows.loc[rows["radius"].idxmin()]
    data = bounds.sample(design, bounds.true_coefficients(design, 2), 100, slice(0, 20))
    x = data.series[row["process"], :, 0].numpy()
    a, b = theory.fit_var(x[:102], 2).coefficients.flatten().numpy()
    losses = (x[3:] - (a * a + b) * x[1:-2] - a * b * x[:-3]) ** 2
    complexity = math.sqrt(8) * math.hypot(*x[0:100:20], *x[1:100:20]) / 5
    confidence = 3 * 3 * math.sqrt(math.log(4 / (0.05 - 8 * row["radius"] ** 10)) / 10)
    assert row["theorem_bound"] == pytest.approx(
        2 * row["kappa"] * (losses.clip(max=3).mean() + complexity + confidence)
    )


def test_theorem_1_promises_nothing_for_a_fit_outside_its_class():
    design = Design(50, 2, estimators="ols", theorem=Theorem(mixing_rate=0.1))
    assert np.isfinite(bounds.run(design)["theorem_bound"]).all()
    narrow = replace(design, theorem=Theorem(mixing_rate=0.1, norm_bound=0.8))
    assert 0 < np.isfinite(bounds.run(narrow)["theorem_bound"]).mean() < 1


def test_the_authors_constants_give_a_curve_for_every_process():
    rows = bounds.run(Design(50, 3, estimators="ols", theorem=Theorem("authors")))
    complexity = rows["theorem_bound"] / (1 + rows["kappa"]) - rows["statistical"]
    complexity -= 3 * rows["statistical"].max() * math.sqrt(math.log(8) / 20)
    data = bounds.sample(Design(50, 3), bounds.true_coefficients(Design(50, 3), 3), 100, slice(0, 50))
    squares = sum(data.series[:, lag : 100 + lag].square().sum((1, 2)) for lag in range(3))
    np.testing.assert_allclose(complexity, math.sqrt(12) * squares.sqrt() / 100, rtol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n": 7}, "Too few samples for the order: order 7"),
        ({"n": 20, "dimension": 3}, "Too few samples for the order"),
        ({"intervene": [3]}, "index 3 is out of range"),
        ({"orders": []}, "orders is empty"),
        ({"omega": [1, 0]}, "omega must be"),
        ({"estimators": ["ols", "svm"]}, "estimators must be one of"),
        ({"processes": 10**6}, "above the limit"),
        ({"dimension": 100}, "above the limit"),
        ({"omega": list(range(1, 20))}, "combinations"),
        ({"theorem": Theorem(block_length=7)}, "n = 2μm"),
    ],
)
def test_a_bad_design_is_refused_before_any_work(settings, message):
    with pytest.raises(InputError, match=message):
        Design(**settings)
