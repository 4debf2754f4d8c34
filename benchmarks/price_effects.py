"""The effect of a 10% price cut on the demand simulator beside its truth, with promotions shown and hidden.

python -m benchmarks.price_effects [VAR DeepAR ...]
"""

from __future__ import annotations

import sys

import cfbench
from benchmarks.measure import show

METRICS = ("effect_relative", "effect_true", "elasticity", "causal_rmse")


def measured(model: str, known: list[str]) -> dict[str, object]:
    cut = {"cut": cfbench.Change("scale", 0.9, "price", ahead="all")}
    audit = cfbench.audit(getattr(cfbench, model)(), cfbench.Demand(known=known), interventions=cut)
    row = {metric: audit.value(metric, "cut") for metric in METRICS}
    promotions = "shown" if "promo" in known else "hidden"
    return {"model": model, "promotions": promotions, **row, "plain_rmse": audit.value("causal_rmse")}


def main(*models: str) -> None:
    names = models or ("DeepAR", "WaveNet", "Transformer", "VAR", "Anchored", "SSM")
    show([measured(name, known) for name in names for known in (["price", "promo"], ["price"])])


if __name__ == "__main__":
    main(*sys.argv[1:])
