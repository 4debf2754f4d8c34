"""The seasonal-naive weight of `System.with_naive_weight`, on drifting coefficients, in forecasts only."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.inference.linear_system import System
from cfbench.models.ssm.parameters import ModelParameters


class NaiveWeight(NamedTuple):
    shares: Tensor  # [slots, series] 0 but in the slot of the series' own last season
    widening: Tensor  # [series] of the shocks, which the weight would otherwise damp

    @classmethod
    def of(cls, parameters: ModelParameters, share: float, season: int, horizon: int) -> NaiveWeight:
        """Series with other causes get no weight, as it would shrink those causes' effects."""
        cause, lag = parameters.terms.unbind(-1)
        own = cause == parameters.effects
        seasonal = own & (lag == season) & (own | (cause < 0)).all(0)
        lags, place = lag.where(own, season).unique(return_inverse=True)
        weights = torch.zeros(len(lags), len(parameters.effects)).scatter_add_(
            0, place, parameters.mean * own
        )
        system = System.alone(lags, weights.T)
        widening = system.with_naive_weight(share, season).with_variance_of(system, horizon).shocks.flatten()
        return cls(share * seasonal, widening.where(seasonal.any(0), 1.0))

    def applied(self, coefficients: Tensor) -> Tensor:
        """(1 − w) × the coefficients [slots, series, draws], plus w in the slot of the last season."""
        return torch.addcmul(self.shares[..., None], coefficients, 1 - self.shares.sum(0)[:, None])
