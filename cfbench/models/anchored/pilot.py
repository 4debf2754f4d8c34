"""What all replicas share, learnt on a sample of the series: the prior and the network's inputs."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.models.anchored import backbone, network, noise
from cfbench.models.anchored.backbone import Moments, Prior
from cfbench.models.anchored.forms import Form, Rows, Series
from cfbench.models.anchored.network import Network
from cfbench.randomness import stream

NETWORK_ROWS, FEWEST_ROWS = 60_000, 300
LARGEST_RESIDUAL = 6.0  # in noise deviations; an outlier counts as that
VALIDATION_SHARE = 0.2
# Among series that differ, one network for all must promise this share of the residuals' variance.
LEAST_SHARE = 0.1
LEAST_SCORE = 2.0  # standard errors by which the network must beat the backbone on the validation rows


class Pilot(NamedTuple):
    form: Form
    rows: Rows
    prior: Prior
    noise: Tensor  # [series] variances
    coefficients: Tensor  # [series, columns]
    common: bool = False  # whether the series are on one scale
    columns: list[int] | None = None  # that the network reads; None where it does not help
    network: Network | None = None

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

    def law(self, season: int, horizon: int) -> noise.Law:
        rows = without(self.rows, self.network, self.unit(self.noise))
        return noise.Law.choose(rows.residuals(self.coefficients), rows, season, horizon)


def without(rows: Rows, net: Network | None, unit: Tensor) -> Rows:
    """The rows with what the network explains taken off their target."""
    if net is None:
        return rows
    return rows._replace(target=rows.target - unit[:, None] * net(rows.inputs.float()) * rows.usable)


def linear(series: Series, form: Form) -> Pilot:
    rows = series.rows(form)
    return _fitted(form, rows, rows)


def with_network(pilot: Pilot, units: int) -> Pilot:
    """The pilot with a network, if one does better on the last rows of the training data."""
    rows = pilot.rows
    early = rows.usable.cumsum(1) <= (1 - VALIDATION_SHARE) * rows.usable.sum(1, keepdim=True)
    if not units or (rows.usable & early).sum() < FEWEST_ROWS:
        return pilot
    inputs, residuals, _ = pilot.network_rows(early)
    columns, share = network.screen(inputs, residuals, len(pilot.form.lags))
    if not pilot.common and share < LEAST_SHARE:
        return pilot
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


def _fitted(form: Form, rows: Rows, explained: Rows) -> Pilot:
    moments = Moments.of(explained)
    prior, variances = backbone.learn(moments)
    return Pilot(form, rows, prior, variances, prior.coefficients(moments, variances)[..., 0])
