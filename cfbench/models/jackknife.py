"""The delete-a-group jackknife (Kott 2001), from which an effect gets its confidence interval.

    variance = (G − 1) / G × Σ_g (effect without group g − the mean of those)²

A group is some blocks of dates in all series at once, so shocks that the series share count once.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.data.panel import Panel
from cfbench.inference.placement import HOST
from cfbench.preprocessing.levers import Levers
from cfbench.preprocessing.target import TargetTransform
from cfbench.randomness import stream

GROUPS = 20
BLOCKS_IN_A_GROUP = 2  # so that a series that starts late is still in most groups


class Deletion(NamedTuple):
    weights: Tensor  # [1, time]: 0 on the group's dates, and otherwise 1
    group: int
    groups: int

    def normals(self, *shape: int) -> Tensor:
        """Draws whose jackknife variance is 1 and whose mean is 0, for an error that no deletion shows."""
        draws = torch.randn(shape, generator=stream("jackknife", self.group // 2), dtype=torch.float64)
        return draws * self._unit()

    def levers(
        self, levers: Levers, train: Panel, transform: TargetTransform, device: torch.device = HOST
    ) -> tuple[Levers, Tensor]:
        """The levers and their effects [series, features] without this group.

        Refits bend a column in opposite ways, so the jackknife also spans the choice between it and its log.
        """
        levers = levers._replace(coding=levers.coding.bent(self._unit())).reshaped(
            train, transform, self.weights
        )
        normals = self.normals(train.series, len(levers.has_lags))
        return levers, levers.effects(train, transform, self.weights, normals, device)

    def _unit(self) -> float:
        return (-1) ** self.group / (self.groups - 1) ** 0.5


def deletions(train: Panel) -> list[Deletion]:
    length = train.typical_length()
    groups, block = min(GROUPS, length - length % 2), max(length // (GROUPS * BLOCKS_IN_A_GROUP), 1)
    group = torch.arange(train.length).flip(0) // block % groups
    return [Deletion((group != at).double()[None], at, groups) for at in range(groups)]


def least_squares(inputs: Tensor, target: Tensor, weights: Tensor, fitted: Tensor) -> Tensor:
    """Coefficients [series, columns] from inputs [series, columns, time] and a target [series, time].

    β = fitted + (XᵀWX + Λ)⁻¹ XᵀW (y − X fitted). A penalty would bias an interval, so Λ matters only where
    a series has hardly more rows than columns.
    """
    weighted = inputs * weights[:, None]
    gram, rows = weighted @ inputs.mT, (weights > 0).sum(1, keepdim=True)
    ridge = (inputs.shape[1] / rows.clamp(min=1)) ** 4 * gram.diagonal(dim1=1, dim2=2) + 1e-8 * (1 + rows)
    residuals = target - (fitted[:, None] @ inputs)[:, 0]
    return fitted + torch.linalg.solve(gram + ridge.diag_embed(), weighted @ residuals[..., None])[..., 0]
