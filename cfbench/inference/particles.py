"""A conditional particle filter with ancestor sampling, for paths whose prior is a `Drift`.

One sweep is a Markov step that leaves the paths' posterior unchanged (Lindsten, Jordan and Schön, 2014).
It cuts time into segments, holds the last few values of each fixed, and filters all segments side by
side. The cuts move from sweep to sweep. So a sweep takes `SEGMENT` sequential steps, not one for each row.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from cfbench.inference.drift import Drift

SEGMENT = 40

# (values [terms, particles, ...], each of `data` at their times [rows, 1, ...]) -> [particles, ...]
LogLikelihood = Callable[..., Tensor]


@torch.inference_mode()
def conditional_sweep(
    paths: Tensor,
    drift: Drift,
    log_likelihood: LogLikelihood,
    data: Sequence[Tensor],
    observed: Tensor,
    particles: int,
    generator: torch.Generator,
) -> Tensor:
    """New paths [time, terms, batch], given the old.

    `drift` is [terms, batch], each of `data` [time, rows, batch], and `observed` [time, batch].
    """
    (steps, terms, batch), order = paths.shape, drift.order
    before = int(torch.randint(SEGMENT, (), generator=generator))
    after = order + -(before + steps + order) % SEGMENT

    def normals(*shape: int) -> Tensor:
        return torch.randn(*shape, generator=generator, dtype=paths.dtype)

    def side_by_side(padded: Tensor) -> Tensor:
        """[time, rows, batch] -> [step, rows, 1, segment, batch]"""
        return padded.unflatten(0, (-1, SEGMENT)).permute(1, 2, 0, 3)[:, :, None].contiguous()

    def spread(rows: Tensor) -> Tensor:
        return side_by_side(torch.nn.functional.pad(rows, (0, 0, 0, 0, before, after)))

    # A stationary Gaussian process runs backwards by the same recursion, so both margins are exact draws.
    early = drift.extend(paths.flip(0), normals(before + order, terms, batch)).flip(0)
    whole = torch.cat([early, paths, drift.extend(paths, normals(after, terms, batch))])
    reference = side_by_side(whole[order:])
    recent = [side_by_side(whole[order - lag : -lag])[0] for lag in range(1, order + 1)]
    coefficients = drift.coefficients()[:, :, None, None]
    std = drift.innovation().sqrt()[:, None, None].clamp(min=1e-12)
    seen, rows = spread(observed[:, None])[:, 0], [spread(part) for part in data]

    def joins_reference(step: int) -> Tensor:
        """[particles, segment, batch]: the log density of the reference from `step` on, after each."""
        line, total = recent, 0.0
        for value in reference[step : step + order]:
            total = total + ((value - _predict(coefficients, line)) / std).square_().sum(0)
            line = [value, *line[:-1]]
        return torch.as_tensor(total) / -2

    free = SEGMENT - order
    shape = (particles, *reference.shape[3:])
    values, uniforms = normals(free, terms, *shape), torch.rand(free + 1, *shape, generator=generator)
    recent = [value.expand(terms, *shape) for value in recent]
    weights, ancestry = paths.new_zeros(shape), []
    for step in range(free):
        ancestors = _draw(weights, uniforms[step])
        ancestors[:1] = _draw(weights + joins_reference(step), uniforms[step, :1])
        recent = [value.gather(1, ancestors.expand_as(value)) for value in recent]
        new = values[step].mul_(std).add_(_predict(coefficients, recent))
        new[:, :1] = reference[step]
        weights = log_likelihood(new, *(part[step] for part in rows)).where(seen[step], 0.0)
        recent = [new, *recent[:-1]]
        ancestry.append(ancestors)

    chosen = _draw(weights + joins_reference(free), uniforms[free, :1])
    for step in reversed(range(free)):
        reference[step] = values[step].gather(1, chosen.expand(terms, -1, -1, -1))
        chosen = ancestry[step].gather(0, chosen)
    return reference[:, :, 0].permute(2, 0, 1, 3).flatten(0, 1)[before : before + steps]


def _predict(coefficients: Tensor, recent: list[Tensor]) -> Tensor:
    prediction = coefficients[0] * recent[0]
    for coefficient, value in zip(coefficients[1:], recent[1:], strict=True):
        prediction = prediction + coefficient * value
    return prediction


def _draw(log_weights: Tensor, uniforms: Tensor) -> Tensor:
    """Independent indices [draws, ...] into the first dimension of `log_weights`.

    Among so few particles, counting the sums below each uniform is twice as fast as a binary search.
    """
    sums = (log_weights - log_weights.amax(0)).clamp_(min=-60).exp_().cumsum(0)
    return (uniforms * sums[-1] - sums[:-1, None]).sign_().clamp_(min=0).sum(0).long()
