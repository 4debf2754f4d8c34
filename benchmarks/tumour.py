"""Errors on the tumour simulator in the normalisation of Melnychuk et al. (2022).

    python -m benchmarks.tumour [MODEL ...]

That is the RMSE against the outcome under a sliding treatment, in percent of the lethal volume.
"""

from __future__ import annotations

import sys

import cfbench
from benchmarks import datasets
from benchmarks.measure import show
from cfbench.data.simulators.tumour import LETHAL_VOLUME
from cfbench.evaluation.interventions.random_plans import OneDose

MODELS, CONFOUNDING, STEPS = ("seasonal_naive", "var", "anchored", "deepar"), (0, 2, 4), (1, 5)


def errors(model: str, confounding: float) -> list[float]:
    audit = cfbench.audit(
        datasets.built("model", f"model={model}"),
        cfbench.Tumour(confounding=confounding),
        replicas=1,
        interventions={"sliding": OneDose(["chemo", "radio"])},
        metrics=["accuracy"],
        checks=False,
    )
    rmse = audit.by_step.query("condition == 'sliding' and metric == 'rmse'").set_index("step")["value"]
    return [100 * rmse[step] / LETHAL_VOLUME for step in STEPS]


if __name__ == "__main__":
    show(
        [
            {
                "model": model,
                "gamma": gamma,
                **dict(zip(map("day {}".format, STEPS), errors(model, gamma), strict=True)),
            }
            for model in sys.argv[1:] or MODELS
            for gamma in CONFOUNDING
        ]
    )
