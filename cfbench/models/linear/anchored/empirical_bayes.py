"""The empirical-Bayes fit that all replicas share: the prior and the network's inputs."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.models.linear.anchored import backbone, network
from cfbench.models.linear.anchored.backbone import Prior, SufficientStatistics
from cfbench.models.linear.anchored.network import Network
from cfbench.models.linear.anchored.noise import NoiseParameters
from cfbench.models.linear.anchored.regressors import BackboneSpec, RegressionRows, SeriesBatch
from cfbench.models.linear.anchored.settings import AnchoredSettings
from cfbench.preprocessing.backtest import VALIDATION_SHARE
from cfbench.randomness import stream

NETWORK_ROWS, FEWEST_ROWS = 60_000, 300
LARGEST_RESIDUAL = 6.0  # in noise deviations; an outlier counts as that
# Among series that differ, one network for all must promise this share of the residuals' variance.
LEAST_SHARE = 0.1
LEAST_SCORE = 2.0  # standard errors by which the network must beat the backbone on the validation rows


class EmpiricalBayesFit(NamedTuple):
    spec: BackboneSpec
    rows: RegressionRows
    prior: Prior
    noise: Tensor  # [series] variances
    coefficients: Tensor  # [series, columns]
    common: bool = False  # whether the series are on one scale
    columns: list[int] | None = None  # that the network reads; None where it does not help
    network: Network | None = None
    noise_parameters: NoiseParameters | None = None
    robust_weights: Tensor | None = None  # [series, steps] the rows' weights, where the fit is robust

    def unit(self, noise: Tensor) -> Tensor:
        """[series]: what the network's output is measured in."""
        return (self.prior.typical_noise.expand_as(noise) if self.common else noise).sqrt()

    def network_rows(self, among: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Inputs [columns, rows], residuals [rows] and flat positions [rows], of some usable rows."""
        places = (self.rows.usable & among).flatten().nonzero()[:, 0]
        places = places[torch.randperm(len(places), generator=stream("rows"))[:NETWORK_ROWS]]
        residuals = self.rows.residuals(self.coefficients) / self.unit(self.noise)[:, None]
        series, steps = torch.unravel_index(places, residuals.shape)
        inputs = self.rows.inputs[series, :, steps].T.contiguous().float()
        return inputs, residuals[series, steps].clamp(-LARGEST_RESIDUAL, LARGEST_RESIDUAL).float(), places


def without(rows: RegressionRows, net: Network | None, unit: Tensor) -> RegressionRows:
    """The rows with what the network explains taken off their target."""
    if net is None:
        return rows
    return rows._replace(target=rows.target - unit[:, None] * net(rows.inputs.float()) * rows.usable)


def linear(series: SeriesBatch, spec: BackboneSpec) -> EmpiricalBayesFit:
    rows = series.rows(spec)
    return _fitted(spec, rows, rows)


def run(
    series: SeriesBatch,
    spec: BackboneSpec,
    common: bool,
    robust: Tensor,
    settings: AnchoredSettings,
    season: int,
    horizon: int,
) -> EmpiricalBayesFit:
    """Only the `robust` [series] get Student-t weights: in sparse counts the mean rests on outliers."""
    eb_fit = _with_its_inputs(series, spec, common, settings.units)
    rows = without(eb_fit.rows, eb_fit.network, eb_fit.unit(eb_fit.noise))
    errors = rows.residuals(eb_fit.coefficients)
    noise_parameters = NoiseParameters.choose(errors, rows, season, horizon, settings)
    robust_weights = (
        noise_parameters.robust_weights(errors, rows.usable).where(robust[:, None].to(errors.device), 1.0)
        if robust.any()
        else None
    )
    return eb_fit._replace(noise_parameters=noise_parameters, robust_weights=robust_weights)


def _with_its_inputs(series: SeriesBatch, spec: BackboneSpec, common: bool, units: int) -> EmpiricalBayesFit:
    eb_fit = linear(series, spec)._replace(common=common)
    if (eb_fit.rows.usable & _early(eb_fit.rows)).sum() < FEWEST_ROWS:
        return eb_fit
    columns, share = network.screen(*eb_fit.network_rows(_early(eb_fit.rows))[:2], len(spec.lags))
    if common:
        # One process has few lags, and each spare one would add its error to every series alike.
        relevant = eb_fit.prior.relevant(SufficientStatistics.of(eb_fit.rows), eb_fit.noise)
        kept = [column for column in range(len(spec.lags)) if relevant[column] or column in columns]
        eb_fit = linear(series, spec._replace(lags=tuple(spec.lags[column] for column in kept)))
        eb_fit, columns = eb_fit._replace(common=True), [kept.index(column) for column in columns]
    return _with_network(eb_fit, columns, units) if units and (common or share >= LEAST_SHARE) else eb_fit


def _early(rows: RegressionRows) -> Tensor:
    return rows.usable.cumsum(1) <= (1 - VALIDATION_SHARE) * rows.usable.sum(1, keepdim=True)


def _with_network(eb_fit: EmpiricalBayesFit, columns: list[int], units: int) -> EmpiricalBayesFit:
    """The fit with a network, if one does better on the last rows of the training data."""
    rows, early = eb_fit.rows, _early(eb_fit.rows)
    inputs, residuals, _ = eb_fit.network_rows(early)
    net = network.grow(inputs, residuals, torch.ones_like(residuals), columns, units, stream("pilot"))
    inputs, residuals, _ = eb_fit.network_rows(~early)
    gains = residuals.square() - (residuals - net(inputs)).square()
    if not len(net.gates) or not gains.mean() > LEAST_SCORE * gains.std() / len(gains) ** 0.5:
        return eb_fit
    # What looked like differences between series may have been the nonlinearity.
    refitted = _fitted(eb_fit.spec, rows, without(rows, net, eb_fit.unit(eb_fit.noise)))
    ratio = float(eb_fit.prior.typical_noise / refitted.prior.typical_noise) ** 0.5
    net = net._replace(skip=net.skip * ratio, values=net.values * ratio)
    return refitted._replace(common=eb_fit.common, columns=columns, network=net)


def _fitted(spec: BackboneSpec, rows: RegressionRows, explained: RegressionRows) -> EmpiricalBayesFit:
    moments = SufficientStatistics.of(explained)
    prior, variances = backbone.learn(moments)
    return EmpiricalBayesFit(spec, rows, prior, variances, prior.coefficients(moments, variances)[..., 0])
