"""Sparse linear structural equations with same-period edges and coefficients that vary over time.

x_i[t] = Σ_k b_ik[t] x_cause(i,k)[t − lag(i,k)] + shock_i[t]
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.inference.rollout import past_steps, rollout

CONSTANT = -1  # the `cause` of a slot that holds an intercept, or nothing


class Structure(NamedTuple):
    """Equation i explains variable i by a few slots. Variables past the last equation are exogenous."""

    cause: Tensor  # [slots, equations] int64
    lag: Tensor  # [slots, equations] int64; the edges of lag 0 form no cycle

    def depth(self) -> int:
        """The number of edges on the longest same-period path between equations."""
        equations = self.cause.shape[1]
        linked = (self.lag == 0) & (self.cause != CONSTANT) & (self.cause < equations)
        causes, depths = self.cause.where(linked, 0), self.cause.new_zeros(equations)
        for depth in range(equations):
            depths = ((depths[causes] + 1) * linked).amax(0)
            if depths.max() == depth:
                return depth
        raise ValueError("The same-period edges form a cycle.")

    def roll(
        self,
        history: Tensor,
        forced: Tensor,
        coefficients: Callable[[int], Tensor],
        shocks: Tensor,
        limits: tuple[Tensor, Tensor] | None = None,
    ) -> Tensor:
        """The next values, shaped as `shocks` [steps, equations, batch].

        history: [at least the largest lag, variables, batch or 1].
        forced: [steps, variables, batch or 1], NaN where free.
        coefficients: from a step to its [slots, equations, batch].
        """
        at = lru_cache(maxsize=1)(coefficients)  # a step takes several sweeps
        start = history[past_steps(self.lag, len(shocks))]
        # One more exogenous variable, always 1, serves the intercepts.
        start, forced = (torch.nn.functional.pad(one, (0, 0, 0, 1), value=1.0) for one in (start, forced))
        return rollout(
            lambda step, lagged: lagged.mul_(at(step)).sum(0),
            self.lag,
            start,
            shocks,
            forced,
            causes=self.cause % forced.shape[1],
            sweeps=self.depth() + 1,
            limits=limits,
        )


def impulse_responses(coefficients: Tensor, horizon: int) -> Tensor:
    """Θ_h = (I − B_0)⁻¹ Σ_k B_k Θ_h−k with Θ_0 = (I − B_0)⁻¹, for h up to `horizon` (Lütkepohl 2005, 9.4).

    From [batch, lag, effect, cause], with lag 0 first, to [batch, step, effect, cause].
    """
    identity = torch.eye(coefficients.shape[-1], dtype=coefficients.dtype)
    impact = torch.linalg.inv(identity - coefficients[:, 0])
    reduced = (impact[:, None] @ coefficients[:, 1:]).transpose(0, 1)  # [lags, batch, effect, cause]
    shocks = torch.cat([impact[None], impact.new_zeros(horizon, *impact.shape)])
    lags = torch.arange(1, len(reduced) + 1)
    return rollout(lambda _, lagged: (reduced[: len(lagged)] @ lagged).sum(0), lags, None, shocks).transpose(
        0, 1
    )
