"""Sample paths from a trained model, one step at a time."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor

from cfbench import pool
from cfbench.data.edits import Query
from cfbench.models.neural.model import Model
from cfbench.models.neural.network import Parts, StepNetwork
from cfbench.models.neural.windows import Windows
from cfbench.preprocessing.target import Encoded

# Few enough for a step to stay in a CPU's cache, and enough for threads seldom to wait for the interpreter.
PATHS_PER_CHUNK, OUTPUTS_PER_CHUNK = 5500, 1_700_000
PATHS_PER_CHUNK_ON_GPU = 200_000
VALUES_PER_CHUNK = 20_000_000
LEAST_FEEDBACK = 30.0  # in a window's units: how large a sample the network is always shown in full
LOG_MARGIN = 5  # a factor beyond the history's range; one stray logarithm would rule the mean


class SamplePaths(NamedTuple):
    """In the windows' own deviations."""

    levels: Tensor  # [horizon, series, samples]
    means: Tensor  # [horizon, series]
    limited: Tensor  # [series] bool: at some step, a limit of the head or of logarithms holds the mean back


def series_chunks(query: Query, samples: int, outputs: int, device: torch.device) -> list[slice]:
    """The series whose paths are sampled together, for a network with so many `outputs`."""
    on_cpu = min(PATHS_PER_CHUNK, OUTPUTS_PER_CHUNK // max(outputs, query.horizon))
    paths = on_cpu if device.type == "cpu" else PATHS_PER_CHUNK_ON_GPU
    per_series = samples * query.horizon + query.history.length
    return pool.chunks(query.history.series, min(paths // samples, VALUES_PER_CHUNK // per_series))


def decode(
    step: Callable[[Parts], Tensor],
    shared: Tensor,
    weights: Tensor,
    lags: Sequence[int],
    samples: int,
    draw: Callable[[int, Tensor, Tensor], object],
) -> None:
    """The autoregression: inputs[t] = shared[t] + Σ weights[k]ᵀ fed[t − lags[k]], over the lags on the paths.

    `shared` is [series, horizon, width] and `weights` [lags, channels, width]. `draw(t, outputs, fed[t])`
    samples step t from outputs [series, samples, outputs], and writes its [channels, series, samples].
    """
    (series, horizon, _), weights = shared.shape, weights.contiguous()
    kept = min(horizon, lags[-1])
    fed = shared.new_empty(kept, weights.shape[1], series, samples)
    places = (torch.arange(horizon)[:, None] - torch.tensor(lags)).remainder(kept).to(shared.device)
    for ahead in range(horizon):
        sampled = bisect_right(lags, ahead)
        lagged = fed.index_select(0, places[ahead, :sampled]).view(-1, series * samples)
        draw(
            ahead, step(Parts(shared[:, ahead], weights[:sampled].flatten(0, 1).T, lagged)), fed[ahead % kept]
        )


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
    levels, means = uniforms.new_empty(horizon, series, samples), uniforms.new_empty(horizon, series)
    # A path that fed on its own outliers would run away. The history, and so an edit, is never clipped.
    reach = torch.stack([windows.level, windows.change])[..., : spec.history].abs().amax(2, keepdim=True)
    reach = reach.clamp(min=LEAST_FEEDBACK)

    def draw(ahead: int, outputs: Tensor, fed_back: Tensor) -> None:
        season_ago = levels[ahead - spec.season] if ahead >= spec.season else last_season[ahead]
        levels[ahead], means[ahead] = as_levels(outputs, uniforms[ahead], season_ago)
        torch.stack([levels[ahead], (levels[ahead] - season_ago) / unit], out=fed_back).clamp_(-reach, reach)

    decode(step, shared[:, spec.context :], model.inputs.target_weights(), spec.lags, samples, draw)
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
