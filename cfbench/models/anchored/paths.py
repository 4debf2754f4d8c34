"""Sample paths from one member."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench.models.anchored import noise
from cfbench.models.anchored.forms import Series
from cfbench.models.anchored.members import Member, Own
from cfbench.models.anchored.pilot import without
from cfbench.randomness import student_t


def sample_paths(member: Member, series: Series, among: slice, uniforms: Tensor, forced: Tensor) -> Tensor:
    """[series, horizon, 2 × samples], from uniforms [2, series, horizon, samples].

    They come in mirrored pairs, so the backbone's mean has no sampling noise. `forced` [series, horizon]
    is NaN where the target is free.
    """
    own, form = Own(*(part[among] for part in member.own)), member.form
    start, horizon, reach = series.data.values.shape[-1], forced.shape[1], max(form.lags)
    recent = without(series.rows(form, noise.RECENT_ROWS), member.network, own.unit)
    size = member.law.recent_size(recent.residuals(own.coefficients), recent, own.profile)
    freedom, novelty = torch.tensor(member.law.freedom), noise.Novelty(own.centre, own.whitener)
    scales = size[:, None] * noise.at(own.profile, series.ticks(start, horizon)) / noise.mean_size(freedom)
    draws = student_t(freedom, *uniforms)
    paths = torch.cat([draws, -draws], -1)
    given, lags = series.given(form, start, horizon), torch.tensor(form.lags)
    weights, rest = own.coefficients.tensor_split([len(lags)], 1)
    # A path is held as its departure from the one without noise, which keeps single precision enough.
    before = series.data.starts(torch.tensor([start]), torch.arange(-reach, 0))[:, :, 0, 0]
    calm = torch.cat([before, (given @ rest[..., None])[..., 0]], 1)
    for step in range(horizon):
        lagged, sampled = calm[:, reach + step - lags], int((lags <= step).sum())
        calm[:, reach + step] += (weights * lagged).sum(1)
        departures = paths.index_select(1, step - lags[:sampled])
        widening = novelty.widening(lagged + pad(departures.mean(2), (0, len(lags) - sampled)))
        now = paths[:, step].mul_((scales[:, step] * widening).float()[:, None])
        now += (weights[:, None, :sampled].float() @ departures)[:, 0]
        if member.network:
            inputs = torch.cat([lagged, given[:, step]], 1).float()[..., None].repeat(1, 1, now.shape[1])
            inputs[:, :sampled] += departures
            now += own.unit.float()[:, None] * member.network(inputs)
        free = forced[:, step].isnan()
        calm[:, reach + step] = calm[:, reach + step].where(free, forced[:, step])
        now *= free[:, None]
    return calm[:, reach:, None] + paths
