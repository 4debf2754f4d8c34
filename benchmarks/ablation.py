"""What each heuristic is worth on validation windows of all the development data. No test window is read.

    python -m benchmarks.ablation [MODEL|SETTING ...]

A row switches one setting, and shows how much lower the error is with the heuristic than without: one minus
the ratio of geometric means over the datasets, of MASE, of wQL and (`gain`) of both. A dataset on which the
default fit did not use the heuristic is not fitted again.
"""

from __future__ import annotations

import sys
from functools import cache

import numpy as np
import yaml

import cfbench
from benchmarks import datasets
from benchmarks.measure import show
from benchmarks.validation import DATASETS, validation_split
from cfbench.preprocessing.target import ADJUSTMENTS

LONG = 5000  # training steps, for the dropout that only long trainings take


def without(adjustment: str) -> str:
    return f"adjust=[{','.join(name for name in ADJUSTMENTS if name != adjustment)}]"


# Each model's settings that switch a heuristic off.
OFF = {
    "var": [
        "log=false",
        "difference=0",
        "hedge=0",
        "cross=false",
        "unshrunk_variance=false",
        *map(without, ADJUSTMENTS),
    ],
    "anchored": [
        "log=false",
        "yearly_lag=false",
        "robust=false",
        "shared_scale=false",
        "units=0",
        "seasonal_noise=false",
        "novelty=false",
        "shaped_effects=false",
        "links=false",
    ],
    "ssm": ["log=false", "hedge=0", "yearly_lag=false", "unit_root=false"],
    "deepar": ["log=false", "target=level", "early_stopping=false", "scale_floor=false", "calendar_cycles=0"],
    "deepar_long": ["dropout=0.0"],
}
# Those that switch on a heuristic that is no default.
ON = {"anchored": ["harmonics=true", "recent_noise=true"], "deepar": ["slips=0.25"]}


@cache
def fitted(model: str, name: str, *settings: str) -> tuple[np.ndarray, dict]:
    """Log MASE and log wQL, and what the fit chose."""
    group, _, long = model.partition("_")
    forecaster = datasets.built("model", f"model={group}", *(f"model.{one}" for one in settings))
    training = cfbench.Training(max_steps=LONG if long else None)
    audit = cfbench.audit(
        forecaster,
        validation_split(name),
        interventions=[],
        metrics=["accuracy"],
        checks=False,
        training=training,
        replicas=1 if long else 2,
    )
    return np.log([audit.value("mase"), audit.value("wql")]), audit.config["chosen"]["model"]


def change(model: str, name: str, setting: str) -> np.ndarray:
    (default, chosen), (key, _, value) = fitted(model, name), setting.partition("=")
    if key in chosen and chosen[key] == yaml.safe_load(value):
        return 0 * default
    return fitted(model, name, setting)[0] - default


def main(*wanted: str) -> None:
    for model in [model for model in OFF if model in wanted] or OFF:
        settings = [*OFF[model], *ON.get(model, ())]
        for setting in [one for one in settings if one in wanted] or settings:
            changes = np.array([change(model, name, setting) for name in DATASETS])
            changes *= -1 if setting in OFF[model] else 1
            mase, wql, both = 1 - np.exp([*changes.mean(0), changes.mean()])
            best, worst = (DATASETS[pick(changes.mean(1))] for pick in (np.argmin, np.argmax))
            gains = {"mase": f"{mase:.2%}", "wql": f"{wql:.2%}", "gain": f"{both:.2%}"}
            show([{"model": model, "setting": setting, **gains, "helps most": best, "least": worst}])


if __name__ == "__main__":
    main(*sys.argv[1:])
