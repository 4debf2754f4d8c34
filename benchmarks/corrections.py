"""Corrected models against the truth: on simulated prices, on the pendulum, and what the correction costs.

python -m benchmarks.corrections prices [MODEL ...] | pendulum | cost [MODEL ...]
"""

from __future__ import annotations

import sys
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from sklearn.linear_model import Ridge

import cfbench
from benchmarks import datasets
from benchmarks.measure import seconds, show
from cfbench.data.edits import Edit, Query
from cfbench.data.task import Dataset
from cfbench.evaluation.checks.check import check
from cfbench.evaluation.interventions import Intervention
from cfbench.evaluation.metrics import CausalError, Effect
from cfbench.measurement.sources import Sources
from cfbench.models.ensemble import Ensemble
from cfbench.models.interface import FitSettings
from cfbench.randomness import stream

POLICIES = {
    "follows demand": cfbench.Pricing(windows=4),
    "follows it nonlinearly": cfbench.Pricing(windows=4, policy="nonlinear"),
    "spells and promotions": cfbench.Demand(horizon=7, windows=4),
}
MODELS = {"chronos2": ["model.trained_until=cutoff"], "lightgbm": [], "deepar": []}
RANDOM_SPREAD, LAGS, COST_SERIES = 0.1, 20, 60


class RandomPrices(Intervention):
    """Each day ahead, the series' usual price times a log-normal draw."""

    def edits(self, query: Query, seed: int, window: int) -> list[Edit]:
        usual = query.history.covariates["price"].values.log().mean(1, keepdim=True)
        draws = torch.randn(len(usual), query.horizon, generator=stream(seed, window), dtype=torch.float64)
        return [Edit.of("price", (usual + RANDOM_SPREAD * draws).exp())]


def model_of(name: str) -> object:
    return datasets.built("model", f"model={name}", *MODELS.get(name, ()))


def log_rmse(audit: object) -> float:
    plain = audit.forecasts.query("condition == 'observational'")
    actual = audit.dataset.panel.last(audit.dataset.windows * audit.dataset.horizon).values.flatten().numpy()
    return float(np.sqrt(np.mean(np.log(plain["mean"].to_numpy().reshape(-1, len(actual)) / actual) ** 2)))


def log_rmse_of_the_law(dataset: Dataset) -> float:
    """No forecaster with the right effect does better."""
    truths = [dataset.oracle.truth(dataset.query(window), []) for window in range(dataset.windows)]
    return float(torch.stack([(one.mean / one.outcome).log() for one in truths]).square().mean().sqrt())


def prices(*models: str) -> None:
    interventions = {"cut": cfbench.Change("scale", 0.9, "price"), "random": RandomPrices()}
    metrics = {"effect": Effect(), "causal": CausalError(False)}
    for name in models or MODELS:
        for policy, simulator in POLICIES.items():
            run = partial(
                cfbench.audit, interventions=interventions, metrics=metrics, checks=False, replicas=1
            )
            plain, corrected = (run(model_of(name), simulator, correct=levers) for levers in ([], ["price"]))
            truth = plain.value("effect_true", "cut")
            row = {
                "model": name,
                "policy": policy,
                "effect ÷ truth": plain.value("effect_relative", "cut") / truth,
                "corrected": corrected.value("effect_relative", "cut") / truth,
                "log RMSE": log_rmse(plain),
                "corrected ÷ that": log_rmse(corrected) / log_rmse(plain),
                "the true law's": log_rmse_of_the_law(plain.dataset),
                "excess at random prices, corrected ÷ plain": corrected.value("causal_rmse_excess", "random")
                / plain.value("causal_rmse_excess", "random"),
            }
            show([row])


def stepwise_ridge(dataset: Dataset) -> float:
    """The RMSE of scikit-learn's ridge for each step, on 20 lags of all columns and the voltages ahead."""
    panel, horizon = dataset.panel, dataset.horizon
    lines = torch.stack([panel.values, *(c.values for c in panel.covariates.values())], 1)
    windows = lines.unfold(2, LAGS + horizon, 1).transpose(1, 2)  # [episodes, origins, columns, steps]
    voltage = 1 + list(panel.covariates).index("voltage")
    inputs = torch.cat([windows[..., :LAGS].flatten(2), windows[:, :, voltage, LAGS:]], 2).numpy()
    outcomes, cutoff = windows[:, :, 0, LAGS:].numpy(), dataset.cutoff(0) - LAGS
    train, test = slice(cutoff - horizon + 1), slice(cutoff, None, horizon)
    ridge = Ridge(1e-3).fit(*(part[:, train].reshape(-1, part.shape[2]) for part in (inputs, outcomes)))
    errors = ridge.predict(inputs[:, test].reshape(-1, inputs.shape[2])) - outcomes[:, test].reshape(
        -1, horizon
    )
    return float(np.sqrt(np.mean(errors**2)))


def pendulum() -> None:
    """A model is trained on each half of the episodes, and checked by the experiment in the other."""
    whole = datasets.built("dataset", "dataset=pendulum").load(0)
    ours = cfbench.audit(cfbench.Ridge(), whole, interventions=[], metrics=["accuracy"], checks=False)
    show([{"RMSE of model=ridge": ours.value("rmse"), "of scikit-learn's": stepwise_ridge(whole)}])

    def episodes(first: int) -> Dataset:
        rows = slice(first, None, 2)
        instruments = {name: replace(c, values=c.values[rows]) for name, c in whole.instruments.items()}
        return replace(whole, panel=whole.panel.select(rows), instruments=instruments)

    def shares(first: int, name: str, levers: list[str]) -> dict[str, object]:
        trained_on, held_out = episodes(first), episodes(1 - first)
        audit = cfbench.audit(
            model_of(name), trained_on, interventions=[], metrics=[], checks=False, correct=levers
        )
        replicas, sources = (
            audit.model.extended(audit.replicas, held_out.train, FitSettings(whole.horizon)),
            Sources(held_out),
        )
        ratios = check(Ensemble(replicas), sources, 0, 100, 16, only=sources.experiments).table.set_index(
            "step"
        )["ratio"]
        return {
            "half": first,
            "model": name,
            "corrected": bool(levers),
            "step 10": ratios["10"],
            "all steps": ratios["all"],
        }

    show([shares(first, "deepar", levers) for first in (0, 1) for levers in ([], ["voltage"])])


def cost(*models: str) -> None:
    """A whole default audit of `dataset=pricing`."""
    for name in models or (*MODELS, "anchored"):
        cfbench.audit(model_of(name), cfbench.Pricing(series=2), training=cfbench.Training(5))  # the imports
        plain, corrected = (
            seconds(
                partial(cfbench.audit, model_of(name), cfbench.Pricing(series=COST_SERIES), correct=levers)
            )
            for levers in ([], ["price"])
        )
        show([{"model": name, "seconds": plain, "corrected ÷ that": corrected / plain}])


if __name__ == "__main__":
    {"prices": prices, "pendulum": pendulum, "cost": cost}[sys.argv[1]](*sys.argv[2:])
