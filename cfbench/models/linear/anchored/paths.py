"""Sample paths from a replica's members, along the same noise."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench.inference.rollout import rollout
from cfbench.models.linear.anchored import noise
from cfbench.models.linear.anchored.backbone import system_of
from cfbench.models.linear.anchored.empirical_bayes import without
from cfbench.models.linear.anchored.members import Member, SeriesParameters
from cfbench.models.linear.anchored.regressors import SeriesBatch
from cfbench.preprocessing.lags import LagFeatures
from cfbench.randomness import student_t


def sample_paths(
    members: Sequence[Member], series: SeriesBatch, among: slice, uniforms: Tensor, forced: Tensor
) -> Tensor:
    """The members' mean [series, horizon, 2 × samples], from uniforms [2, series, horizon, samples].

    They come in antithetic pairs, so the backbone's mean has no sampling noise. `forced` [series, horizon]
    is NaN where the target is free.
    """
    horizon, paths = forced.shape[1], []
    for df in dict.fromkeys(member.noise_parameters.df for member in members):
        draws = student_t(torch.tensor(df), *uniforms)
        draws = torch.cat([draws, -draws], -1)
        alike = [member for member in members if member.noise_parameters.df == df]
        # Without a network a path is linear in its draws, so the responses to each step's impulse give all.
        is_linear = horizon < draws.shape[2] and not any(member.network for member in alike)
        inputs = torch.eye(horizon, device=draws.device).expand(len(forced), -1, -1) if is_linear else draws
        means, departures = zip(
            *(_departures(member, series, among, inputs, forced) for member in alike), strict=True
        )
        summed = torch.stack(departures).sum(0)
        summed = summed @ draws if is_linear else summed
        if series.widening is not None:
            centre = summed.mean(2, keepdim=True)
            summed = centre.lerp(summed, series.widening[..., None].to(summed))
        paths.append(torch.stack(means).sum(0)[..., None] + summed)
    return torch.stack(paths).sum(0) / len(members)


def _departures(
    member: Member, series: SeriesBatch, among: slice, draws: Tensor, forced: Tensor
) -> tuple[Tensor, Tensor]:
    """The backbone's mean [series, horizon], and the paths' departures from it, shaped as the `draws`."""
    own, spec, parameters = (
        SeriesParameters(*(part[among] for part in member.own)),
        member.spec,
        member.noise_parameters,
    )
    start, horizon, lags = series.data.values.shape[-1], forced.shape[1], torch.tensor(spec.lags)
    df, novelty = torch.tensor(parameters.df), noise.Novelty(own.loc, own.whitener)
    scales = noise.at(own.profile, series.ticks(start, horizon)) / noise.mean_size(df)
    if parameters.half_life:
        recent = without(series.rows(spec, noise.RECENT_ROWS), member.network, own.unit)
        scales *= parameters.recent_size(recent.residuals(own.coefficients), recent, own.profile)[:, None]
    shocks = (draws * scales.float()[..., None]).transpose(0, 1).contiguous()  # [horizon, series, paths]

    # A path is held as its departure from the backbone's mean, for which single precision is enough.
    given, (weights, rest) = series.given(spec, start, horizon), own.coefficients.tensor_split([len(lags)], 1)
    system, origin = system_of(weights, spec), torch.tensor([start])
    drive = (given @ rest[..., None])[..., None]
    mean = system.roll(series.data.starts(origin, system.past(horizon)), drive, forced[..., None])[..., 0, 0]
    history = series.data.starts(origin, torch.arange(-system.reach, 0, device=mean.device))[..., 0, 0]
    lagged_mean = LagFeatures.of(spec.lags).read(torch.cat([history, mean], 1), system.reach)

    def equations(step: int, lagged: Tensor) -> Tensor:
        departures, sampled = lagged.transpose(0, 1), len(lagged)  # [series, sampled lags, paths]
        value = (weights[:, None, :sampled].float() @ departures)[:, 0]
        if parameters.novelty:
            typical = lagged_mean[..., step]
            if member.network:  # otherwise the pairs of paths cancel
                typical = typical + pad(departures.mean(2), (0, len(lags) - sampled))
            value.addcmul_(shocks[step], novelty.widening(typical).float()[:, None] - 1)
        if member.network:
            inputs = torch.cat([lagged_mean[..., step], given[:, step]], 1).float()
            inputs = inputs[..., None].repeat(1, 1, value.shape[1])
            inputs[:, :sampled] += departures
            value += own.unit.float()[:, None] * member.network(inputs)
        return value

    held = None if forced.isnan().all() else (0 * forced).T[..., None].float()
    return mean, rollout(equations, lags, None, shocks, held).transpose(0, 1)
