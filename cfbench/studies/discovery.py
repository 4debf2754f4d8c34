"""The simulation study of Huang et al. (2019): edges found and nowcast error, by the number of rows."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from cfbench import pool, progress
from cfbench.data.simulators.drifting_graph import DriftingSystem, RandomSystems
from cfbench.discovery.saem import saem
from cfbench.errors import InputError, require_count
from cfbench.models.ssm.search import Graph
from cfbench.models.ssm.settings import LEAST_ROWS, MAX_ROWS, MAX_SAEM_TERMS, Dynamics, Edge, GraphSpace
from cfbench.randomness import numpy_stream
from cfbench.studies.nowcasters import OURS, NowcastTask, nowcasts

SETTINGS = {"only coefficients change": False, "variances change too": True}
RESAMPLES = 2000


def edges_of(graph: Graph) -> set[Edge]:
    return {(cause, fit.family.effect, lag) for fit in graph.fits for cause, lag in fit.family.causes}


def f1_terms(found: Collection[object], true: Collection[object]) -> tuple[int, int]:
    """F1 is the first over the second; over several systems, their sums. A reversed edge is wrong."""
    return 2 * len(set(found) & set(true)), len(found) + len(true)


def pooled(terms: np.ndarray, seed: int = 0) -> tuple[float, float, float]:
    """The ratio of the column sums of `terms` [systems, 2], with a 95% bootstrap interval over systems."""
    sums = terms[numpy_stream(seed, "systems").integers(len(terms), size=(RESAMPLES, len(terms)))].sum(1)
    with np.errstate(invalid="ignore"):
        low, high = np.quantile(np.nan_to_num(sums[:, 0] / sums[:, 1], nan=1), [0.025, 0.975])
        return float(np.nan_to_num(terms[:, 0].sum() / terms[:, 1].sum(), nan=1)), float(low), float(high)


@dataclass(frozen=True)
class DiscoveryStudy:
    sizes: Sequence[int] = (500, 1000, 1500, 2000)
    systems: int = 10
    variables: int = 5
    nowcast_rows: int = 10
    window: int = 40
    saem_iterations: int | None = None

    def __post_init__(self) -> None:
        if np.ndim(self.sizes) != 1 or not len(self.sizes):
            raise InputError(f"study.sizes must be a list, as in [500,1000], not {self.sizes!r}.")
        for size in self.sizes:
            require_count("Each of study.sizes", size, LEAST_ROWS, MAX_ROWS)
        require_count("study.systems", self.systems)
        require_count("study.variables", self.variables, 2, MAX_SAEM_TERMS)
        require_count("study.nowcast_rows", self.nowcast_rows)
        require_count("study.window", self.window, least=10)
        if self.saem_iterations is not None:
            require_count("study.saem_iterations", self.saem_iterations, least=4)

    def run(self, seed: int) -> dict[str, pd.DataFrame]:
        rows = []
        with pool.workers(), progress.task("Systems", 2 * self.systems * len(self.sizes)) as advance:
            for (setting, changing), index in product(SETTINGS.items(), range(self.systems)):
                # Every size ends at the same rows of the same system, so that sizes differ in nothing else.
                steps = max(self.sizes) + self.nowcast_rows
                system = RandomSystems(self.variables, steps, changing_variances=changing).draw(
                    seed, setting, index
                )
                for size in self.sizes:
                    rows += [(setting, size, index, *row) for row in self._scores(system, size, seed)]
                    advance(1)
        keys = ["setting", "rows", "metric", "method"]
        scores = pd.DataFrame(
            rows, columns=["setting", "rows", "system", "metric", "method", "numerator", "denominator"]
        )
        summary = []
        for key, group in scores.groupby(keys, sort=False):
            values = np.array(pooled(group[["numerator", "denominator"]].to_numpy(), seed))
            summary.append((*key, *(values if key[2] == "f1" else values**0.5)))
        return {
            "summary.csv": pd.DataFrame(summary, columns=[*keys, "value", "low", "high"]),
            "systems.csv": scores,
        }

    def _scores(self, system: DriftingSystem, size: int, seed: int) -> list[tuple[str, str, float, float]]:
        """Nowcast errors are in each variable's standard deviations."""
        task = NowcastTask(
            system.values[-size - self.nowcast_rows :], size, range(self.variables), 0, self.window, seed
        )
        graphs = {OURS: task.graph}
        if self.saem_iterations:
            space, gaussian = GraphSpace(self.variables, 0), Dynamics(noise="gaussian")
            (graphs["poster's estimator"],) = saem(
                [task.training], space, gaussian, self.saem_iterations, seed
            )
        scores = [
            ("f1", name, *map(float, f1_terms(edges_of(graph), system.paths())))
            for name, graph in graphs.items()
        ]
        for name, values in nowcasts(task).items():
            errors = (values - task.values[size:]) / system.values.std(0)
            scores.append(("nowcast_rmse", name, float(errors.square().sum()), errors.numel()))
        return scores  # type: ignore[return-value]
