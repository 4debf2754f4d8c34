"""How often the check is right, on simulated prices that follow demand, and what it says of real data.

python -m benchmarks.verdicts simulated [PANELS] [CASE ...]
python -m benchmarks.verdicts trial | real | cost | scale
python -m benchmarks.verdicts estimate DIR  # of `cfbench train experiment=validity`
"""

from __future__ import annotations

import resource
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingRegressor

import cfbench
from benchmarks import datasets
from benchmarks.measure import show
from cfbench import pool
from cfbench.data.edits import Query
from cfbench.data.panel import Covariate
from cfbench.data.task import Dataset
from cfbench.evaluation.checks.check import check
from cfbench.evaluation.checks.verdicts import AGREES, FLAGS
from cfbench.measurement.sources import Sources
from cfbench.models.ensemble import Ensemble
from cfbench.models.external.replica import ExternalReplica
from cfbench.models.interface import Forecast
from cfbench.randomness import stream
from cfbench.report.check_text import judgements

ELASTICITY, AUDIT_CALLS, LAGS = -2.0, 4, 14
TUNED_ON = ("ar_kappa10", "var", "tanh", "momentum", "threshold", "exponential", "mackey_glass")
CASES = {
    "linear": {},
    "nonlinear": {"policy": "nonlinear"},
    "linear_common": {"common": 0.3},
    "nonlinear_common": {"policy": "nonlinear", "common": 0.3},
    "gaps": {"gaps": 0.1},
    "zeros": {"zeros": 0.05},
    "experiment": {"lift": 0.5, "experiment": 0.04},
}


class Lawful(ExternalReplica):
    """The simulator's own law, with `share` of its response to the price, as an outside model."""

    def __init__(self, dataset: Dataset, share: float = 1.0, open_share: float = 1.0) -> None:
        super().__init__("the law", 0, ["price"])
        oracle, self.open_share = dataset.oracle, open_share
        usual = oracle.levers["price"].log().mean(1, keepdim=True)
        base = oracle.base + (1 - share) * oracle.elasticity * usual
        self.oracle, self.whole = (
            replace(oracle, elasticity=share * oracle.elasticity, base=base),
            dataset.panel,
        )

    def ask(self, query: Query, samples: int) -> Forecast:
        history, whole = query.history, self.whole.until(query.history.length)
        history = replace(whole, values=history.values.where(history.values > 0, whole.values))
        return Forecast(self.open_share * self.oracle.truth(replace(query, history=history), []).mean, None)


def damaged(dataset: Dataset, seed: int, gaps: float = 0.0, zeros: float = 0.0) -> Dataset:
    """With values lost or set to 0 at random. The policy saw them as they were."""
    panel = dataset.panel
    lost, closed = torch.rand(2, *panel.values.shape, generator=stream(seed, "damage"))
    kept = lost >= gaps
    return replace(
        dataset, panel=replace(panel, values=panel.values * kept * (closed >= zeros), observed=kept)
    )


def judged(seed: int, gaps: float = 0.0, zeros: float = 0.0, **settings: object) -> dict[str, bool]:
    whole = cfbench.Pricing(**settings).load(seed)
    sources = Sources(damaged(whole, seed, gaps, zeros))
    findings = sources.of_columns(["price"])[:1]
    true, half = (
        judgements(*check(Ensemble([model]), sources, seed, 2, AUDIT_CALLS // 2, only=findings)[:2])[0]
        for model in (Lawful(whole, share, 1 - zeros) for share in (1.0, 0.5))
    )
    first, total = true.steps.loc["1"], true.steps.loc["all"]
    truth = ELASTICITY * (1.0 if np.isnan(true.facts.lever_move) else true.facts.lever_move)
    if zeros:  # in shares of a series' size, the effect grows with the level at each surprise
        squares, target = findings[0].measured.surprises.square(), sources.target
        truth *= float((squares * (1 - zeros) * whole.panel.values / target.size).sum() / squares.sum())
    return {
        "covers": first["measured_low"] <= truth <= first["measured_high"],
        "ratio of sums covers 1": total["low"] <= 1 <= total["high"],
        "true flagged": true.verdict in FLAGS,
        "true agrees": true.verdict == AGREES,
        "half flagged": half.verdict in FLAGS,
    }


def simulated(panels: str = "200", *chosen: str) -> None:
    for name in chosen or CASES:
        with pool.workers():
            rows = pd.DataFrame([judged(seed, **CASES[name]) for seed in range(int(panels))])
        show([{"case": name, **rows.mean()}])


def boosted_trees(train: pd.DataFrame):
    """A user's function: trees on 14 lags of the level and the price, one step at a time."""

    def matrices(frame: pd.DataFrame, column: str) -> np.ndarray:
        return frame.pivot(index="unique_id", columns="ds", values=column).to_numpy()

    windows = np.lib.stride_tricks.sliding_window_view(matrices(train, "y"), LAGS + 1, axis=1).reshape(
        -1, LAGS + 1
    )
    features = np.column_stack([windows[:, :-1], matrices(train, "price")[:, LAGS:].ravel()])
    trees = HistGradientBoostingRegressor(random_state=0).fit(features, windows[:, -1])

    def forecast(history: pd.DataFrame, future: pd.DataFrame) -> pd.DataFrame:
        values, prices = matrices(history, "y")[:, -LAGS:], matrices(future, "price")
        for price in prices.T:
            values = np.column_stack([values, trees.predict(np.column_stack([values[:, -LAGS:], price]))])
        return future.sort_values(["unique_id", "ds"])[["unique_id", "ds"]].assign(y=values[:, LAGS:].ravel())

    return forecast


def rows_of(audit: object, *columns: str, **labels: str) -> list[dict]:
    checks = audit.checks[audit.checks["column"].isin(columns) & audit.checks["step"].isin(["1", "all"])]
    return [labels | row for row in checks.to_dict("records")]


def audited(model: object, dataset: Dataset) -> object:
    model = datasets.built("model", f"model={model}") if isinstance(model, str) else model
    return cfbench.audit(model, dataset, metrics=["accuracy"])


def trial() -> None:
    dataset, rows = cfbench.Pricing().load(0), []
    models = {"boosted trees": boosted_trees(dataset.train.to_frame()), "Chronos-2": cfbench.Chronos2()}
    for name, model in (models | {name: name for name in ("var", "anchored", "deepar")}).items():
        rows += rows_of(audited(model, dataset), "price", model=name)
    hidden = cfbench.Pricing(**CASES["experiment"]).load(0)
    show(rows + rows_of(audited("anchored", hidden), "price", model="anchored, hidden promotions"))


def with_event(dataset: Dataset, lift: float = 0.1) -> Dataset:
    """A known event in a tenth of the hours, drawn at random, multiplies the target by 1 + lift."""
    panel = dataset.panel
    event = (torch.rand(panel.values.shape, generator=stream(0, "event")) < 0.1).double()
    covariates = {"event": Covariate("known", event)}
    return replace(
        dataset, panel=replace(panel, values=panel.values * (1 + lift * event), covariates=covariates)
    )


def real() -> None:
    electricity, rows = with_event(datasets.load("electricity_subset")), []
    for model in ("var", "anchored", "deepar"):
        rows += rows_of(audited(model, electricity), "event", data="electricity", model=model)
    juice = audited("anchored", datasets.load("orange_juice"))
    show(rows + rows_of(juice, "price", "price of others in store", data="orange juice", model="anchored"))
    rows = []
    for train in (1000, 300):
        pendulum = datasets.built("dataset", "dataset=pendulum", f"dataset.train={train}").load(0)
        for model in ("var", "anchored", "deepar", "transformer"):
            audit = audited(model, pendulum)
            checks, facts = audit.checks.query("source == 'experiment'"), audit.check_details.iloc[0]
            per_volt = (
                checks.set_index("step").loc["10", ["measured", "measured_low", "measured_high"]]
                * facts["target_size"]
                / facts["instrument_move"]
            )
            total = checks.iloc[-1][["ratio", "low", "high", "verdict"]]
            rows.append({"trained to": train, "model": model, **per_volt.add_suffix(" rad/V"), **total})
    show(rows)


def estimate(folder: str) -> None:
    """The networks' cases without a hidden cause. An unknown estimate is a miss, and ranks at 0."""
    cases = cfbench.load(folder).cases.query("simulator != 'confounded' and condition != 'observational'")
    cases, rows = cases[cases["model"] != "var"], []
    for half, some in [
        *cases.groupby(np.where(cases["simulator"].isin(TUNED_ON), "tuning", "test")),
        ("all", cases),
    ]:
        for signal in ("causal_rmse_estimate", "disagreement"):
            pair = some[[signal, "causal_rmse_excess"]]
            ranks = pair.groupby([some["simulator"], some["condition"]]).corr("spearman", min_periods=3)
            within = np.log(pair.iloc[:, 0] / pair.iloc[:, 1]).abs() < np.log(1.5)
            shares = {"within 1.5": within.mean(), "unknown": some[signal].isna().mean()}
            rows.append(
                {"half": half, "signal": signal, **shares, "ranks": ranks.iloc[::2, 1].fillna(0).mean()}
            )
    show(rows)


def cost() -> None:
    """Whole commands, start-up included, in turn."""
    import subprocess
    import tempfile

    def seconds(*settings: str) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            start, command = (
                time.perf_counter(),
                [sys.executable, "-m", "cfbench", "train", f"out={scratch}/run"],
            )
            subprocess.run([*command, *settings], check=True, capture_output=True)
            return time.perf_counter() - start

    no_estimate, rows = "metric.causal.estimate=false", []
    variants = {"neither": ["checks=false", no_estimate], "check": [no_estimate], "check and estimate": []}
    for name in ("seasonal_ar", "pricing", "m4_hourly"):
        times = pd.DataFrame(
            [{k: seconds(f"dataset={name}", *v) for k, v in variants.items()} for _ in range(2)]
        ).min()
        rows.append({"dataset": name, "neither s": times["neither"], **(times[1:] / times["neither"])})
    show(rows)
    dataset, asked = cfbench.Pricing().load(0), []
    trees = boosted_trees(dataset.train.to_frame())

    def counted(history: pd.DataFrame, future: pd.DataFrame) -> pd.DataFrame:
        asked.append(checks)
        return trees(history, future)

    for checks in (False, True):
        cfbench.audit(counted, dataset, checks=checks)
    show([{"calls of an outside model": asked.count(False), "with the check": asked.count(True)}])


def scale() -> None:
    dataset = replace(cfbench.Pricing(series=10_000, length=1_000, policy="nonlinear").load(0), oracle=None)
    start = time.perf_counter()
    with pool.workers():
        price, _ = Sources(dataset).all()
    taken, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    show(
        [
            {
                "rows": dataset.panel.values.numel(),
                "s": taken,
                "peak GB": peak,
                "θ": float(price.measured.theta[0]),
            }
        ]
    )


if __name__ == "__main__":
    {job.__name__: job for job in (simulated, trial, real, estimate, cost, scale)}[sys.argv[1]](*sys.argv[2:])
