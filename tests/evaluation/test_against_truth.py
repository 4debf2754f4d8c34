"""The audit against closed forms and known truths."""

import numpy as np
import pytest
import torch

import cfbench
from benchmarks.interval_coverage import M4_SPREAD, coverage
from cfbench import theory
from cfbench.evaluation.interventions import AcrossSeries
from cfbench.theory.window_moments import intervened_moments

NOISY_METRICS = ["disagreement_scaled", "disagreement_mean", "disagreement", "causal_rmse_floor"]


def linear(coefficients):
    """The iterated forecast of a VAR [order, d, d] on consecutive series."""
    weights, d = coefficients.numpy(), coefficients.shape[-1]

    def forecast(history, horizon):
        path = list(history.reshape(-1, d, history.shape[1]).transpose(2, 0, 1))
        for _ in range(horizon):
            path.append(sum(path[-1 - lag] @ matrix.T for lag, matrix in enumerate(weights)))
        return np.stack(path[-horizon:], -1).reshape(-1, horizon)

    return forecast


@pytest.mark.parametrize("kind", ["ar", "var"])
def test_disagreement_and_causal_rmse_match_the_closed_forms(kind):
    sizes = {"series": 24_000, "length": 12, "horizon": 3}
    simulator = cfbench.LinearAR(**sizes, kappa=50) if kind == "ar" else cfbench.LinearVAR(**sizes, members=2)
    true, noise = simulator.coefficients(), 1.0 if kind == "ar" else simulator.noise()
    d, tilt = true.shape[-1], torch.zeros_like(true)
    tilt[0], tilt[1] = 0.3 * torch.eye(d), -0.3 * torch.eye(d)
    fits = torch.stack([true + tilt, true - tilt / 2])
    # With all series alike, another series' value is a draw from the marginal.
    interventions = {
        "redraw": AcrossSeries(),
        "shift": cfbench.Change("shift", 2.0),
        "set": cfbench.Change("set", 1.5, lags=2),
    }
    newest = list(range(d))
    forms = {
        "redraw": {"intervene": newest},
        "shift": {"intervene": newest, "shift": 2.0},
        "set": {"intervene": [d + entry for entry in newest], "value": 1.5},
    }
    audit = cfbench.audit(
        list(map(linear, fits)),
        simulator,
        interventions=interventions,
        metrics=["disagreement", "causal"],
        checks=False,
    )
    by_step = audit.by_step.set_index(["condition", "metric", "step"])["value"]
    process = theory.stationary(true, noise)
    for condition, form in forms.items():
        entries = form["intervene"]
        moments = intervened_moments(process, entries, form.get("shift"), form.get("value"), False)
        for step in (1, 2, 3):
            risk = theory.risks(true, fits, step, noise=noise, **form)
            rows = torch.linalg.matrix_power(theory.companion(fits), step)[:, :d]
            gap = rows[0] - rows[1]
            expected = {
                (condition, "causal_rmse"): risk.causal.mean(),
                (condition, "causal_rmse_excess"): (risk.causal - risk.unavoidable).mean(),
                (condition, "disagreement"): (gap @ moments * gap).sum(),
                ("observational", "causal_rmse"): risk.statistical.mean(),
                ("observational", "disagreement"): (gap @ process.covariance * gap).sum(),
            }
            for row, square in expected.items():
                assert by_step[*row, step] == pytest.approx(float(square / d) ** 0.5, rel=0.02), row


def sampler(generator, offset=0.0):
    """`generator()` gives the source of each call's random numbers."""

    def forecast(history, horizon):
        paths = 2 * generator().standard_normal((len(history), 20, horizon)).cumsum(-1)
        return history[:, -1, None, None] + offset + paths

    return forecast


def own(seed):
    generator = np.random.default_rng(seed)
    return lambda: generator


SOURCES = {
    "the global generator": lambda: (lambda: np.random, lambda: np.random),
    "one generator for both": lambda: [own(0)] * 2,
    "two generators in step": lambda: (own(0), own(0)),
    "one seed at every call": lambda: [lambda: np.random.default_rng(0)] * 2,
    "a seed each at every call": lambda: (lambda: np.random.default_rng(0), lambda: np.random.default_rng(1)),
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_noisy_forecaster_shows_no_disagreement_with_itself(source):
    simulator = cfbench.LinearAR(series=300, length=20, horizon=4)
    table = cfbench.audit(
        [sampler(g) for g in SOURCES[source]()], simulator, interventions=["within_ts"], checks=False
    ).table
    rows = table[table["metric"].isin(NOISY_METRICS)]
    assert len(rows) == 8 and (rows["low"].fillna(rows["value"]) == 0).all()


@pytest.mark.parametrize("source", SOURCES)
def test_real_disagreement_and_response_survive_however_the_noise_is_shared(source):
    """The noise adds 1 to the mean square where it is independent, and nothing where it is shared."""
    first, second = SOURCES[source]()
    simulator = cfbench.LinearAR(series=3000, length=20, horizon=4)
    shifts = {"shift": cfbench.Change("shift", 10.0), "ignored": cfbench.Change("shift", 10.0, lags=2)}
    audit = cfbench.audit(
        [sampler(first), sampler(second, 1.0)], simulator, interventions=shifts, checks=False
    )
    sizes = audit.dataset.train.values.abs().mean(1)
    assert audit.value("disagreement") == pytest.approx(1, abs=0.06)
    assert audit.value("causal_rmse_floor") == pytest.approx(0.5, abs=0.03)
    assert audit.value("response", "shift") == pytest.approx(10 / float(sizes.median()), rel=0.02)
    assert audit.value("response", "ignored") == 0


def test_a_null_edit_leaves_a_noisy_forecast_exactly_as_it_was():
    null = {"null": cfbench.Change("shift", 0.0, lags="all")}
    audit = cfbench.audit(
        sampler(lambda: np.random), cfbench.LinearAR(series=5, length=20), interventions=null, checks=False
    )
    means = audit.forecasts.groupby("condition", observed=True)["mean"].agg(list)
    assert means["null"] == means["observational"] and audit.value("response", "null") == 0


@pytest.mark.parametrize(
    "simulator",
    [cfbench.LinearAR, cfbench.LinearVAR, cfbench.Confounded, cfbench.NonlinearAR],
    ids=lambda simulator: simulator.__name__,
)
def test_the_floor_never_exceeds_the_true_error(simulator):
    noisy = [sampler(lambda: np.random, offset) for offset in (-5, 0, 5)]
    for forecaster in (cfbench.VAR(order=2), noisy):
        audit = cfbench.audit(
            forecaster,
            simulator(series=6, length=80, horizon=3),
            metrics=["disagreement", "causal"],
            checks=False,
        )
        for table, key in ((audit.table, []), (audit.by_series, ["unique_id"]), (audit.by_step, ["step"])):
            wide = table.pivot(index=["condition", *key], columns="metric", values="value")
            assert (wide["causal_rmse_floor"] <= wide["causal_rmse_excess"]).all()


def test_the_headlines_interval_covers_on_scales_spread_as_m4s():
    covered = coverage(series=60, spread=M4_SPREAD, noise=0, panels=150, population=30_000)
    assert 0.9 <= covered[["observational", "across_ts", "within_ts"]].mean() <= 0.99
    assert 0.9 <= covered[["across_ts ratio", "within_ts ratio"]].mean() <= 0.99
