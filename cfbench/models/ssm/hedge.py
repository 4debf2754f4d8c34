"""The SSM's hedge (see `models.validation`). It acts on the way forwards only, never on the filter."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.models.ssm.laws import ModelParameters
from cfbench.theory.linear_system import System


class Hedge(NamedTuple):
    shares: Tensor  # [slots, series] 0 but in the slot of the series' own last season
    widening: Tensor  # [series] of the shocks, which the hedge would otherwise damp

    @classmethod
    def of(cls, laws: ModelParameters, share: float, season: int, horizon: int) -> Hedge:
        """It leaves out series with other causes, whose effects it would shrink."""
        cause, lag = laws.terms.unbind(-1)
        own = cause == laws.effects
        seasonal = own & (lag == season) & (own | (cause < 0)).all(0)
        lags, place = lag.where(own, season).unique(return_inverse=True)
        weights = torch.zeros(len(lags), len(laws.effects)).scatter_add_(0, place, laws.mean * own)
        system = System.alone(lags, weights.T)
        widening = system.hedged(share, season).as_unsure_as(system, horizon).shocks.flatten()
        return cls(share * seasonal, widening.where(seasonal.any(0), 1.0))

    def applied(self, coefficients: Tensor) -> Tensor:
        """From and to [slots, series, draws]."""
        return torch.addcmul(self.shares[..., None], coefficients, 1 - self.shares.sum(0)[:, None])
