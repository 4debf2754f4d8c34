"""Cross-effects on simulated stores: how well they are found, and how rarely where there are none.

python -m benchmarks.rivals effects [POLICY] [MODEL ...] | placebo [PANELS]
"""

from __future__ import annotations

import sys

import torch

import cfbench
from benchmarks import datasets
from benchmarks.measure import show
from cfbench import pool
from cfbench.measurement.cross_effects import shown_rivalries

BRANDS, OWN, CROSS, CUT = 4, -2.0, 1.0, 0.9
ONE_BRAND = [{"brand": "1", "column": "price", "op": "multiply", "value": CUT}]
PLACEBOS = {
    "linear": {},
    "nonlinear": {"policy": "nonlinear"},
    "common shocks": {"common": 0.3},
    "small": {"series": 24, "length": 150},
}


def shares_of_truth(audit: object) -> dict[str, float]:
    """Of a cut in one brand. The true net effect is taken on the model's own plain forecasts."""
    answer = cfbench.whatif(audit, ONE_BRAND, by="brand")
    plain, values = torch.tensor(answer.by_group["plain"]), answer.summary.set_index("metric")["value"]
    own, others = CUT**OWN - 1, CUT ** (CROSS / (BRANDS - 1)) - 1
    net = float(own * plain[0] + others * plain[1:].sum())
    return {
        "own": values["own_relative"] / own,
        "cross": values["others_relative"] / others,
        "net": values["effect_total"] / net,
    }


def effects(policy: str = "random", *models: str) -> None:
    simulator, rows = cfbench.Pricing(brands=BRANDS, cross=CROSS, policy=policy), []
    for name in models or ("var", "anchored", "deepar", "lightgbm"):
        model = datasets.built("model", f"model={name}")
        audit = cfbench.audit(model, simulator, interventions=[], metrics=[], checks=False)
        rows.append({"model": name, **shares_of_truth(audit)})
    corrected = cfbench.audit(model, simulator, interventions=[], metrics=[], checks=False, correct="price")
    show([*rows, {"model": f"corrected {name}", **shares_of_truth(corrected)}])


def placebo(panels: str = "100") -> None:
    for name, settings in PLACEBOS.items():
        with pool.workers():
            found = [
                shown_rivalries(cfbench.Pricing(brands=BRANDS, **settings).load(seed).train)
                for seed in range(int(panels))
            ]
        show([{"case": name, "adopted": sum(map(bool, found)) / len(found)}])


if __name__ == "__main__":
    {"effects": effects, "placebo": placebo}[sys.argv[1]](*sys.argv[2:])
