"""Sample paths from a trained model, one step at a time."""

from __future__ import annotations

import math
from bisect import bisect_right
from typing import cast

import torch
from torch import Tensor

from cfbench.models.neural.design import Design
from cfbench.models.neural.inputs import TARGET_CHANNELS
from cfbench.models.neural.model import Model
from cfbench.models.neural.network import Parts, StepNetwork
from cfbench.models.neural.windows import INPUT_LIMIT, Windows

LOG_MARGIN = math.log(5)  # beyond the history's range; one stray logarithm would rule the mean


def sample_levels(model: Model, windows: Windows, uniforms: Tensor) -> tuple[Tensor, Tensor]:
    """Standardised paths [horizon, series, samples] and their mean [horizon, series].

    `uniforms` is [horizon, 2, series, samples]. The mean averages each step's conditional means rather
    than its draws, which removes that step's own sampling noise.
    """
    design, (horizon, _, series, samples) = model.design, uniforms.shape
    unit, last_season = windows.change_unit[:, None], model.last_season(windows).T[..., None]
    floor, ceiling = _limits(windows, design)

    def as_levels(outputs: Tensor, numbers: Tensor, season_ago: Tensor) -> tuple[Tensor, Tensor]:
        draw, expected = model.head.draw(outputs, numbers)
        if design.predicts_change:
            draw, expected = season_ago.addcmul(draw, unit), season_ago.addcmul(expected, unit)
        kept = draw.clamp(floor, ceiling)
        return kept, (expected + (kept - draw)).mean(-1)

    shared = model.known_inputs(windows)  # [series, context + horizon, width]
    if model.direct:
        outputs = model.network(shared).transpose(0, 1)[:horizon, :, None].expand(-1, -1, samples, -1)
        return as_levels(outputs, uniforms.transpose(0, 1), last_season[:horizon])

    step = cast(StepNetwork, model.network).decoder_of_parts(shared[:, : design.context], samples)
    weights = model.inputs.target_weights().contiguous()
    lags = torch.tensor(design.lags, device=uniforms.device)
    levels, means = uniforms.new_empty(horizon, series, samples), uniforms.new_empty(horizon, series)
    fed_back = uniforms.new_empty(horizon, TARGET_CHANNELS, series, samples)
    for ahead in range(horizon):
        sampled = bisect_right(design.lags, ahead)  # how many lags now fall on the paths
        lagged = fed_back.index_select(0, ahead - lags[:sampled]).view(-1, series * samples)
        outputs = step(Parts(shared[:, design.context + ahead], weights[:sampled].flatten(0, 1).T, lagged))
        season_ago = levels[ahead - design.season] if ahead >= design.season else last_season[ahead]
        levels[ahead], means[ahead] = as_levels(outputs, uniforms[ahead], season_ago)
        torch.stack([levels[ahead], (levels[ahead] - season_ago) / unit], out=fed_back[ahead])
        fed_back[ahead].clamp_(-INPUT_LIMIT, INPUT_LIMIT)
    return levels, means


def _limits(windows: Windows, design: Design) -> tuple[Tensor, Tensor]:
    """The least and the greatest standardised value [series, 1] that a path may take."""
    deviation = windows.deviation.where(windows.deviation > 0, 1.0)[:, None]
    if design.log:
        low, high = windows.level[:, : design.history].aminmax(dim=1, keepdim=True)
        return (low - LOG_MARGIN / deviation).float(), (high + LOG_MARGIN / deviation).float()
    free = torch.full_like(deviation, torch.inf).float()
    return (-windows.centre[:, None] / deviation).float() if design.non_negative else -free, free
