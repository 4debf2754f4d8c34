"""Exact solutions of many small elastic nets at once.

Each problem is: minimise ½ wᵀGw − cᵀw + l1 ‖w‖₁ + ½ l2 ‖w‖². Lagged values are so collinear that coordinate
descent needs thousands of sweeps, so this is an active-set method: given the signs of w, the solution is one
linear solve, and the signs change one at a time. The problems run along the *last* axis of every tensor,
where a solve is a few dozen vector operations instead of one LAPACK call a problem.
"""

from __future__ import annotations

import torch
from torch import Tensor

from cfbench.errors import ModelError

# Relative to G's diagonal. It keeps the solve defined when there are fewer rows than features.
JITTER = 1e-14


def solve_elastic_net(gram: Tensor, moment: Tensor, l1: Tensor, l2: Tensor, start: Tensor) -> Tensor:
    """w [k, problems], from c [k, problems], penalties [problems] and a first guess.

    `gram` is [k, k, groups]: each G serves problems ÷ groups consecutive problems.
    """
    solution = torch.zeros_like(moment)
    unsolved = (moment.abs().amax(0) > l1).nonzero()[:, 0]  # the others' solution is 0
    gram = _take(gram, unsolved // (moment.shape[1] // gram.shape[2]))
    moment, l1, l2, weights = (_take(part, unsolved) for part in (moment, l1, l2, start))
    gram.diagonal().mul_(1 + JITTER).add_(l2[:, None])
    if len(unsolved) and not l1.any():  # Ridge: signs do not matter
        return solution.index_copy_(1, unsolved, _solve_active(gram, moment, torch.ones_like(moment)))
    signs = weights.sign()
    for _ in range(50 * len(moment) + 50):
        if not len(unsolved):
            return solution
        active = signs.abs()
        target = _solve_active(gram, moment.addcmul(l1, signs, value=-1), active)
        correlation = moment.clone()
        for column, weight in zip(gram, target, strict=True):
            correlation.addcmul_(column, weight, value=-1)
        # A correlation within rounding of the penalty must not count, or the active set could cycle.
        excess = correlation.abs().sub_(l1).sub_(moment.abs(), alpha=1e-13).mul_(1 - active)
        open_ = ((excess.amax(0) > 0) | ((target * signs).amin(0) < 0)).nonzero()[:, 0]
        solution.index_copy_(1, unsolved, target)
        state = (unsolved, gram, moment, l1, weights, signs, target, correlation, excess)
        unsolved, gram, moment, l1, weights, signs, target, correlation, excess = (
            _take(s, open_) for s in state
        )
        weights, signs = _change_one_sign(weights, signs, target, correlation, excess)
    raise ModelError(f"The elastic net did not converge on {len(unsolved):,} problem(s).")


def _take(values: Tensor, problems: Tensor) -> Tensor:
    return values.gather(-1, problems.expand(*values.shape[:-1], -1))


def _change_one_sign(
    weights: Tensor, signs: Tensor, target: Tensor, correlation: Tensor, excess: Tensor
) -> tuple[Tensor, Tensor]:
    """An active-set step (Lee et al. 2007): drop the first weight to hit 0, or admit the most correlated."""
    reach = (weights / (weights - target)).where(target * signs < 0, 2.0)
    first = reach.amin(0)
    stays = (reach > first) | (first > 1)
    enters = (excess == excess.amax(0)) & (first > 1)
    return torch.lerp(
        weights, target, first.clamp(max=1)
    ) * stays, signs * stays + correlation.sign() * enters


def _solve_active(gram: Tensor, right: Tensor, active: Tensor) -> Tensor:
    """Solve Gw = right over the active weights, the rest being 0, by an LDLᵀ factorisation."""
    size = len(right)
    rows: list[Tensor] = []  # row j of DLᵀ, from the diagonal on
    scaled: list[Tensor] = []  # column j of L, below the diagonal
    inverses = []
    solution = right.clone()
    for j in range(size):
        row = gram[j, j:].clone()
        for i in range(j):
            row.addcmul_(rows[i][j - i :], scaled[i][j - i - 1], value=-1)
        # An inactive weight is one with an infinite pivot.
        inverses.append(active[j] / row[0].maximum(JITTER * gram[j, j]).clamp_(min=1e-300))
        rows.append(row)
        scaled.append(row[1:] * inverses[j])
        solution[j + 1 :].addcmul_(scaled[j], solution[j], value=-1)
    solution *= torch.stack(inverses)
    for j in reversed(range(size - 1)):
        solution[j] -= (scaled[j] * solution[j + 1 :]).sum(0)
    return solution
