"""Fit the weights of `cfbench.discovery.calibration`, and print them.

    python -m benchmarks.discovery_calibration

They minimise the log loss on clean and spoiled simulations and on the development half of the real data.
Run it again after any change to the search or to the evidence.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed
from torch import Tensor

from benchmarks import known_graphs
from benchmarks.discovery_accuracy import case_of
from benchmarks.known_graphs import Case
from cfbench import pool
from cfbench.data.simulators.drifting_graph import RandomSystems
from cfbench.data.simulators.spoiled import FLAWS, SpoiledSystems
from cfbench.discovery.adjustment import Adjusted
from cfbench.discovery.calibration import FEEDBACK, ONE_WAY, state_logits
from cfbench.discovery.request import DiscoverySettings, usual_space
from cfbench.discovery.selection import gather_evidence
from cfbench.randomness import numpy_stream

REAL_SHARE = 0.3  # of the loss
HIDDEN_DRIVER = 3.0  # its pairs count so many times: of the flaws, it alone gives many sure and false edges
RIDGE = 1e-4


class Pairs(NamedTuple):
    """Unordered pairs, each as a system of two variables."""

    features: dict[str, Tensor]  # each [pairs, 2, 2]
    states: Tensor  # [state, pairs] bool: those that agree with the truth
    fitting: Tensor  # [pairs] bool: whether the model describes both
    sources: np.ndarray  # [pairs]


def simulations() -> Iterator[Case]:
    random = numpy_stream("calibration")

    def spoiled(source: str, flaws: list[str], index: int, **fixed: float) -> Case:
        variables = int(random.choice([2, 3, 5, 5, 5, 5, 8]))
        ranges = {"steps": int(random.choice([200, 500, 1000, 1000])), "edge_probability": 1.6 / variables}
        ranges |= {"drifting": index % 3 == 2, "feedback": 0.4 * (index % 3 == 1)} | fixed
        system = SpoiledSystems(flaws, variables, **ranges).draw("calibration", source, index)
        return Case(source, system.values.numpy(), system.edges.numpy())

    for flaw, index in product(FLAWS, range(24)):
        yield spoiled(flaw, [flaw], index)
    for index in range(60):
        several = list(random.choice(FLAWS, 3, replace=False))
        yield spoiled("no flaw", [], index)
        yield spoiled("several flaws", several, index)
        yield spoiled("hidden driver", ["hidden driver"], 24 + index)
        yield spoiled(
            "independent", [flaw for flaw in several if flaw != "hidden driver"], index, edge_probability=0
        )
    for index in range(20):
        yield spoiled("independent", ["near unit roots", "rounding"], 60 + index, edge_probability=0)
    for index, size in enumerate([(5, 1000), (5, 200)] * 24 + [(20, 1000)] * 3):
        yield case_of(RandomSystems(*size, changing_variances=index % 4 > 1).draw("calibration", index))


def development() -> list[Case]:
    rivers = partial(known_graphs.rivers, "development")
    return [
        *rivers(40),
        *rivers(6, 10),
        *rivers(1, None),
        *known_graphs.netsim("development"),
        *known_graphs.it_metrics(),
    ]


def pairs_of(case: Case) -> Pairs:
    (steps, count), edges = case.values.shape, torch.tensor(case.edges)
    with pool.workers(1):
        data = Adjusted.of(
            torch.tensor(case.values), torch.zeros(count, dtype=torch.bool), torch.arange(steps)
        )
        searched, evidence = gather_evidence(data, usual_space(steps, count), DiscoverySettings())
    ends = torch.combinations(torch.arange(count))
    forward, back = edges[*ends.T], edges.T[*ends.T]
    states = torch.stack([~forward & ~back, forward & ~back, back & ~forward, forward & back])
    if not case.directed:
        states[1:] = forward
    features = {name: value[ends[:, :, None], ends[:, None]] for name, value in evidence.features.items()}
    return Pairs(
        features, states, searched.fitting[ends].all(1), np.full(len(ends), case.source, dtype=object)
    )


def joined(parts: list[Pairs]) -> Pairs:
    features, states, fitting, sources = zip(*parts, strict=True)
    by_name = {name: torch.cat([part[name] for part in features]) for name in features[0]}
    return Pairs(by_name, torch.cat(states, 1), torch.cat(fitting), np.concatenate(sources))


def fit(pairs: Pairs, importance: Tensor, names: list[str]) -> list[dict[str, float]]:
    """The weights of `ONE_WAY` and `FEEDBACK`, of which only `names` are used."""
    tables = [
        {name: torch.zeros((), dtype=torch.float64, requires_grad=True) for name in table if name in names}
        for table in (ONE_WAY, FEEDBACK)
    ]
    weights = [weight for table in tables for weight in table.values()]
    optimiser = torch.optim.LBFGS(weights, max_iter=500, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        stated = state_logits(pairs.features, *tables)[..., 0, 1].log_softmax(0)
        total = -stated.where(pairs.states, -torch.inf).logsumexp(0) @ (importance / importance.sum())
        total = total + RIDGE * torch.stack(weights).square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    return [{name: round(weight.item(), 2) for name, weight in table.items()} for table in tables]


def weights_of(pairs: Pairs, real: Tensor) -> tuple[dict[str, tuple[float, float]], ...]:
    """Without the search's features every pair is an example, whether the model fits it or not."""

    def importance(used: Tensor) -> Tensor:
        simulated = torch.tensor(np.where(pairs.sources == "hidden driver", HIDDEN_DRIVER, 1)) * (
            used & ~real
        )
        return (
            REAL_SHARE * (used & real) / (used & real).sum() + (1 - REAL_SHARE) * simulated / simulated.sum()
        )

    searchless = list(ONE_WAY)[: list(ONE_WAY).index("edge odds")]
    columns = (
        fit(pairs, importance(pairs.fitting), list(ONE_WAY)),
        fit(pairs, importance(torch.ones_like(real)), searchless),
    )
    return tuple(
        {name: (first[name], second.get(name, 0.0)) for name in first}
        for first, second in zip(*columns, strict=True)
    )


if __name__ == "__main__":
    real_cases = development()
    found = joined(Parallel(-1)(delayed(pairs_of)(case) for case in [*simulations(), *real_cases]))
    is_real = torch.tensor(pd.Series(found.sources).isin([case.source for case in real_cases]).to_numpy())
    print(*weights_of(found, is_real), sep="\n")
