"""The poster's nowcast and its five baselines. Each gets the other variables, the lags and an intercept."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor

from cfbench.models.ssm.discovery import find_graph
from cfbench.models.ssm.families import Start, fit_families
from cfbench.models.ssm.laws import ModelParameters
from cfbench.models.ssm.nowcast import density_of, metropolis_hastings, next_equations
from cfbench.models.ssm.posterior import sample_paths
from cfbench.models.ssm.request import Request
from cfbench.models.ssm.search import Graph
from cfbench.models.ssm.settings import Dynamics, Space
from cfbench.models.ssm.table import INTERCEPT, Family, LaggedTable, RegressionBatch
from cfbench.randomness import stream
from cfbench.theory.elastic_net import solve_elastic_net

OURS = "causal SSM"
FOLDS, PENALTIES = 5, 30
GP_ROWS = 500  # the latest; its cost is cubic


@dataclass(frozen=True)
class Task:
    """Nowcast each target in each row from `first` on. Methods are fitted on the rows before `first`."""

    values: Tensor  # [time, variables], without gaps
    first: int
    targets: Sequence[int]
    lags: int
    window: int  # of the windowed Lasso
    seed: int

    @cached_property
    def graph(self) -> Graph:
        space = Space(self.values.shape[1], self.lags)
        return find_graph(self.values[: self.first], space, Request(lags=self.lags, seed=self.seed))

    @cached_property
    def training(self) -> LaggedTable:
        return LaggedTable.whole(self.values[: self.first], self.lags)

    @cached_property
    def table(self) -> LaggedTable:
        return LaggedTable.whole(self.values, self.lags, self.training.scaling)

    @cached_property
    def full_families(self) -> list[Family]:
        """Each target on everything else, with every coefficient drifting."""
        terms = Space(self.values.shape[1], self.lags).terms
        return [Family(target).having(*terms, drifting=True).without((target, 0)) for target in self.targets]

    def up_to_each_row(self, laws: ModelParameters) -> Iterator[RegressionBatch]:
        design = laws.design(self.table)
        return (design.rows(slice(row + 1)) for row in range(self.first, len(self.values)))

    def regressions(self) -> tuple[Tensor, Tensor]:
        """Standardised inputs [targets, time, inputs] and outputs [targets, time], for rows with all lags."""
        families = [family.without(INTERCEPT) for family in self.full_families]
        columns = self.table.design(families).columns[self.lags :].double().permute(2, 0, 1)
        return columns[..., 1:], columns[..., 0]


def nowcasts(task: Task) -> dict[str, Tensor]:
    """Each method's nowcasts [rows, targets], in the units of `task.values`."""
    centre, spread = (part[list(task.targets)] for part in task.training.scaling[:2])
    return {name: centre + spread * method(task) for name, method in METHODS.items()}


def causal_ssm(task: Task) -> Tensor:
    laws, generator = (
        sample_paths(task.training, task.graph.fits, Dynamics(), task.seed)[1],
        stream(task.seed, "nowcast"),
    )
    densities = (density_of(laws, design, task.targets, generator) for design in task.up_to_each_row(laws))
    return torch.stack([metropolis_hastings(density, generator).mean(1) for density in densities])


def drifting_regression(task: Task, dynamics: Dynamics) -> Tensor:
    fits = fit_families(task.training, dict.fromkeys(task.full_families, Start()), dynamics)
    laws = sample_paths(task.training, fits, dynamics, task.seed)[1]
    rows = [
        (next_equations(laws, design, None)[0][..., 0] * design.columns[-1, 1:]).sum(0)
        for design in task.up_to_each_row(laws)
    ]
    return torch.stack(rows)


def rolling_lasso(task: Task, windowed: bool) -> Tensor:
    inputs, outputs = task.regressions()
    rows = []
    for row in range(task.first - task.lags, outputs.shape[1]):
        past = slice(max(0, row - task.window) if windowed else 0, row)
        rows.append(lasso(inputs[:, past], outputs[:, past], inputs[:, row]))
    return torch.stack(rows)


def lasso(inputs: Tensor, outputs: Tensor, new: Tensor) -> Tensor:
    """Predictions [problems] at `new` [problems, inputs]. Contiguous folds choose the penalty."""
    problems, rows, width = inputs.shape
    held_out = (
        torch.arange(rows) * FOLDS // rows == torch.arange(FOLDS + 1)[:, None]
    )  # the last fold is empty
    weights = (~held_out).double() / (~held_out).sum(1, keepdim=True)
    x = inputs[:, None] - (weights @ inputs)[:, :, None]  # [problems, folds, rows, inputs]
    y = outputs[:, None] - (outputs @ weights.T)[..., None]
    gram, moment = (x.mT * weights[:, None]) @ x, (x * (weights * y)[..., None]).sum(2)
    penalties = moment[:, -1].abs().amax(1)[:, None, None] * torch.logspace(
        0, -3, PENALTIES, dtype=torch.float64
    )
    l1 = penalties.expand(-1, FOLDS + 1, -1).flatten()
    moments = moment.flatten(0, 1).T.repeat_interleave(PENALTIES, 1)
    solved = solve_elastic_net(gram.flatten(0, 1).permute(1, 2, 0), moments, l1, 0 * l1, 0 * moments)
    slopes = solved.view(width, problems, FOLDS + 1, PENALTIES).permute(1, 2, 0, 3)
    best = ((y[..., None] - x @ slopes).square() * held_out[..., None]).sum((1, 2)).argmin(1)
    return outputs.mean(1) + ((new - inputs.mean(1)) * slopes[torch.arange(problems), -1, :, best]).sum(1)


def fixed_gaussian_process(task: Task) -> Tensor:
    inputs, outputs = task.regressions()
    first = task.first - task.lags
    past = slice(max(0, first - GP_ROWS), first)
    return gaussian_process(inputs[:, past], outputs[:, past], inputs[:, first:]).T


def gaussian_process(inputs: Tensor, outputs: Tensor, new: Tensor) -> Tensor:
    """Predictions [problems, rows] at `new` [problems, rows, inputs], with a squared-exponential kernel.

    Its length and the signal-to-noise ratio maximise the marginal likelihood over a grid.
    """
    level, ratios = (
        outputs.mean(1, keepdim=True),
        torch.logspace(-3, 4, 29, dtype=torch.float64)[:, None, None],
    )
    among, towards = torch.cdist(inputs, inputs).square(), torch.cdist(new, inputs).square()
    evidence, predictions = [], []
    for length in (factor * math.sqrt(inputs.shape[2]) for factor in (0.3, 0.6, 1.2, 2.5, 5, 10)):
        spread, axes = torch.linalg.eigh((among / (-2 * length**2)).exp())
        rotated, variances = ((outputs - level)[:, None] @ axes)[:, 0], 1 + ratios * spread.clamp(min=0)
        evidence.append(
            -outputs.shape[1] * (rotated.square() / variances).sum(2).log() - variances.log().sum(2)
        )
        reach = (towards / (-2 * length**2)).exp() @ axes
        predictions.append(torch.einsum("pri,gpi->gpr", reach, ratios * rotated / variances))
    return level + torch.cat(predictions)[torch.cat(evidence).argmax(0), torch.arange(len(inputs))]


METHODS: dict[str, Callable[[Task], Tensor]] = {
    OURS: causal_ssm,
    "Lasso": partial(rolling_lasso, windowed=False),
    "windowed Lasso": partial(rolling_lasso, windowed=True),
    "Gaussian process": fixed_gaussian_process,
    "Kalman filter": partial(drifting_regression, dynamics=Dynamics(volatility_order=0, noise="gaussian")),
    "SSM without the graph": partial(drifting_regression, dynamics=Dynamics()),
}
