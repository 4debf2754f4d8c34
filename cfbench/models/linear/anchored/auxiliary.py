"""The future of what a series reads beside its own past: its past covariates, and the series that drive it.

    z[t] = Σ_k A_k z[t − k] + Σ_k B_k x[t − k] + c + noise[t]

z is the series and those inputs, and x its levers. This small VARX forecasts the inputs, so an effect that
passes through them reaches the series. A lever's own step is left out, as whoever set it may have seen z[t].
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench.inference.linear_system import System
from cfbench.models.linear.groups import MAX_ROWS, GroupedSeries
from cfbench.preprocessing.effects import ridged
from cfbench.preprocessing.lags import LagFeatures

LEAST_ORDER = 2
BORROWED = 1.0  # each series' fit also rests on so many typical series' rows
FARTHEST = 20.0  # in its deviations, that an input's forecast may go


class AuxiliaryVAR(NamedTuple):
    lags: tuple[int, ...]
    reach: int  # of the levers
    coefficients: Tensor  # [series, regressors, 1 + inputs]: for z's lags, for x's, and c
    shocks: Tensor  # [series, 1 + inputs, 1 + inputs]

    @classmethod
    def fit(
        cls, data: GroupedSeries, inputs: int, reach: int, season: int, weights: Tensor | None = None
    ) -> AuxiliaryVAR:
        """The inputs are the last so many of `data.lagged_covariates`. Steps are weighted by [1, time]."""
        length = data.values.shape[-1]
        seasonal = [season, season + 1] * (season > 1)
        lags = tuple(sorted({*range(1, max(reach, LEAST_ORDER) + 1), *seasonal}))
        start = max(length - MAX_ROWS, 0)
        lines = _lines(data, inputs)
        lagged = LagFeatures.of(lags).read(lines, start).transpose(1, 2).flatten(1, 2)
        rows = torch.cat([lagged, _levers(data, reach, start), lines[..., start:]], 1)
        counted = data.observed[:, 0, start:] & ~rows.sum(1).isnan()
        rows = rows.where(counted[:, None], 0.0)
        counted = counted * (1.0 if weights is None else weights[:, start:].to(rows.device))
        moments, size = (rows * counted[:, None]) @ rows.mT, 1 + inputs
        moments = moments + BORROWED * moments.mean(0)
        coefficients = torch.linalg.solve(ridged(moments[:, :-size, :-size]), moments[:, :-size, -size:])
        left = moments[:, -size:, -size:] - moments[:, -size:, :-size] @ coefficients
        return cls(lags, reach, coefficients, torch.linalg.cholesky_ex(ridged(left))[0])

    def select(self, rows: slice | Tensor) -> AuxiliaryVAR:
        return self._replace(coefficients=self.coefficients[rows], shocks=self.shocks[rows])

    def completed(self, data: GroupedSeries, forced: Tensor) -> tuple[GroupedSeries, Tensor]:
        """The data with its inputs' forecasts, and the factor [series, horizon] by which their noise widens
        the series' own. `forced` [series, horizon, 1 + inputs] is NaN where free.
        """
        (_, horizon, size), start, device = forced.shape, data.values.shape[-1], data.values.device
        own, rest = self.coefficients.to(device).tensor_split([len(self.lags) * size], 1)
        lags, shocks = torch.tensor(self.lags, device=device), self.shocks.to(device)
        system = System(lags, own.mT.unflatten(2, (-1, size)), rest[:, -1], rest[:, :-1].mT, shocks)
        system = system.damped(horizon)
        history = pad(_lines(data, size - 1).nan_to_num(0.0), (system.reach, 0))[..., system.past(horizon)]
        drive = _levers(data, self.reach, start).mT @ rest  # [series, horizon, 1 + inputs]
        paths = system.roll(history.mT[..., None], drive[..., None], forced)[..., 1:, 0]
        covariates = data.lagged_covariates.clone()
        covariates[:, 0, start:, 1 - size :] = (
            paths.nan_to_num(0.0).clamp(-FARTHEST, FARTHEST).where(forced[..., 1:].isnan(), paths)
        )
        alone = System.alone(lags, system.weights[:, 0, :, 0]).variance(horizon) * shocks[:, :1, :1].square()
        widening = (system.variance(horizon)[..., 0] / alone[..., 0]).sqrt()
        return data._replace(lagged_covariates=covariates), widening.nan_to_num(1.0, 1.0)


def _lines(data: GroupedSeries, inputs: int) -> Tensor:
    """z over the history [series, 1 + inputs, time]."""
    length = data.values.shape[-1]
    return torch.cat([data.values, data.lagged_covariates[:, 0, :length, -inputs:].mT], 1)


def _levers(data: GroupedSeries, reach: int, start: int) -> Tensor:
    """The levers' lags and a 1 [series, columns, steps], from `start` on."""
    lagged = LagFeatures.of(range(1, reach + 1)).read(data.now[:, 0].mT, start, 0.0).flatten(1, 2)
    return pad(lagged, (0, 0, 0, 1), value=1.0)
