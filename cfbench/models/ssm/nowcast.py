"""The nowcast of Huang et al. (2019): one variable at the next step, given the others at that step.

Its density is p(y | parents) × Π p(child | the child's parents), each factor averaged over draws of that
equation's coefficients and variance. Metropolis–Hastings samples it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.inference import mixture
from cfbench.models.ssm.parameters import ModelParameters, condition, draw_future, present_width, with_drift
from cfbench.models.ssm.table import RegressionBatch
from cfbench.randomness import categorical

DRAWS, CHAINS = 256, 32
_ADAPTING, _KEPT = 10, 50  # steps


class Density(NamedTuple):
    """A factor's error is `base` + `slope` × y. The first factors are the targets' own equations."""

    target: Tensor  # [factors] which target's density each belongs to
    base: Tensor  # [factors, draws]
    slope: Tensor  # [factors, draws]
    variance: Tensor  # [factors, draws]
    rate: Tensor  # [factors]

    def log(self, values: Tensor) -> Tensor:
        """Of values [targets, points], up to a constant for each target."""
        errors = self.base[:, None] + self.slope[:, None] * values[self.target, :, None]
        rate = self.rate[:, None, None] if self.rate.any() else None
        factors = mixture.log_density(errors, self.variance[:, None], rate).logsumexp(2)
        return torch.zeros_like(values).index_add_(0, self.target, factors)


def next_equations(
    parameters: ModelParameters, design: RegressionBatch, generator: torch.Generator | None
) -> tuple[Tensor, Tensor]:
    """The coefficients [slots, batch, draws] and noise variances in the last row, given the rows before.

    Without a generator there is one draw: the means.
    """

    def normals(*shape: int) -> Tensor:
        full = (*shape, len(parameters.effects), DRAWS // 2)
        if generator is None:
            return torch.zeros(*full[:-1], 1)
        half = torch.randn(full, generator=generator)
        return torch.cat([half, -half], -1)

    filtered_state = condition(parameters, design.rows(slice(-1)))
    noise = (
        normals(present_width(parameters)),
        normals(parameters.volatility.order + 1),
        normals(1, len(parameters.drifts)),
    )
    means, drift, variance = draw_future(parameters, filtered_state, *noise)
    return with_drift(means, drift[0]), variance[0]


def density_of(
    parameters: ModelParameters, design: RegressionBatch, targets: Sequence[int], generator: torch.Generator
) -> Density:
    """Of each target in the design's last row, in standardised units. Its own value there is not used."""
    coefficients, variance = next_equations(parameters, design, generator)
    variables = torch.cat(
        [parameters.effects[None], parameters.terms[..., 0].where(parameters.terms[..., 1] == 0, -1)]
    )
    unknown = variables == torch.tensor(targets)[:, None, None]  # [targets, 1 + slots, batch]
    as_child = unknown[:, 1:].any(1) & design.observed[-1]
    target, equation = torch.cat([unknown[:, 0].nonzero(), as_child.nonzero()]).T
    weights = torch.cat([torch.ones_like(coefficients[:1]), -coefficients])[:, equation]
    holds_target = unknown[target, :, equation].T[..., None]
    base = (weights * design.columns[-1][:, equation, None].where(~holds_target, 0.0)).sum(0)
    return Density(
        target, base, (weights * holds_target).sum(0), variance[equation], parameters.rate[equation]
    )


def metropolis_hastings(density: Density, generator: torch.Generator, kept: int = _KEPT) -> Tensor:
    """Samples [targets, CHAINS × kept], by a random walk whose stride is fixed after a few steps."""
    count = int(density.target.max()) + 1
    own = Density(*(part[:count] for part in density))
    offers = own.variance.sqrt() * torch.randn(own.base.shape, generator=generator) - own.base
    weights = (density.log(offers) - own.log(offers)).softmax(1)
    values = offers.gather(1, categorical(weights, torch.rand(count, CHAINS, generator=generator)))
    log_variances, stride, samples = density.log(values), offers.std(1, keepdim=True), []
    for step in range(_ADAPTING + kept):
        proposed = values + stride * torch.randn(values.shape, generator=generator)
        proposed_heights = density.log(proposed)
        accepted = torch.rand(values.shape, generator=generator).log() < proposed_heights - log_variances
        values, log_variances = (
            proposed.where(accepted, values),
            proposed_heights.where(accepted, log_variances),
        )
        if step < _ADAPTING:
            stride = stride * (2 * (accepted.float().mean(1, keepdim=True) - 0.44)).exp()
        else:
            samples.append(values)
    return torch.cat(samples, 1)
