"""Linear systems with sparse lags, one for each group of series, and their exact forecast moments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench import pool
from cfbench.theory import lookback

SHOCK_VALUES_PER_CHUNK = 4_000_000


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
        return lookback.past_steps(self.lags, steps)

    def select(self, groups: slice | Tensor) -> System:
        return System(self.lags, *(tensor[groups] for tensor in self[1:]))

    def hedged(self, share: float | Tensor, lag: int) -> System:
        """With that share of each step, or those [groups, members], replaced by the value `lag` before."""
        share = torch.as_tensor(share, dtype=self.weights.dtype).expand_as(self.intercept)
        if not share.any():
            return self
        lags, place = torch.cat([self.lags, torch.tensor([lag])]).unique(return_inverse=True)
        groups, members = self.intercept.shape
        weights = self.weights.new_zeros(groups, members, len(lags), members)
        weights[:, :, place[:-1]] = (1 - share)[..., None, None] * self.weights
        weights[:, :, place[-1]] += share.diag_embed()
        return System(
            lags, weights, (1 - share) * self.intercept, (1 - share)[..., None] * self.levers, self.shocks
        )

    def as_unsure_as(self, other: System, steps: int) -> System:
        """With the shocks scaled to give the other's forecast variances, summed over `steps`."""
        wanted, found = (one.variance(steps).sum(1) for one in (other, self))
        return self._replace(shocks=self.shocks * (wanted / found).nan_to_num(1.0).sqrt()[..., None])

    def drive(self, covariates: Tensor) -> Tensor:
        """What a step gets besides its lags [groups, steps, members, paths].

        `covariates` is [groups, members, paths, steps, covariates].
        """
        return torch.einsum("gmptk,gmk->gtmp", covariates, self.levers) + self.intercept[:, None, :, None]

    def roll(self, start: Tensor | None, drive: Tensor, free: Tensor | None = None) -> Tensor:
        """Paths [groups, steps, members, paths], shaped as `drive`, after `start` at the `past` steps, or 0.

        Where `free` [groups, steps, members] is False, a value ignores its lags and is just its drive.
        """
        steps, weights = drive.shape[1], self.weights.flatten(2)
        before = len(self.past(steps))
        start = drive.new_zeros(len(drive), before, *drive.shape[2:]) if start is None else start
        assert start.shape[1] == before
        paths = torch.cat([start, drive], 1)
        for step, places in enumerate(lookback.places(self.lags, steps)):
            lagged = weights @ paths.index_select(1, places).flatten(1, 2)
            paths[:, before + step] += lagged if free is None else lagged * free[:, step, :, None]
        return paths[:, before:]

    def responses(self, steps: int) -> Tensor:
        """To each shock at step 0 [groups, steps, members, shocks]."""
        return self.roll(None, torch.nn.functional.pad(self.shocks[:, None], (0, 0, 0, 0, 0, steps - 1)))

    def explodes(self, steps: int) -> Tensor:
        """[groups], for unit shocks: whether one grows faster within `steps` than a trend would let it."""
        return ~(self.responses(steps).diagonal(dim1=2, dim2=3).abs().amax((1, 2)) <= 10 + steps)

    def forecast(self, start: Tensor, drive: Tensor, forced: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Paths as from `roll`, and the variance around them [groups, steps, members].

        `forced` [groups, steps, members] holds the values set by do(), and NaN elsewhere.
        """
        variance = self.variance(drive.shape[1], forced)
        if forced is None:
            return self.roll(start, drive), variance
        free = forced.isnan()
        return self.roll(start, drive.where(free[..., None], forced[..., None]), free), variance

    def variance(self, steps: int, forced: Tensor | None = None) -> Tensor:
        """Of the forecasts [groups, steps, members]."""
        variance = self.responses(steps).square().sum(-1).cumsum(1)
        if forced is not None and (touched := ~forced.isnan().flatten(1).all(1)).any():
            variance[touched] = self.select(touched)._variance_when_forced(forced[touched].isnan())
        return variance

    def _variance_when_forced(self, free: Tensor) -> Tensor:
        """Forcing breaks the symmetry in time, so each step's shocks are followed apart."""
        steps = free.shape[1]
        total = torch.zeros_like(free, dtype=torch.float64)
        per_origin = self.shocks.numel() * (len(self.past(steps)) + steps)
        for origins in pool.chunks(steps, SHOCK_VALUES_PER_CHUNK // per_origin):
            timing = (torch.arange(steps)[:, None] == torch.arange(steps)[origins]).double()
            drive = torch.einsum("to,gij->gtioj", timing, self.shocks).flatten(3) * free[..., None]
            total += self.roll(None, drive, free).square().sum(-1)
        return total
