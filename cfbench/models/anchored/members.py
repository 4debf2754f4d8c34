"""One member of a replica: a backbone and a network, fitted under one draw of bootstrap weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.models.anchored import backbone, network, noise
from cfbench.models.anchored.backbone import Moments, Prior
from cfbench.models.anchored.forms import SHORT_LAGS, BackboneSpec, RegressionRows, Series
from cfbench.models.anchored.network import Network
from cfbench.models.anchored.pilot import EmpiricalBayesFit, without
from cfbench.models.interface import State
from cfbench.models.jackknife import least_squares
from cfbench.randomness import block_weights


class Own(NamedTuple):
    """What a member holds for each series."""

    coefficients: Tensor  # [series, columns]
    unit: Tensor  # [series] of the network's output
    profile: Tensor  # [series, season] mean absolute noise
    centre: Tensor  # and `whitener`: see `noise.Novelty`
    whitener: Tensor


class WeightedRows(NamedTuple):
    """Some series, as all members of one form meet them."""

    rows: RegressionRows
    variances: Tensor  # [series] of the noise, under the pilot's fit
    trust: Tensor | None  # as the pilot's

    @classmethod
    def of(cls, rows: RegressionRows, pilot: EmpiricalBayesFit, robust: Tensor) -> WeightedRows:
        linear, moments = rows, Moments.of(rows)
        variances = pilot.prior.noise(moments)
        if pilot.network:
            linear = without(rows, pilot.network, pilot.unit(variances))
            variances = pilot.prior.noise(moments := Moments.of(linear))
        if pilot.trust is None:
            return cls(rows, variances, None)
        assert pilot.law is not None
        errors = linear.residuals(pilot.prior.coefficients(moments, variances)[..., 0])
        return cls(rows, variances, pilot.law.trust(errors, rows.usable).where(robust[:, None], 1.0))


class Shared(NamedTuple):
    """What a member learns from the pilot's sample, before it meets every series."""

    pilot: EmpiricalBayesFit
    prior: Prior
    network: Network | None

    def member(self, parts: Sequence[Own]) -> Member:
        assert self.pilot.law is not None
        return Member(
            self.pilot.form, self.network, self.pilot.law, Own(*map(torch.cat, zip(*parts, strict=True)))
        )

    @classmethod
    def fit(cls, pilot: EmpiricalBayesFit, units: int, season: int, generator: torch.Generator) -> Shared:
        weights, net = _bootstrap(pilot.rows, season, generator), None
        if pilot.columns:
            inputs, residuals, places = pilot.network_rows(pilot.rows.usable)
            net = network.grow(
                inputs, residuals, weights.flatten()[places].float(), pilot.columns, units, generator
            )
        moments = Moments.of(
            without(pilot.rows, net, pilot.unit(pilot.noise)), _trusted(weights, pilot.trust)
        )
        prior, _ = pilot.prior.recentred(moments, pilot.noise, pilot.prior.covariances(moments, pilot.noise))
        return cls(pilot, prior, net)

    def own(self, prepared: WeightedRows, season: int, horizon: int, generator: torch.Generator) -> Own:
        rows, variances, trust = prepared
        form, unit = self.pilot.form, self.pilot.unit(variances)
        rows = without(rows, self.network, unit)
        moments = Moments.of(rows, _trusted(_bootstrap(rows, season, generator), trust))
        coefficients = backbone.hedged(self.prior.coefficients(moments, variances)[..., 0], form, season)
        coefficients = backbone.tamed(coefficients, form, horizon)
        profile = noise.profile_of(rows.residuals(coefficients), rows, season, variances)
        return Own(
            coefficients, unit, profile, *noise.Novelty.of(rows, min(len(form.lags), SHORT_LAGS), variances)
        )


def _bootstrap(rows: RegressionRows, season: int, generator: torch.Generator) -> Tensor:
    return block_weights(rows.target.shape[:1], rows.target.shape[1], season, generator)


def _trusted(weights: Tensor, trust: Tensor | None) -> Tensor:
    return weights if trust is None else weights * trust


class Member(NamedTuple):
    form: BackboneSpec
    network: Network | None
    law: noise.NoiseParameters
    own: Own

    def refitted(self, chunks: Sequence[tuple[slice, Series]], weights: Tensor) -> Member:
        """With the backbone fitted by least squares, to steps weighted by [1, time]."""

        def coefficients(among: slice, series: Series) -> Tensor:
            rows = without(series.rows(self.form), self.network, self.own.unit[among])
            counted = rows.usable * weights[:, -rows.usable.shape[1] :]
            return least_squares(rows.inputs, rows.target, counted, self.own.coefficients[among])

        return self._replace(
            own=self.own._replace(coefficients=torch.cat([coefficients(*one) for one in chunks]))
        )

    def state(self) -> State:
        return {name: None if part is None else tuple(part) for name, part in self._asdict().items()}

    @classmethod
    def restore(cls, state: State) -> Member:
        net = state["network"] and Network(*state["network"])
        return cls(
            BackboneSpec(*state["form"]), net, noise.NoiseParameters(*state["law"]), Own(*state["own"])
        )
