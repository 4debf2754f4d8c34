"""Sample paths from a trained model, one step at a time."""

from __future__ import annotations

import math
from bisect import bisect_right
from typing import NamedTuple, cast

import torch
from torch import Tensor

from cfbench.models.neural.inputs import TARGET_CHANNELS
from cfbench.models.neural.model import Model
from cfbench.models.neural.network import Parts, StepNetwork
from cfbench.models.neural.windows import Windows
from cfbench.preprocessing.target import Encoded

LEAST_FEEDBACK = 30.0  # in a window's units: how large a sample the network is always shown in full
LOG_MARGIN = 5  # a factor beyond the history's range; one stray logarithm would rule the mean


class SamplePaths(NamedTuple):
    """In the windows' own deviations."""

    levels: Tensor  # [horizon, series, samples]
    means: Tensor  # [horizon, series]
    limited: Tensor  # [series] bool: at some step, a limit of the head or of logarithms holds the mean back


def sample_levels(
    model: Model, windows: Windows, uniforms: Tensor, limits: tuple[Tensor, Tensor]
) -> SamplePaths:
    """Paths within the `limits` of `path_limits`.

    `uniforms` is [horizon, 2, series, samples]. The mean averages each step's conditional means rather
    than its draws, which removes that step's own sampling noise.
    """
    spec, (horizon, _, series, samples) = model.spec, uniforms.shape
    unit, last_season = windows.change_unit[:, None], model.last_season(windows).T[..., None]
    (floor, ceiling), limited = limits, torch.zeros_like(windows.intermittent)

    def as_levels(outputs: Tensor, numbers: Tensor, season_ago: Tensor) -> tuple[Tensor, Tensor]:
        draw, expected = model.head.draw(outputs, numbers)
        binds = expected.mean(-1).abs() > model.head.reach
        if spec.predicts_change:
            draw, expected = season_ago.addcmul(draw, unit), season_ago.addcmul(expected, unit)
        kept = draw.clamp(floor, ceiling)
        mean = expected.mean(-1, keepdim=True)
        binds |= ((mean != mean.clamp(floor, ceiling)) & ceiling.isfinite())[..., 0]
        limited.logical_or_(binds.view(-1, series).any(0))
        return kept, (expected + (kept - draw)).mean(-1)

    shared = model.known_inputs(windows)  # [series, context + horizon, width]
    if model.direct:
        outputs = model.network(shared).transpose(0, 1)[:horizon, :, None].expand(-1, -1, samples, -1)
        return SamplePaths(*as_levels(outputs, uniforms.transpose(0, 1), last_season[:horizon]), limited)

    step = cast(StepNetwork, model.network).decoder_of_parts(shared[:, : spec.context], samples)
    weights = model.inputs.target_weights().contiguous()
    lags = torch.tensor(spec.lags, device=uniforms.device)
    levels, means = uniforms.new_empty(horizon, series, samples), uniforms.new_empty(horizon, series)
    fed_back = uniforms.new_empty(horizon, TARGET_CHANNELS, series, samples)
    # A path that fed on its own outliers would run away. The history, and so an edit, is never clipped.
    reach = torch.stack([windows.level, windows.change])[..., : spec.history].abs().amax(2, keepdim=True)
    reach = reach.clamp(min=LEAST_FEEDBACK)
    for ahead in range(horizon):
        sampled = bisect_right(spec.lags, ahead)  # how many lags now fall on the paths
        lagged = fed_back.index_select(0, ahead - lags[:sampled]).view(-1, series * samples)
        outputs = step(Parts(shared[:, spec.context + ahead], weights[:sampled].flatten(0, 1).T, lagged))
        season_ago = levels[ahead - spec.season] if ahead >= spec.season else last_season[ahead]
        levels[ahead], means[ahead] = as_levels(outputs, uniforms[ahead], season_ago)
        torch.stack([levels[ahead], (levels[ahead] - season_ago) / unit], out=fed_back[ahead])
        fed_back[ahead].clamp_(-reach, reach)
    return SamplePaths(levels, means, limited)


def path_limits(
    windows: Windows, history: int, encoded: Encoded, non_negative: bool
) -> tuple[Tensor, Tensor]:
    """The least and the greatest value [series, 1] that a path may take, in the windows' own deviations.

    Cutting off an intermittent series' paths at 0 would raise their mean.
    """
    scale = windows.scale.where(windows.scale > 0, 1.0)[:, None]
    target_loc, target_scale, log = (
        one.to(scale.device) for one in (encoded.loc[:, :1], encoded.scale[:, None], encoded.log[:, None])
    )
    low, high = windows.level[:, :history].aminmax(dim=1, keepdim=True)
    margin, zero = (
        math.log(LOG_MARGIN) / target_scale / scale,
        (-target_loc / target_scale - windows.loc[:, None]) / scale,
    )
    zero = zero.where(~windows.intermittent[:, None] & (target_scale > 0) & non_negative, -torch.inf)
    return (low - margin).where(log, zero).float(), (high + margin).where(log, torch.inf).float()
