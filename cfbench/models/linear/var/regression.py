"""Ridge regression of each series on its own lags, its group's short lags and its covariates' lags."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench.inference.linear_system import System
from cfbench.inference.placement import moved
from cfbench.models.linear.groups import MAX_ROWS, GroupedSeries, Grouping
from cfbench.preprocessing.lags import LagFeatures

PENALTY_RAISES = 6


class LagSpec(NamedTuple):
    difference: int  # the lag of the differences that are modelled; 0 for levels
    order: int  # lags 1 to `order` count, of every series in the group
    seasonal: tuple[int, ...]  # further lags, of the series itself
    covariate_lags: int = 1  # lags 1 to `covariate_lags` of the covariates count

    @property
    def lags(self) -> list[int]:
        return sorted({*range(1, self.order + 1), *self.seasonal})


def _ridge(moments: Tensor, share: Tensor, count: Tensor, towards: Tensor | None = None) -> Tensor:
    gram, products = moments[..., :-1, :-1], moments[..., :-1, -1:]
    ridge = share[..., None] * gram.diagonal(dim1=-2, dim2=-1) + 1e-10 * (1 + count[..., None])
    products = products if towards is None else products + (ridge * towards)[..., None]
    return torch.cholesky_solve(products, torch.linalg.cholesky(gram + ridge.diag_embed()))[..., 0]


class RidgeRegression:
    """The rows are built once; each fit only weights and solves them.

    The penalty shrinks towards 0 or, where there are covariates, towards one fit to all the series.
    """

    def __init__(self, data: GroupedSeries, spec: LagSpec, grouping: Grouping) -> None:
        self.spec, values, self.device = spec, data.values, data.values.device
        drives, self.shrunk = moved((grouping.drives, grouping.shrunk()), self.device)
        length = values.shape[2]
        if spec.difference:
            values = values - LagFeatures.of([spec.difference]).read(values)[:, :, 0]
        first = max(length - MAX_ROWS, min(max(spec.lags), length - 1))
        own = LagFeatures.of(spec.lags).read(values, first)
        # Row i of `others` lists the members that drive i, padded with some that do not.
        counts = drives.sum(-1)
        self.others = drives.byte().argsort(descending=True, stable=True)[..., : int(counts.max())]
        self.groups, self.driven = torch.arange(len(values))[:, None, None], drives.gather(-1, self.others)
        cross = own[:, :, : spec.order].nan_to_num(0.0)[self.groups, self.others]
        cross = cross.mul_(self.driven[..., None, None]).flatten(2, 3)
        lagged = data.covariates_from(
            torch.tensor([first]), length - first, spec.difference, spec.covariate_lags
        )
        covariates = lagged[:, :, 0].mT
        target = values[:, :, None, first:]
        self.usable = data.observed[..., first:] & ~(own.sum(2) + target[:, :, 0]).isnan()
        self.sizes = [own.shape[2], cross.shape[2], covariates.shape[2], 1]
        self.regressors = sum(self.sizes) - spec.order * (self.others.shape[-1] - counts)  # [groups, members]
        self.pools = bool(covariates.shape[2] or data.now.shape[-1])
        columns = [own, cross, covariates, torch.ones_like(target), target]
        # [groups, members, regressors + target, rows]
        self.rows = torch.cat(columns, 2).masked_fill_(~self.usable[:, :, None], 0.0)
        self.count = self.usable.sum(-1).double()
        # The noise of a series too short to show its own, in the series' deviations.
        self.spare_variance = values.square().nanmean(-1).nan_to_num(1.0)

    def moments(self, row_weights: Tensor | None = None) -> Tensor:
        """Cross-products of the regressors and the target, with rows weighted by [groups, rows]."""
        row_weights = moved(row_weights, self.device)
        return (self.rows if row_weights is None else self.rows * row_weights[:, None, None]) @ self.rows.mT

    def solve(self, moments: Tensor, penalty: Tensor | float) -> Tensor:
        """Coefficients [groups, members, regressors]. The penalty is a share of each regressor's own size."""
        shares = self._shares(penalty)
        if not self.pools:
            return _ridge(moments, shares, self.count)
        own, cross = self.sizes[:2]
        alike = moments.new_ones(moments.shape[-1])
        alike[own : own + cross] = 0
        summed, fitted = moments.sum((0, 1)) * alike * alike[:, None], (self.count > 0).sum().clamp(min=1)
        common = _ridge(summed, shares.min() / fitted, self.count.sum())
        return _ridge(moments, shares, self.count, common)

    def _shares(self, penalty: Tensor | float) -> Tensor:
        """penalty + (regressors / rows)⁴: a series with hardly more rows than regressors is shrunk."""
        return penalty + (self.regressors / self.count.clamp(min=1)) ** 4

    def system(self, coefficients: Tensor) -> System:
        """The fit as a system in levels, with unit shocks."""
        spec, (groups, members, _) = self.spec, coefficients.shape
        own, cross, levers, intercept = coefficients.split(self.sizes, -1)
        weights = own.mT.diag_embed()  # [groups, lags, effect, cause]
        cross = cross.view(*self.others.shape, spec.order) * self.driven[..., None]
        weights[:, : spec.order].scatter_add_(
            3, self.others[:, None].expand(-1, spec.order, -1, -1), cross.movedim(-1, 1)
        )
        lags = torch.tensor(spec.lags)
        identity = torch.eye(members, dtype=torch.float64, device=self.device).expand(groups, -1, -1)
        if spec.difference:
            lags = torch.cat([lags, lags + spec.difference, torch.tensor([spec.difference])])
            weights = torch.cat([weights, -weights, identity[:, None]], 1)
        distinct, place = moved(lags.unique(return_inverse=True), self.device)
        merged = weights.new_zeros(groups, len(distinct), members, members).index_add_(1, place, weights)
        return System(distinct, merged.transpose(1, 2).contiguous(), intercept[..., 0], levers, identity)

    def fit(self, penalty: float, horizon: int, row_weights: Tensor | None = None) -> System:
        """The ridge fit. Where it would explode within the horizon, the penalty rises tenfold at a time."""
        moments = self.moments(row_weights)
        penalties = penalty * self.shrunk
        for _ in range(PENALTY_RAISES):
            coefficients = self.solve(moments, penalties)
            system = self.system(coefficients)
            explodes = system.explodes(horizon)
            if not explodes.any():
                break
            penalties[explodes] = (10 * penalties[explodes]).clamp(min=1e-3)
        return system._replace(shocks=self._shocks(coefficients, penalties))

    def _shocks(self, coefficients: Tensor, penalties: Tensor) -> Tensor:
        """A Cholesky factor of the residuals' covariance, scaled as Akaike's final prediction error."""
        residuals = (pad(-coefficients, (0, 1), value=1.0)[:, :, None] @ self.rows)[:, :, 0]
        products = residuals @ residuals.mT
        squares = products.diagonal(dim1=1, dim2=2)
        # Coefficients that are held close to the common fit cost a series little.
        regressors = self.regressors / (1 + self._shares(penalties) * self.pools)
        # The final prediction error: it allows for the error in the coefficients too.
        variance = squares / self.count * (self.count + regressors) / (self.count - regressors)
        variance = variance.where(self.count > regressors + 2, self.spare_variance)
        norms = squares.sqrt().clamp(min=1e-150)
        correlation = products / norms[:, :, None] / norms[:, None, :] * (1 - 1e-9)
        correlation.diagonal(dim1=1, dim2=2).fill_(1.0)
        return variance.sqrt()[..., None] * torch.linalg.cholesky(correlation)
