"""One member of a replica: a backbone and a network, fitted under one draw of bootstrap weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.inference.placement import HOST, moved
from cfbench.models.interface import State
from cfbench.models.jackknife import least_squares
from cfbench.models.linear.anchored import backbone, network, noise
from cfbench.models.linear.anchored.backbone import Prior, SufficientStatistics
from cfbench.models.linear.anchored.empirical_bayes import EmpiricalBayesFit, without
from cfbench.models.linear.anchored.network import Network
from cfbench.models.linear.anchored.regressors import SHORT_LAGS, BackboneSpec, RegressionRows, SeriesBatch
from cfbench.randomness import block_weights


class SeriesParameters(NamedTuple):
    """What a member holds for each series."""

    coefficients: Tensor  # [series, columns]
    unit: Tensor  # [series] of the network's output
    profile: Tensor  # [series, season] mean absolute noise
    loc: Tensor  # and `whitener`: see `noise.Novelty`
    whitener: Tensor


class WeightedRows(NamedTuple):
    """Some series' rows, with what all members of one lag specification share."""

    rows: RegressionRows
    variances: Tensor  # [series] of the noise, under the empirical-Bayes fit
    robust_weights: Tensor | None  # [series, steps]

    @classmethod
    def of(cls, rows: RegressionRows, eb_fit: EmpiricalBayesFit, robust: Tensor) -> WeightedRows:
        linear, moments = rows, SufficientStatistics.of(rows)
        variances = eb_fit.prior.noise(moments)
        if eb_fit.network:
            linear = without(rows, eb_fit.network, eb_fit.unit(variances))
            variances = eb_fit.prior.noise(moments := SufficientStatistics.of(linear))
        if eb_fit.robust_weights is None:
            return cls(rows, variances, None)
        assert eb_fit.noise_parameters is not None
        errors = linear.residuals(eb_fit.prior.coefficients(moments, variances)[..., 0])
        return cls(
            rows,
            variances,
            eb_fit.noise_parameters.robust_weights(errors, rows.usable).where(
                robust[:, None].to(errors.device), 1.0
            ),
        )


class PooledFit(NamedTuple):
    """The part of a member that all series share, fitted to the sample of `EmpiricalBayesFit`."""

    eb_fit: EmpiricalBayesFit
    prior: Prior
    network: Network | None

    def member(self, parts: Sequence[SeriesParameters]) -> Member:
        assert self.eb_fit.noise_parameters is not None
        return Member(
            self.eb_fit.spec,
            self.network,
            self.eb_fit.noise_parameters,
            SeriesParameters(*map(torch.cat, zip(*parts, strict=True))),
        )

    @classmethod
    def fit(cls, eb_fit: EmpiricalBayesFit, units: int, season: int, generator: torch.Generator) -> PooledFit:
        weights, net = _bootstrap(eb_fit.rows, season, generator), None
        if eb_fit.columns:
            inputs, residuals, places = eb_fit.network_rows(eb_fit.rows.usable)
            net = network.grow(
                inputs, residuals, weights.flatten()[places].float(), eb_fit.columns, units, generator
            )
        moments = SufficientStatistics.of(
            without(eb_fit.rows, net, eb_fit.unit(eb_fit.noise)), _reweighted(weights, eb_fit.robust_weights)
        )
        prior, _ = eb_fit.prior.recentred(
            moments, eb_fit.noise, eb_fit.prior.covariances(moments, eb_fit.noise)
        )
        return cls(eb_fit, prior, net)

    def own(
        self, prepared: WeightedRows, season: int, horizon: int, generator: torch.Generator
    ) -> SeriesParameters:
        rows, variances, robust_weights = prepared
        spec, unit = self.eb_fit.spec, self.eb_fit.unit(variances)
        rows = without(rows, self.network, unit)
        moments = SufficientStatistics.of(
            rows, _reweighted(_bootstrap(rows, season, generator), robust_weights)
        )
        coefficients = self.prior.coefficients(moments, variances)[..., 0]
        coefficients = backbone.damped(coefficients, spec, horizon)
        assert self.eb_fit.noise_parameters is not None
        points = season if self.eb_fit.noise_parameters.seasonal else 1
        profile = noise.profile_of(rows.residuals(coefficients), rows, points, variances)
        return SeriesParameters(
            coefficients, unit, profile, *noise.Novelty.of(rows, min(len(spec.lags), SHORT_LAGS), variances)
        )


def _bootstrap(rows: RegressionRows, season: int, generator: torch.Generator) -> Tensor:
    return block_weights(rows.target.shape[:1], rows.target.shape[1], season, generator).to(
        rows.target.device
    )


def _reweighted(weights: Tensor, robust_weights: Tensor | None) -> Tensor:
    return weights if robust_weights is None else weights * robust_weights


class Member(NamedTuple):
    spec: BackboneSpec
    network: Network | None
    noise_parameters: noise.NoiseParameters
    own: SeriesParameters

    def refitted(self, chunks: Sequence[tuple[slice, SeriesBatch]], weights: Tensor) -> Member:
        """With the backbone fitted by least squares, to steps weighted by [1, time]."""

        def coefficients(among: slice, series: SeriesBatch) -> Tensor:
            rows = without(series.rows(self.spec), self.network, self.own.unit[among])
            counted = rows.usable * weights[:, -rows.usable.shape[1] :]
            return least_squares(rows.inputs, rows.target, counted, self.own.coefficients[among])

        return self._replace(
            own=self.own._replace(coefficients=torch.cat([coefficients(*one) for one in chunks]))
        )

    def state(self) -> State:
        return {
            name: None if part is None else tuple(moved(part, HOST)) for name, part in self._asdict().items()
        }

    @classmethod
    def restore(cls, state: State) -> Member:
        net = state["network"] and Network(*state["network"])
        return cls(
            BackboneSpec(*state["spec"]),
            net,
            noise.NoiseParameters(*state["noise_parameters"]),
            SeriesParameters(*state["own"]),
        )
