"""`discover` beside independent methods: AUROC, F1 and time.

    pip install --no-deps tigramite lingam causal-learn  # and what they import: lingam pins an old SciPy
    python -m benchmarks.discovery_peers [test | development | simulated | speed] [METHOD ...]

By default, on the test halves of the real data. AUROC is a mean over panels, and F1 is pooled. An edge
without a direction counts as half right, and NetSim is scored on links alone.
"""

from __future__ import annotations

import io
import sys
import time
from contextlib import redirect_stderr, redirect_stdout

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import known_graphs
from benchmarks.discovery_accuracy import case_of, fresh
from benchmarks.discovery_methods import METHODS, SAME_PERIOD_METHODS
from benchmarks.known_graphs import Case
from benchmarks.measure import python_cost, show

PARTS, SYSTEMS = 30, 20
WHOLE = (
    "from benchmarks import known_graphs as k; import cfbench, pandas; cfbench.discover(pandas.DataFrame({}))"
)


def measure(cases: list[Case], method: str) -> dict[str, object]:
    areas, times, totals = [], [], np.zeros(5)
    for case in cases:
        start = time.perf_counter()
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # some peers print as they go
            scores, found = (METHODS | SAME_PERIOD_METHODS)[method](case.values)
        times.append(time.perf_counter() - start)
        pairs = ~np.eye(len(scores), dtype=bool)
        if not case.directed:
            scores, found, pairs = np.maximum(scores, scores.T), (found + found.T) > 0, np.triu(pairs)
        scores, found, true = scores[pairs], found[pairs], case.edges[pairs]
        areas += [roc_auc_score(true, scores)] if 0 < true.mean() < 1 else []
        totals += [
            found @ true.astype(float),
            found.sum(),
            true.sum(),
            (scores >= 0.9).sum(),
            true[scores >= 0.9].sum(),
        ]
    hits, claimed, edges, sure, rightly = totals
    row = {
        "data": cases[0].source,
        "method": method,
        "AUROC": np.mean(areas),
        "F1": 2 * hits / (claimed + edges),
    }
    stated = {"edges": edges, "at 90%": sure, "of them true": rightly} if method == "cfbench" else {}
    return row | {"seconds": np.mean(times)} | stated


def sources(name: str) -> list[list[Case]]:
    if name == "simulated":
        return [
            [case_of(system)._replace(source=kind) for system in fresh(SYSTEMS, drifting=kind == "drifting")]
            for kind in ("drifting", "constant")
        ]
    if name == "speed":
        return [known_graphs.rivers("both", 3, gauges) for gauges in (5, 10, 20)]
    return [known_graphs.rivers(name, PARTS), known_graphs.netsim(name), known_graphs.it_metrics()]


if __name__ == "__main__":
    name, *chosen = sys.argv[1:] or ["test"]
    usual = {"simulated": [*METHODS, *SAME_PERIOD_METHODS], "speed": ["cfbench", "PCMCI+"]}.get(name, METHODS)
    for cases in sources(name):
        show([measure(cases, method) for method in chosen or usual])
    if name == "speed":
        print(
            "All 42 gauges, with start-up:",
            python_cost(["-c", WHOLE.format("k.rivers('both', 1, None)[0].values")]),
        )
