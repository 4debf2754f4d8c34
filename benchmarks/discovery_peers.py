"""`discover` beside PCMCI+, VARLiNGAM and CD-NOD: F1, and CPU seconds on one thread.

    pip install tigramite lingam causal-learn
    OMP_NUM_THREADS=1 python -m benchmarks.discovery_peers {drifting | constant | storm | rivers} [METHOD ...]

All get standardised data, their own default settings and, where they have lags, one lag. Simulated systems
are scored on same-period edges, and real data on edges at any lag. An edge left without a direction counts
as half right. The real data is looked for under CFBENCH_DATA.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from causallearn.search.ConstraintBased.CDNOD import cdnod
from lingam import VARLiNGAM
from tigramite.data_processing import DataFrame
from tigramite.independence_tests.parcorr import ParCorr
from tigramite.pcmci import PCMCI

from benchmarks.discovery_accuracy import fresh, graph_of, timed
from benchmarks.measure import show
from cfbench import pool
from cfbench.studies.discovery import edges_of

SYSTEMS = 20
# Each gives [lag, cause, effect]: 1 for an edge, and ½ both ways for one without a direction.
Method = Callable[[np.ndarray], np.ndarray]


def ours(values: np.ndarray) -> np.ndarray:
    found = np.zeros((2, values.shape[1], values.shape[1]))
    for cause, effect, lag in edges_of(graph_of(torch.tensor(values))):
        found[lag, cause, effect] = 1
    return found


def without_gaps(values: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values).interpolate(limit_direction="both").to_numpy()


def pcmci(values: np.ndarray) -> np.ndarray:
    search = PCMCI(DataFrame(without_gaps(values)), ParCorr())
    marks = search.run_pcmciplus(tau_max=1)["graph"].transpose(2, 0, 1)
    return (marks == "-->") + np.isin(marks, ["o-o", "x-x"]) / 2


def lingam(values: np.ndarray) -> np.ndarray:
    model = VARLiNGAM(lags=1, criterion=None, random_state=0).fit(without_gaps(values))
    return (np.array(model.adjacency_matrices_) != 0).transpose(0, 2, 1).astype(float)


def nod(values: np.ndarray, test: str) -> np.ndarray:
    clock = np.linspace(-1.7, 1.7, len(values))[:, None]
    marks = cdnod(without_gaps(values), clock, indep_test=test, show_progress=False).G.graph[:-1, :-1]
    return (((marks == -1) & (marks.T == 1)) + ((marks != 0) & (marks == marks.T)) / 2)[None]


METHODS: dict[str, Method] = {
    "cfbench": ours,
    "pcmci+": pcmci,
    "varlingam": lingam,
    "cdnod-fisherz": partial(nod, test="fisherz"),
    "cdnod-rcit": partial(nod, test="rcit"),  # a fast form of its kernel test
}


def cases(name: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Values, and the true edges [cause, effect]."""
    if name in ("drifting", "constant"):
        for system in fresh(SYSTEMS, drifting=name == "drifting"):
            true = np.zeros((5, 5))
            for cause, effect, _ in system.paths():
                true[cause, effect] = 1
            yield system.values.numpy(), true
        return
    folder = Path(os.environ["CFBENCH_DATA"], name)
    data = pd.read_csv(folder / {"storm": "metrics.csv", "rivers": "flood.csv"}[name], index_col=0)
    edges = pd.read_csv(folder / "edges.csv", dtype=str)
    true = pd.crosstab(edges["cause"], edges["effect"]).reindex(index=data.columns, columns=data.columns)
    yield data.to_numpy(float), true.fillna(0).to_numpy()


def measure(name: str, method: str) -> dict[str, object]:
    totals, times = np.zeros(5), []
    for values, true in cases(name):
        by_lag, seconds = timed(METHODS[method], (values - np.nanmean(values, 0)) / np.nanstd(values, 0))
        found = (by_lag[0] if name in ("drifting", "constant") else by_lag.max(0)) * (1 - np.eye(len(true)))
        linked = np.triu(found + found.T) > 0
        totals += [
            (found * true).sum(),
            found.sum(),
            (linked * (true + true.T)).sum(),
            linked.sum(),
            true.sum(),
        ]
        times.append(seconds)
    hits, claimed, linked_hits, links, edges = totals
    return {
        "data": name,
        "method": method,
        "F1": 2 * hits / (claimed + edges),
        "F1 without directions": 2 * linked_hits / (links + edges),
        "edges": claimed,
        "true edges": edges,
        "seconds": np.mean(times),
    }


if __name__ == "__main__":
    with pool.workers(1):
        show([measure(sys.argv[1], method) for method in sys.argv[2:] or METHODS])
