"""The nowcast of Huang et al. (2019) and five baselines, on the other variables, lags and an intercept."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cfbench.discovery.ordering import in_fixed_order
from cfbench.discovery.posterior import sample_paths
from cfbench.models.ssm.families import WarmStart, fit_families
from cfbench.models.ssm.nowcast import density_of, metropolis_hastings, next_equations
from cfbench.models.ssm.parameters import ModelParameters
from cfbench.models.ssm.search import Graph, search
from cfbench.models.ssm.settings import Dynamics, GraphSpace
from cfbench.models.ssm.table import INTERCEPT, Family, LaggedTable, RegressionBatch
from cfbench.randomness import stream

OURS = "causal SSM"
FOLDS, PENALTIES = 5, 30
GP_ROWS = 500  # the latest; its cost is cubic


@dataclass(frozen=True)
class NowcastTask:
    """Nowcast each target in each row from `first` on. Methods are fitted on the rows before `first`."""

    values: Tensor  # [time, variables], without gaps
    first: int
    targets: Sequence[int]
    lags: int
    window: int  # of the windowed Lasso
    seed: int

    @cached_property
    def graph(self) -> Graph:
        space = GraphSpace(self.values.shape[1], self.lags)
        estimator = partial(search, dynamics=Dynamics(), seed=self.seed)
        return in_fixed_order(estimator, self.values[: self.first], self.training.scaling, space)

    @cached_property
    def training(self) -> LaggedTable:
        return LaggedTable.whole(self.values[: self.first], self.lags)

    @cached_property
    def table(self) -> LaggedTable:
        return LaggedTable.whole(self.values, self.lags, self.training.scaling)

    @cached_property
    def full_families(self) -> list[Family]:
        """Each target on everything else, with every coefficient drifting."""
        terms = GraphSpace(self.values.shape[1], self.lags).terms
        return [Family(target).having(*terms, drifting=True).without((target, 0)) for target in self.targets]

    def up_to_each_row(self, parameters: ModelParameters) -> Iterator[RegressionBatch]:
        design = parameters.design(self.table)
        return (design.rows(slice(row + 1)) for row in range(self.first, len(self.values)))

    def regressions(self) -> tuple[Tensor, Tensor]:
        """Standardised inputs [targets, time, inputs] and outputs [targets, time], for rows with all lags."""
        families = [family.without(INTERCEPT) for family in self.full_families]
        columns = self.table.design(families).columns[self.lags :].double().permute(2, 0, 1)
        return columns[..., 1:], columns[..., 0]


def nowcasts(task: NowcastTask) -> dict[str, Tensor]:
    """Each method's nowcasts [rows, targets], in the units of `task.values`."""
    loc, scale = (part[list(task.targets)] for part in task.training.scaling[:2])
    return {name: loc + scale * method(task) for name, method in METHODS.items()}


def causal_ssm(task: NowcastTask) -> Tensor:
    parameters, generator = (
        sample_paths(task.training, task.graph.fits, Dynamics(), task.seed)[1],
        stream(task.seed, "nowcast"),
    )
    densities = (
        density_of(parameters, design, task.targets, generator) for design in task.up_to_each_row(parameters)
    )
    return torch.stack([metropolis_hastings(density, generator).mean(1) for density in densities])


def drifting_regression(task: NowcastTask, dynamics: Dynamics) -> Tensor:
    fits = fit_families(task.training, dict.fromkeys(task.full_families, WarmStart()), dynamics)
    parameters = sample_paths(task.training, fits, dynamics, task.seed)[1]
    rows = [
        (next_equations(parameters, design, None)[0][..., 0] * design.columns[-1, 1:]).sum(0)
        for design in task.up_to_each_row(parameters)
    ]
    return torch.stack(rows)


def rolling_lasso(task: NowcastTask, windowed: bool) -> Tensor:
    """scikit-learn's, refitted for each row. Contiguous folds choose the penalty."""
    from sklearn.linear_model import LassoCV

    def nowcast(inputs: np.ndarray, outputs: np.ndarray, row: int) -> float:
        past = slice(max(0, row - task.window) if windowed else 0, row)
        return (
            LassoCV(alphas=PENALTIES, cv=FOLDS).fit(inputs[past], outputs[past]).predict(inputs[row, None])[0]
        )

    rows = range(task.first - task.lags, len(task.values) - task.lags)
    return _for_each_target(task, lambda inputs, outputs: [nowcast(inputs, outputs, row) for row in rows])


def fixed_gaussian_process(task: NowcastTask) -> Tensor:
    """scikit-learn's, with a squared-exponential kernel fitted by its marginal likelihood."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    first = task.first - task.lags
    past = slice(max(0, first - GP_ROWS), first)

    def nowcast(inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        kernel = 1.0 * kernels.RBF(math.sqrt(inputs.shape[1])) + kernels.WhiteKernel()
        return (
            GaussianProcessRegressor(kernel, normalize_y=True)
            .fit(inputs[past], outputs[past])
            .predict(inputs[first:])
        )

    return _for_each_target(task, nowcast)


def _for_each_target(task: NowcastTask, nowcast: Callable[[np.ndarray, np.ndarray], Any]) -> Tensor:
    from sklearn.exceptions import ConvergenceWarning

    inputs, outputs = (part.numpy() for part in task.regressions())
    # A variable without causes sends a kernel's length to its bound, which is the right answer.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return torch.from_numpy(np.array(list(map(nowcast, inputs, outputs)))).T


METHODS: dict[str, Callable[[NowcastTask], Tensor]] = {
    OURS: causal_ssm,
    "Lasso": partial(rolling_lasso, windowed=False),
    "windowed Lasso": partial(rolling_lasso, windowed=True),
    "Gaussian process": fixed_gaussian_process,
    "Kalman filter": partial(drifting_regression, dynamics=Dynamics(volatility_order=0, noise="gaussian")),
    "SSM without the graph": partial(drifting_regression, dynamics=Dynamics()),
}
