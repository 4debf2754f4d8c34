"""The network on the backbone's residuals: a sum of gated linear units, sigmoid(w·x) × (v·x).

Such a unit is linear on either side of its gate, so it extrapolates the last slope that the data showed.
Units are added only while they lower the BIC, since a spare one is unconstrained where there is no data.
"""

from __future__ import annotations

import math
from itertools import combinations_with_replacement
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

MOST_INPUTS = 4
SCREENING_ROWS = 12_000
CANDIDATE_GATES = 96
GATE_PENALTY, VALUE_PENALTY = 0.2, 3.0  # on squared weights, against the sum of squared residuals
MOST_ITERATIONS, LEAST_GAIN = 30, 0.3


class Network(NamedTuple):
    columns: Tensor  # [inputs] int64: which of the backbone's columns the units read
    bounds: Tensor  # [2, columns] of the training data
    skip: Tensor  # [columns]
    gates: Tensor  # [units, inputs + 1]
    values: Tensor  # [units, inputs + 1]

    def __call__(self, inputs: Tensor) -> Tensor:
        """[..., rows] from the backbone's inputs [..., columns, rows]. Beyond the bounds it stays level."""
        inputs = inputs.clamp(*self.bounds[..., None])
        read = pad(inputs[..., self.columns, :], (0, 0, 0, 1), value=1.0)
        return self.skip @ inputs + ((self.gates @ read).sigmoid_() * (self.values @ read)).sum(-2)


def screen(inputs: Tensor, residuals: Tensor, lags: int) -> tuple[list[int], float]:
    """Forward selection of the network's inputs among the first `lags` columns, by a cubic fit's BIC.

    Returns them, and the share of the residuals' variance that the cubic explains, less the BIC's penalty.
    """
    stride = -(-len(residuals) // (2 * SCREENING_ROWS))
    inputs, residuals, chosen = inputs[:, ::stride], residuals[::stride], [0]

    def criterion(columns: list[int]) -> float:
        read = pad(_whitened(inputs[columns]).clamp(-4, 4), (0, 0, 0, 1), value=1.0)
        first, second, third = torch.tensor(list(combinations_with_replacement(range(len(read)), 3))).T
        terms = torch.cat([read[first] * read[second] * read[third], inputs[:lags]])
        products = (terms @ residuals).double()
        explained = products @ torch.linalg.solve(_ridged(terms @ terms.T), products)
        return float(explained) - math.log(len(residuals)) * len(first)

    best = criterion(chosen)
    while len(chosen) < min(MOST_INPUTS, lags):
        score, column = max((criterion([*chosen, c]), c) for c in range(lags) if c not in chosen)
        if score <= best:
            break
        best, chosen = score, [*chosen, column]
    return sorted(chosen), best / len(residuals)


def grow(
    inputs: Tensor,
    residuals: Tensor,
    weights: Tensor,
    columns: list[int],
    most: int,
    generator: torch.Generator,
) -> Network:
    """From inputs [columns, rows], and residuals [rows] whose variance is about 1."""
    read = inputs[columns]
    # Each lag and each difference of neighbours is equally cheap for a unit to read.
    identity = torch.eye(len(columns), device=inputs.device)
    mix = torch.cat([identity, identity[:-1] - identity[1:]])
    mix = mix / (mix @ read).std(1, keepdim=True).clamp(min=1e-6)
    mix = torch.cat([mix, -mix @ read.mean(1, keepdim=True)], 1)
    mix = torch.cat([mix, pad(mix.new_ones(1, 1), (len(columns), 0))])  # [features + 1, inputs + 1]
    # The same penalty on as few weights as there are inputs.
    basis = torch.linalg.cholesky(_ridged(mix.T @ mix)).T.float()
    problem = _LeastSquares(inputs, basis @ pad(read, (0, 0, 0, 1), value=1.0), residuals, weights.sqrt())
    fit = problem.refined(inputs.new_zeros(len(inputs)))
    price = math.log(len(residuals)) * 2 * len(basis)
    for _ in range(most):
        larger = problem.refined(problem.with_a_unit(fit.weights, generator))
        if not larger.loss < fit.loss - price:
            break
        fit = larger
    skip, gates, values = problem.split(fit.weights)
    return Network(
        torch.tensor(columns, device=inputs.device),
        torch.stack(inputs.aminmax(dim=1)),
        skip,
        gates @ basis,
        values @ basis,
    )


class _Iterate(NamedTuple):
    weights: Tensor
    loss: float


class _LeastSquares(NamedTuple):
    """Penalised least squares over flat weights: the skip, then each unit's gate and value."""

    inputs: Tensor  # [columns, rows]
    read: Tensor  # [features, rows]
    residuals: Tensor  # [rows]
    roots: Tensor  # [rows] of the rows' weights

    def split(self, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        units = weights[len(self.inputs) :].view(-1, 2, len(self.read))
        return weights[: len(self.inputs)], units[:, 0], units[:, 1]

    def errors(self, weights: Tensor) -> Tensor:
        skip, gates, values = self.split(weights)
        fitted = skip @ self.inputs + ((gates @ self.read).sigmoid_() * (values @ self.read)).sum(0)
        return (self.residuals - fitted) * self.roots

    def jacobian(self, weights: Tensor) -> Tensor:
        _, gates, values = self.split(weights)
        open_ = (gates @ self.read).sigmoid_()
        factors = torch.stack([open_ * (1 - open_) * (values @ self.read), open_], 1) * self.roots
        return torch.cat([self.inputs * self.roots, (factors[:, :, None] * self.read).flatten(0, 2)])

    def refined(self, weights: Tensor) -> _Iterate:
        """By Levenberg and Marquardt's method: with so few weights it takes tens of steps, not thousands."""
        unit = weights.new_tensor([GATE_PENALTY, VALUE_PENALTY]).repeat_interleave(len(self.read))
        penalty = pad(unit.repeat(len(self.split(weights)[1])), (len(self.inputs), 0), value=1e-3)

        def scored(weights: Tensor) -> tuple[_Iterate, Tensor]:
            errors = self.errors(weights)
            return _Iterate(
                weights, float(errors.double().square().sum() + penalty @ weights.square())
            ), errors

        (fit, errors), damping = scored(weights), 1.0
        for _ in range(MOST_ITERATIONS):
            jacobian = self.jacobian(fit.weights)
            curvature, slope = (
                _ridged(jacobian @ jacobian.T),
                (jacobian @ errors - penalty * fit.weights).double(),
            )
            while damping < 1e6:
                step = torch.linalg.solve(curvature + (penalty + damping).diag(), slope)
                trial, trial_errors = scored(fit.weights + step.float())
                if trial.loss < fit.loss:
                    break
                damping *= 8
            gain = fit.loss - trial.loss
            if gain > 0:
                fit, errors, damping = trial, trial_errors, max(damping / 4, 1e-2)
            if not gain > LEAST_GAIN:
                break
        return fit

    def with_a_unit(self, weights: Tensor, generator: torch.Generator) -> Tensor:
        """With the unit, among random gates, whose linear term explains most of the remaining error."""
        stride = -(-len(self.residuals) // SCREENING_ROWS)
        some = _LeastSquares(*(part[..., ::stride].contiguous() for part in self))
        read, jacobian, errors = some.read, some.jacobian(weights), some.errors(weights)
        gates = torch.randn(CANDIDATE_GATES, len(read), generator=generator).to(read.device)
        steepness = 2 ** (3 * torch.rand(CANDIDATE_GATES, 1, generator=generator)).to(read.device)
        gates *= steepness / (gates @ read).std(1, keepdim=True).clamp(min=1e-6)
        # Each gate is moved onto a row of the data. Only the last feature is free of the inputs.
        through = read[:, torch.randint(len(errors), (CANDIDATE_GATES,), generator=generator)]
        gates[:, -1] -= (gates * through.T).sum(1) / through[-1]
        terms = ((gates @ read).sigmoid_() * some.roots)[:, None] * read  # [gates, features, rows]
        overlap, inverse = (
            (terms @ jacobian.T).double(),
            torch.linalg.inv(_ridged(jacobian @ jacobian.T, 1.0)),
        )
        gram = _ridged(terms @ terms.mT, 1.0) - overlap @ inverse @ overlap.mT
        products = (terms @ errors).double() - overlap @ inverse @ (jacobian @ errors).double()
        best = (products * torch.linalg.solve(gram, products[..., None])[..., 0]).sum(1).argmax()
        return torch.cat([weights, gates[best], 0 * gates[best]])


def _ridged(gram: Tensor, ridge: float = 1e-9) -> Tensor:
    """In double precision, and raised by what single precision may have lost."""
    return gram.double() + (1e-6 * gram.diagonal(dim1=-2, dim2=-1).double() + ridge).diag_embed()


def _whitened(inputs: Tensor) -> Tensor:
    centred = inputs - inputs.mean(1, keepdim=True)
    root = torch.linalg.cholesky(_ridged(centred.double() @ centred.double().T / centred.shape[1]))
    return torch.linalg.inv(root).float() @ centred
