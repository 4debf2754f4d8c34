"""The anchored model's true causal error beside DeepAR's, under within_ts: `python -m benchmarks.anchored`.

Errors are against the true conditional mean, in noise deviations, over 4 windows and three seeds.
The model's defaults were chosen on the tuning half alone, and on other seeds.
"""

from __future__ import annotations

import sys

import pandas as pd
from scipy.stats import gmean

import cfbench
from benchmarks.measure import show
from cfbench.data.simulators.laws import LAWS
from cfbench.data.simulators.seasonal_ar import SeasonalAR

HALVES = {
    "test": ["seasonal_ar", "clipped", "rational", "sluggish", "transition", "pendulum", "interaction"],
    "tuning": ["ar", "tanh", "momentum", "threshold", "exponential", "amplifying", "mackey_glass"],
}
LINEAR = {"ar": cfbench.LinearAR, "seasonal_ar": SeasonalAR}
MODELS, SEEDS, WINDOWS = {"anchored": cfbench.Anchored(), "deepar": cfbench.DeepAR()}, (0, 1, 2), 4


def scores(model: str, name: str, seed: int) -> dict[str, float]:
    simulator = (
        LINEAR[name](windows=WINDOWS) if name in LINEAR else cfbench.NonlinearAR(name, windows=WINDOWS)
    )
    audit = cfbench.audit(
        MODELS[model],
        simulator,
        seed=seed,
        replicas=1,
        interventions=["within_ts"],
        metrics=["accuracy", "causal"],
        checks=False,
    )
    return {
        f"{model}_plain": audit.value("causal_rmse_excess"),
        f"{model}_causal": audit.value("causal_rmse_excess", "within_ts"),
        f"{model}_covers": audit.value("coverage80", "within_ts"),
    }


def compared(half: str, name: str) -> dict[str, object]:
    means = pd.DataFrame(
        [scores("anchored", name, seed) | scores("deepar", name, seed) for seed in SEEDS]
    ).mean()
    ratios = {
        f"{kind}_ratio": means[f"anchored_{kind}"] / means[f"deepar_{kind}"] for kind in ("plain", "causal")
    }
    return {
        "half": half,
        "simulator": name,
        "saturates": name in LAWS and LAWS[name].saturates,
        **means,
        **ratios,
    }


if __name__ == "__main__":
    rows = [compared(half, name) for half in sys.argv[1:] or HALVES for name in HALVES[half]]
    show(rows)
    ratios = pd.DataFrame(rows).set_index("half")[["plain_ratio", "causal_ratio"]]
    show(
        [{"half": half, **ratios.loc[half].apply(gmean)} for half in ratios.index.unique()]
        + [{"half": "all", **ratios.apply(gmean)}]
    )
