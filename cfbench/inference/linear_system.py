"""Vector autoregressions with sparse lags, one for each group of series, and their exact forecast moments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench import pool
from cfbench.inference.rollout import past_steps, rollout

SHOCK_VALUES_PER_CHUNK = 4_000_000
DAMPINGS = (0.995, 0.99, 0.97, 0.9, 0.5)


class System(NamedTuple):
    """x[t] = Σ weights[lag] x[t - lag] + intercept + levers · covariates[t] + shocks · noise[t]"""

    lags: Tensor  # [lags] int64
    weights: Tensor  # [groups, effect, lags, cause]
    intercept: Tensor  # [groups, members]
    levers: Tensor  # [groups, members, covariates]
    shocks: Tensor  # [groups, members, members]: a square root of the noise covariance

    @classmethod
    def alone(cls, lags: Tensor, weights: Tensor) -> System:
        """Each series on its own lags, with `weights` [series, lags] and unit shocks."""
        ones = weights.new_ones(len(weights), 1, 1)
        return cls(lags, weights[:, None, :, None], ones[:, 0], ones, ones)

    @classmethod
    def joined(cls, systems: Sequence[System]) -> System:
        """The groups of systems that share their lags."""
        return cls(systems[0].lags, *map(torch.cat, list(zip(*systems, strict=True))[1:]))

    @property
    def reach(self) -> int:
        return int(self.lags.max())

    def past(self, steps: int) -> Tensor:
        """The steps that a forecast starts from; the latest is -1."""
        return past_steps(self.lags, steps)

    def select(self, groups: slice | Tensor) -> System:
        return System(self.lags, *(tensor[groups] for tensor in self[1:]))

    def with_naive_weight(self, share: float | Tensor, lag: int) -> System:
        """x[t] = (1 − w) × the system's mean + w × x[t − lag] + shock. w may be [groups, members]."""
        share = torch.as_tensor(share, dtype=self.weights.dtype, device=self.weights.device)
        share = share.expand_as(self.intercept)
        if not share.any():
            return self
        lags, place = torch.cat([self.lags, self.lags.new_tensor([lag])]).unique(return_inverse=True)
        groups, members = self.intercept.shape
        weights = self.weights.new_zeros(groups, members, len(lags), members)
        weights[:, :, place[:-1]] = (1 - share)[..., None, None] * self.weights
        weights[:, :, place[-1]] += share.diag_embed()
        return System(
            lags, weights, (1 - share) * self.intercept, (1 - share)[..., None] * self.levers, self.shocks
        )

    def with_variance_of(self, other: System, steps: int) -> System:
        """With the shocks scaled to give the other's forecast variances, summed over `steps`."""
        wanted, found = (one.variance(steps).sum(1) for one in (other, self))
        return self._replace(shocks=self.shocks * (wanted / found).nan_to_num(1.0).sqrt()[..., None])

    def drive(self, covariates: Tensor) -> Tensor:
        """What a step gets besides its lags [groups, steps, members, paths].

        `covariates` is [groups, members, paths, steps, covariates].
        """
        return torch.einsum("gmptk,gmk->gtmp", covariates, self.levers) + self.intercept[:, None, :, None]

    def roll(self, start: Tensor | None, drive: Tensor, forced: Tensor | None = None) -> Tensor:
        """Paths [groups, steps, members, paths], shaped as `drive`, after `start` at the `past` steps, or 0.

        `forced` [groups, steps, members] holds the values set by do(), and NaN elsewhere.
        """
        weights, members = self.weights.flatten(2), self.weights.shape[1]

        def equations(_step: int, lagged: Tensor) -> Tensor:
            return weights[..., : len(lagged) * members] @ lagged.transpose(0, 1).flatten(1, 2)

        start = None if start is None else start.transpose(0, 1)
        forced = None if forced is None else forced.transpose(0, 1)[..., None]
        return rollout(equations, self.lags, start, drive.transpose(0, 1), forced).transpose(0, 1)

    def responses(self, steps: int) -> Tensor:
        """The impulse responses Ψ_k Σ_ε^½ [groups, steps, members, shocks]."""
        return self.roll(None, torch.nn.functional.pad(self.shocks[:, None], (0, 0, 0, 0, 0, steps - 1)))

    def explodes(self, steps: int) -> Tensor:
        """[groups]: whether a response to a unit shock exceeds 10 + `steps`, more than a linear trend's."""
        return ~(self.responses(steps).diagonal(dim1=2, dim2=3).abs().amax((1, 2)) <= 10 + steps)

    def damped(self, steps: int) -> System:
        """An explosive group's lag k is multiplied by cᵏ, which multiplies its roots by c."""
        system = self._replace(shocks=torch.ones_like(self.intercept).diag_embed())
        for damping in DAMPINGS:
            if not (explodes := system.explodes(steps)).any():
                break
            weights = system.weights * damping ** self.lags[:, None]
            system = system._replace(weights=weights.where(explodes[:, None, None, None], system.weights))
        return system._replace(shocks=self.shocks)

    def variance(self, steps: int, forced: Tensor | None = None) -> Tensor:
        """The diagonal of Σ_k Ψ_k Σ_ε Ψ_kᵀ [groups, steps, members], from the impulse responses Ψ."""
        variance = self.responses(steps).square().sum(-1).cumsum(1)
        if forced is not None and (touched := ~forced.isnan().flatten(1).all(1)).any():
            variance[touched] = self.select(touched)._variance_when_forced(forced[touched].isnan())
        return variance

    def _variance_when_forced(self, free: Tensor) -> Tensor:
        """Under do() the response to a shock depends on its step, so each step's shocks are rolled out."""
        steps = free.shape[1]
        times = torch.arange(steps, device=free.device)
        total = torch.zeros_like(free, dtype=torch.float64)
        per_origin = self.shocks.numel() * (len(self.past(steps)) + steps)
        for origins in pool.chunks(steps, SHOCK_VALUES_PER_CHUNK // per_origin):
            timing = (times[:, None] == times[origins]).double()
            drive = torch.einsum("to,gij->gtioj", timing, self.shocks).flatten(3)
            total += (
                self.roll(None, drive, torch.zeros_like(total).masked_fill(free, torch.nan)).square().sum(-1)
            )
        return total
