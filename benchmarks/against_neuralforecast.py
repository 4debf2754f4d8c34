"""How long cfbench's DeepAR takes to reach the best validation wQL of neuralforecast's.

    python -m benchmarks.against_neuralforecast [DATASET ...]

The validation window is the last horizon of the training data. Both sides train one network on what comes
before it, with all cores. Only fitting is timed, after the imports and a warm-up.

neuralforecast gets several settings, and its best checkpoint of any counts: the time is that one training's
up to there. cfbench has its defaults, and trains anew for ever more steps until it is as good.
"""

from __future__ import annotations

import copy
import logging
import sys
import time
import warnings

import numpy as np
import pandas as pd
import pytorch_lightning
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import DistributionLoss
from neuralforecast.models import DeepAR

import cfbench
from benchmarks import datasets
from benchmarks.measure import show
from cfbench import pool
from cfbench.data.task import Dataset
from cfbench.data.windows import hold_out
from cfbench.models.interface import LEVELS, FitSettings
from cfbench.randomness import Uniforms

STEPS, CHECKED_EVERY = 1000, 100  # its defaults
# Its default leaves the data unscaled, which its own examples change. Its default size is slow on a CPU.
SMALL = {"scaler_type": "standard", "lstm_hidden_size": 40, "windows_batch_size": 32}
SETTINGS = {
    "small": SMALL,
    "small, faster rate": SMALL | {"learning_rate": 0.01, "scaler_type": "robust"},
    "wide": SMALL | {"lstm_hidden_size": 128, "learning_rate": 0.005},
}
OUR_STEPS = (25, 50, 100, 150, 200, 300, 400, 600, 800, 1100, 1500)


def wql(dataset: Dataset, quantiles: np.ndarray) -> float:
    """Of quantiles [series, horizon, LEVELS]."""
    actual = dataset.held_out(0).with_gaps().numpy()[..., None]
    errors = actual - quantiles
    return float(
        2 * np.nanmean(np.abs(errors * ((errors <= 0) - np.array(LEVELS)))) / np.nanmean(np.abs(actual))
    )


class Snapshots(pytorch_lightning.Callback):
    def on_fit_start(self, trainer, module) -> None:
        module.started, module.snapshots = time.perf_counter(), []

    def on_train_batch_end(self, trainer, module, *_) -> None:
        if trainer.global_step % CHECKED_EVERY == 0:
            module.snapshots.append(
                (time.perf_counter() - module.started, copy.deepcopy(module.state_dict()))
            )


def theirs(dataset: Dataset, name: str) -> list[dict[str, object]]:
    frame = dataset.train.to_frame()[["unique_id", "y"]]
    frame["ds"] = frame.groupby("unique_id", observed=True).cumcount()
    quiet = {
        "logger": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "accelerator": "cpu",
    }
    loss = DistributionLoss("StudentT", quantiles=list(LEVELS))
    network = DeepAR(
        dataset.horizon, loss=loss, max_steps=STEPS, callbacks=[Snapshots()], **SETTINGS[name], **quiet
    )
    forecaster, rows = NeuralForecast([network], freq=1), []
    forecaster.fit(frame.astype({"unique_id": str}))
    for index, (seconds, weights) in enumerate(forecaster.models[0].snapshots, 1):
        forecaster.models[0].load_state_dict(weights)
        table = forecaster.predict().set_index("unique_id").loc[list(dataset.panel.ids)]
        quantiles = np.sort(table.filter(regex="-(lo|hi|median)").to_numpy()).reshape(
            -1, dataset.horizon, len(LEVELS)
        )
        rows.append(
            {"side": name, "steps": index * CHECKED_EVERY, "seconds": seconds, "wql": wql(dataset, quantiles)}
        )
    return rows


def ours(dataset: Dataset, steps: int) -> dict[str, object]:
    settings, start = (
        FitSettings(dataset.horizon, 1, training=cfbench.Training(steps, accelerator="cpu")),
        time.perf_counter(),
    )
    with pool.workers():
        (replica,) = cfbench.DeepAR().fit(dataset.train, settings)
        seconds = time.perf_counter() - start
        forecast = replica.forecast(dataset.query(0), Uniforms.keyed(0, 0, dataset.panel.ids, 100))
    return {
        "side": "cfbench",
        "steps": steps,
        "seconds": seconds,
        "wql": wql(dataset, forecast.quantiles.numpy()),
    }


def race(name: str) -> None:
    whole = datasets.load(name)
    dataset = hold_out(name, whole.train, whole.horizon)
    rows = [min(theirs(dataset, setting), key=lambda row: row["wql"]) for setting in SETTINGS]
    best = min(rows, key=lambda row: row["wql"])
    ours(dataset, 2)
    for steps in OUR_STEPS:
        rows.append(ours(dataset, steps))
        if rows[-1]["wql"] <= best["wql"]:
            rows[-1]["times_faster"] = best["seconds"] / rows[-1]["seconds"]
            break
    show(pd.DataFrame(rows).assign(dataset=name).to_dict("records"))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or ["m4_hourly", "electricity_subset"]:
        race(name)
