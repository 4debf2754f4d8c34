"""One member of a replica: a backbone and a network, fitted under one draw of bootstrap weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.models.anchored import backbone, network, noise
from cfbench.models.anchored.backbone import Moments, Prior
from cfbench.models.anchored.forms import SHORT_LAGS, Form, Rows, Series
from cfbench.models.anchored.network import Network
from cfbench.models.anchored.pilot import Pilot, without
from cfbench.models.interface import State
from cfbench.randomness import student_t


class Own(NamedTuple):
    """What a member holds for each series."""

    coefficients: Tensor  # [series, columns]
    unit: Tensor  # [series] of the network's output
    profile: Tensor  # [series, season] mean absolute noise
    centre: Tensor  # and `whitener`: see `noise.Novelty`
    whitener: Tensor

    @classmethod
    def joined(cls, parts: Sequence[Own]) -> Own:
        return cls(*map(torch.cat, zip(*parts, strict=True)))


class Shared(NamedTuple):
    """What a member learns from the pilot's sample, before it meets every series."""

    pilot: Pilot
    prior: Prior
    network: Network | None

    @classmethod
    def fit(cls, pilot: Pilot, units: int, season: int, generator: torch.Generator) -> Shared:
        weights, net = _bootstrap(pilot.rows, season, generator), None
        if pilot.columns:
            inputs, residuals, places = pilot.network_rows(pilot.rows.usable)
            net = network.grow(
                inputs, residuals, weights.flatten()[places].float(), pilot.columns, units, generator
            )
        moments = Moments.of(without(pilot.rows, net, pilot.unit(pilot.noise)), weights)
        prior, _ = pilot.prior.recentred(moments, pilot.noise, pilot.prior.covariances(moments, pilot.noise))
        return cls(pilot, prior, net)

    def own(
        self, rows: Rows, variances: Tensor, season: int, horizon: int, generator: torch.Generator
    ) -> Own:
        form, unit = self.pilot.form, self.pilot.unit(variances)
        rows = without(rows, self.network, unit)
        moments = Moments.of(rows, _bootstrap(rows, season, generator))
        coefficients = backbone.hedged(self.prior.coefficients(moments, variances)[..., 0], form, season)
        coefficients = backbone.tamed(coefficients, form, horizon)
        profile = noise.profile_of(rows.residuals(coefficients), rows, season, variances)
        return Own(
            coefficients, unit, profile, *noise.Novelty.of(rows, min(len(form.lags), SHORT_LAGS), variances)
        )


def variances_of(rows: Rows, pilot: Pilot) -> Tensor:
    """Of any series' noise, under the pilot's fit."""
    variances = pilot.prior.noise(Moments.of(rows))
    if pilot.network is None:
        return variances
    return pilot.prior.noise(Moments.of(without(rows, pilot.network, pilot.unit(variances))))


def _bootstrap(rows: Rows, season: int, generator: torch.Generator) -> Tensor:
    """Weights [series, steps], the same within each season's block of rows."""
    block = torch.arange(rows.target.shape[1]) // season
    return rows.target.new_empty(len(rows.target), int(block[-1]) + 1).exponential_(generator=generator)[
        :, block
    ]


class Member(NamedTuple):
    form: Form
    network: Network | None
    law: noise.Law
    own: Own

    def state(self) -> State:
        return {name: None if part is None else tuple(part) for name, part in self._asdict().items()}

    @classmethod
    def restore(cls, state: State) -> Member:
        net = state["network"] and Network(*state["network"])
        return cls(Form(*state["form"]), net, noise.Law(*state["law"]), Own(*state["own"]))

    def paths(self, series: Series, among: slice, uniforms: Tensor, forced: Tensor) -> Tensor:
        """[series, horizon, 2 × samples], from uniforms [2, series, horizon, samples].

        They come in mirrored pairs, so the backbone's mean has no sampling noise. `forced` [series, horizon]
        is NaN where the target is free.
        """
        own, form = Own(*(part[among] for part in self.own)), self.form
        start, horizon, reach = series.data.values.shape[-1], forced.shape[1], max(form.lags)
        recent = without(series.rows(form, noise.RECENT_ROWS), self.network, own.unit)
        size = self.law.recent_size(recent.residuals(own.coefficients), recent, own.profile)
        freedom, novelty = torch.tensor(self.law.freedom), noise.Novelty(own.centre, own.whitener)
        scales = (
            size[:, None] * noise.at(own.profile, series.ticks(start, horizon)) / noise.mean_size(freedom)
        )
        draws = student_t(freedom, *uniforms)
        paths = torch.cat([draws, -draws], -1)
        given, lags = series.given(form, start, horizon), torch.tensor(form.lags)
        weights, rest = own.coefficients.tensor_split([len(lags)], 1)
        # A path is held as its departure from the one without noise, which keeps single precision enough.
        calm = torch.cat(
            [series.data.starts(torch.tensor([start]), reach)[:, :, 0, 0], (given @ rest[..., None])[..., 0]],
            1,
        )
        for step in range(horizon):
            lagged, sampled = calm[:, reach + step - lags], int((lags <= step).sum())
            calm[:, reach + step] += (weights * lagged).sum(1)
            departures = paths.index_select(1, step - lags[:sampled])
            widening = novelty.widening(
                lagged + torch.nn.functional.pad(departures.mean(2), (0, len(lags) - sampled))
            )
            now = paths[:, step].mul_((scales[:, step] * widening).float()[:, None])
            now += (weights[:, None, :sampled].float() @ departures)[:, 0]
            if self.network:
                inputs = torch.cat([lagged, given[:, step]], 1).float()[..., None].repeat(1, 1, now.shape[1])
                inputs[:, :sampled] += departures
                now += own.unit.float()[:, None] * self.network(inputs)
            free = forced[:, step].isnan()
            calm[:, reach + step] = calm[:, reach + step].where(free, forced[:, step])
            now *= free[:, None]
        return calm[:, reach:, None] + paths
