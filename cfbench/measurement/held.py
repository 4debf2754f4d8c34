"""β: the effect of one step's change in a column, with every later value of the levers held.

After a surprise the lever goes on along its path π, and others may follow. So for each measured column

    θ = Σ_levers β ∗ π

which is solved for all of them at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.data.groups import SeriesGroups, groupings
from cfbench.data.panel import Panel
from cfbench.measurement.measured import Measured
from cfbench.measurement.sources import Finding, Sources
from cfbench.measurement.variables import Variable
from cfbench.preprocessing.effects import between_series_variance

FALSE_LAGS = 0.01  # the chance of keeping a later step of an effect that has none


class HeldEffect(NamedTuple):
    finding: Finding
    measured: Measured
    beta: Tensor  # [steps], pooled over series
    covariance: Tensor  # [steps, steps]

    def clear_lags(self) -> Tensor:
        """β up to its last step that stands out, or whole if the sum of the rest does.

        A lasting change sums β, so steps that are only noise would add their errors up. Near lags are the
        likelier: lag k is tested at the share 1 ÷ k(k + 1) of `FALSE_LAGS`, and the sum at what is left.
        """
        steps, clusters = len(self.beta), self.measured.clusters

        def stands_out(lags: slice, share: float) -> bool:
            least = clusters.quantile(1 - share * FALSE_LAGS / 2)
            return bool(self.beta[lags].sum().square() > least**2 * self.covariance[lags, lags].sum())

        reach = 1 + max(
            (k for k in range(1, steps) if stands_out(slice(k, k + 1), 1 / (k * (k + 1)))), default=0
        )
        return self.beta if stands_out(slice(reach, None), 1 / steps) else self.beta[:reach]

    def multiples(self, panel: Panel) -> Tensor:
        """Each series' β ÷ the pooled one [series], as random effects of its groups and of itself."""
        departures, weights = self.measured.cells.double().nan_to_num(0.0, 0.0, 0.0)
        total = departures.new_zeros(panel.series)
        for name in groupings(panel):
            groups = SeriesGroups.of(panel, [name])
            total += _shrunk(groups.sums(departures - total[:, None] * weights), groups.sums(weights))[
                groups.codes
            ]
        return 1 + total + _shrunk(departures - total[:, None] * weights, weights)


def held_effects(sources: Sources, variables: Sequence[Variable]) -> dict[Variable, HeldEffect]:
    """Of those that can be measured, and of the levers that follow them."""
    found: dict[Variable, tuple[Finding, Measured]] = {}
    waiting = list(variables)
    for variable in waiting:
        if isinstance((finding := sources.best(variable)).measured, Measured):
            found[variable] = (finding, finding.measured)
            waiting += [other for other in finding.along if other not in waiting]
    if not found:
        return {}
    steps, identity = sources.steps, torch.eye(sources.steps, dtype=torch.float64)

    def paths(finding: Finding, measured: Measured) -> Tensor:
        moving = (finding.variable, *finding.along)
        return torch.cat(
            [toeplitz(lever_path(measured, v)) if v in moving else 0 * identity for v in found], 1
        )

    inverse = torch.linalg.inv_ex(torch.cat([paths(*one) for one in found.values()])).inverse
    betas = (inverse @ torch.cat([measured.theta for _, measured in found.values()])).split(steps)
    errors = []  # of θ − β ∗ π, by the largest of its covariances
    for beta, (_, measured) in zip(betas, found.values(), strict=True):
        jacobian = torch.cat([identity, -toeplitz(beta)], 1)
        covariances = (jacobian @ measured.covariances @ jacobian.T).nan_to_num(0.0)
        errors.append(covariances[covariances.diagonal(0, 1, 2).sum(1).argmax()])
    error = torch.block_diag(*errors)
    return {
        variable: HeldEffect(*found[variable], beta, rows @ error @ rows.T)
        for variable, beta, rows in zip(found, betas, inverse.split(steps), strict=True)
        if beta.isfinite().all()
    }


def lever_path(measured: Measured, lever: Variable) -> Tensor:
    """π [steps]. The target's last value moves once."""
    return measured.paths[lever] if lever.column else torch.eye(len(measured.theta), dtype=torch.float64)[0]


def toeplitz(path: Tensor) -> Tensor:
    """The matrix of the convolution Σ_{k≤h} β_k path_{h−k}."""
    steps = torch.arange(len(path))
    return path[steps[:, None] - steps].tril()


def _shrunk(departures: Tensor, weights: Tensor) -> Tensor:
    """[units] from cells [units, blocks]: each unit's departure × τ² ÷ (τ² + its sampling variance)."""
    total = weights.sum(1)
    estimate = (departures.sum(1) / total).nan_to_num(0.0)
    scatter = (departures - estimate[:, None] * weights).square().sum(1)
    # A unit with few surprises fits them well by chance, so it gets no less than the usual noise.
    variance = (scatter.maximum(total * scatter.sum() / total.sum()) / total.square()).nan_to_num(torch.inf)
    between = between_series_variance(estimate[:, None], variance[:, None])
    return (estimate * between / (between + variance)).nan_to_num(0.0)
