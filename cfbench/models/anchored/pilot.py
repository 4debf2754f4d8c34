"""What all replicas share, learnt on a sample of the series: the prior and the network's inputs."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.models.anchored import backbone, network
from cfbench.models.anchored.backbone import Moments, Prior
from cfbench.models.anchored.forms import BackboneSpec, RegressionRows, Series
from cfbench.models.anchored.network import Network
from cfbench.models.anchored.noise import NoiseParameters
from cfbench.models.validation import HEDGES, VALIDATION_SHARE, first_near_best, last_windows
from cfbench.randomness import stream

NETWORK_ROWS, FEWEST_ROWS = 60_000, 300
LARGEST_RESIDUAL = 6.0  # in noise deviations; an outlier counts as that
# Among series that differ, one network for all must promise this share of the residuals' variance.
LEAST_SHARE = 0.1
LEAST_SCORE = 2.0  # standard errors by which the network must beat the backbone on the validation rows


class EmpiricalBayesFit(NamedTuple):
    form: BackboneSpec
    rows: RegressionRows
    prior: Prior
    noise: Tensor  # [series] variances
    coefficients: Tensor  # [series, columns]
    common: bool = False  # whether the series are on one scale
    columns: list[int] | None = None  # that the network reads; None where it does not help
    network: Network | None = None
    law: NoiseParameters | None = None
    trust: Tensor | None = None  # [series, steps] the rows' weights, where the fit is robust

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


def linear(series: Series, form: BackboneSpec) -> EmpiricalBayesFit:
    rows = series.rows(form)
    return _fitted(form, rows, rows)


def run(
    series: Series, form: BackboneSpec, common: bool, robust: Tensor, units: int, season: int, horizon: int
) -> EmpiricalBayesFit:
    """A `robust` [series] discounts outliers. That suits logs; in sparse counts the mean rests on them."""
    pilot = _hedged(_with_its_inputs(series, form, common, units), season, horizon)
    rows = without(pilot.rows, pilot.network, pilot.unit(pilot.noise))
    errors = rows.residuals(pilot.coefficients)
    law = NoiseParameters.choose(errors, rows, season, horizon)
    trust = law.trust(errors, rows.usable).where(robust[:, None], 1.0) if robust.any() else None
    return pilot._replace(law=law, trust=trust)


def _with_its_inputs(series: Series, form: BackboneSpec, common: bool, units: int) -> EmpiricalBayesFit:
    pilot = linear(series, form)._replace(common=common)
    if (pilot.rows.usable & _early(pilot.rows)).sum() < FEWEST_ROWS:
        return pilot
    columns, share = network.screen(*pilot.network_rows(_early(pilot.rows))[:2], len(form.lags))
    if common:
        # One law has few lags, and each spare one would add its error to every series alike.
        matter = pilot.prior.matter(Moments.of(pilot.rows), pilot.noise)
        kept = [column for column in range(len(form.lags)) if matter[column] or column in columns]
        pilot = linear(series, form._replace(lags=tuple(form.lags[column] for column in kept)))
        pilot, columns = pilot._replace(common=True), [kept.index(column) for column in columns]
    return _with_network(pilot, columns, units) if units and (common or share >= LEAST_SHARE) else pilot


def _hedged(pilot: EmpiricalBayesFit, season: int, horizon: int) -> EmpiricalBayesFit:
    """With the hedge that would have forecast the last windows of the training data best."""
    form, rows = pilot.form, pilot.rows
    if season == 1 or pilot.common or pilot.network:
        return pilot
    system = backbone.system_of(pilot.coefficients[:, : len(form.lags)], form)
    columns = last_windows(rows.target.shape[1], rows.target.shape[1], horizon).T
    residuals = rows.residuals(pilot.coefficients)[:, columns]
    changes = (rows.target - rows.inputs[:, form.lags.index(season)])[:, columns]
    losses = []
    for hedge in HEDGES:
        # A forecast's error follows the series' own recursion, driven by the errors of single steps.
        errors = system.hedged(hedge, season).roll(None, residuals.lerp(changes, hedge)[:, :, None])
        losses.append(masked.mean(errors.abs().flatten(1), rows.usable[:, columns].flatten(1)))
    ratios = (torch.stack(losses) / losses[0]).log().nan_to_num(0.0).clamp(-1, 1).mean(1).exp()
    return pilot._replace(form=form._replace(hedge=HEDGES[first_near_best(ratios)]))


def _early(rows: RegressionRows) -> Tensor:
    return rows.usable.cumsum(1) <= (1 - VALIDATION_SHARE) * rows.usable.sum(1, keepdim=True)


def _with_network(pilot: EmpiricalBayesFit, columns: list[int], units: int) -> EmpiricalBayesFit:
    """The pilot with a network, if one does better on the last rows of the training data."""
    rows, early = pilot.rows, _early(pilot.rows)
    inputs, residuals, _ = pilot.network_rows(early)
    net = network.grow(inputs, residuals, torch.ones_like(residuals), columns, units, stream("pilot"))
    inputs, residuals, _ = pilot.network_rows(~early)
    gains = residuals.square() - (residuals - net(inputs)).square()
    if not len(net.gates) or not gains.mean() > LEAST_SCORE * gains.std() / len(gains) ** 0.5:
        return pilot
    # What looked like differences between series may have been the nonlinearity.
    refitted = _fitted(pilot.form, rows, without(rows, net, pilot.unit(pilot.noise)))
    ratio = float(pilot.prior.typical_noise / refitted.prior.typical_noise) ** 0.5
    net = net._replace(skip=net.skip * ratio, values=net.values * ratio)
    return refitted._replace(common=pilot.common, columns=columns, network=net)


def _fitted(form: BackboneSpec, rows: RegressionRows, explained: RegressionRows) -> EmpiricalBayesFit:
    moments = Moments.of(explained)
    prior, variances = backbone.learn(moments)
    return EmpiricalBayesFit(form, rows, prior, variances, prior.coefficients(moments, variances)[..., 0])
