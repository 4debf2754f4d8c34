"""Running linear structural equations forwards in time, under do()."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench.theory import lookback

CONSTANT = -1  # the `cause` of a slot that holds an intercept, or nothing


class Wiring(NamedTuple):
    """Equation i explains variable i by a few slots, each a variable some steps back.

    Variables past the last equation have none: they are given.
    """

    cause: Tensor  # [slots, equations] int64
    lag: Tensor  # [slots, equations] int64; the edges of lag 0 form no cycle

    def depth(self) -> int:
        """The number of edges on the longest same-period path between equations."""
        equations = self.cause.shape[1]
        linked = (self.lag == 0) & (self.cause != CONSTANT) & (self.cause < equations)
        causes, depths = self.cause.where(linked, 0), torch.zeros(equations, dtype=torch.long)
        for depth in range(equations):
            depths = ((depths[causes] + 1) * linked).amax(0)
            if depths.max() == depth:
                return depth
        raise ValueError("The same-period edges form a cycle.")


def rollout(
    wiring: Wiring,
    history: Tensor,
    forced: Tensor,
    coefficients: Iterable[Tensor],
    shocks: Iterable[Tensor],
    limits: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    """The next values [steps, equations, batch].

    history: [at least the largest lag, variables, batch or 1].
    forced: [steps, variables, batch or 1], NaN where free. A forced variable's equation is cut for that
        step, so its descendants respond and its parents do not.
    coefficients, shocks: for each step, [slots, equations, batch] and [equations, batch].
    limits: the lowest and highest [equations, batch or 1] that a free value may take.
    """
    (steps, variables), (slots, equations) = forced.shape[:2], wiring.cause.shape
    history = history[lookback.past_steps(wiring.lag, steps)]
    start, rounds = len(history), wiring.depth() + 1
    # One more variable, always 1, serves the intercepts.
    cells = (lookback.places(wiring.lag, steps) * (variables + 1) + wiring.cause % (variables + 1)).flatten(1)
    line = None
    for step, (weights, shock) in enumerate(zip(coefficients, shocks, strict=True)):
        if line is None:
            line = shock.new_ones(start + steps, variables + 1, shock.shape[-1])
            line[:start, :-1], line[start:, :-1] = history, forced.nan_to_num(0.0)
        now, free = line[start + step, :equations], forced[step, :equations].isnan()
        # Each round settles one more generation of the graph.
        for _ in range(rounds):
            inputs = line.flatten(0, 1).index_select(0, cells[step]).view(slots, equations, -1)
            value = inputs.mul_(weights).sum(0).add_(shock)
            torch.where(free, value if limits is None else value.clamp_(*limits), now, out=now)
    assert line is not None, "There is no step to take."
    return line[start:, :equations]


def impulse_responses(coefficients: Tensor, horizon: int) -> Tensor:
    """[..., step, effect, cause]: what a unit shock to one equation does, 0 to `horizon` steps later.

    `coefficients` is [..., lag, effect, cause], from lag 0 on, and stays as it is.
    """
    identity = torch.eye(coefficients.shape[-1], dtype=coefficients.dtype)
    impact, lagged = torch.linalg.inv(identity - coefficients[..., 0, :, :]), coefficients.unbind(-3)[1:]
    responses = [impact]
    for _ in range(horizon):
        pushes = (weights @ earlier for weights, earlier in zip(lagged, responses[::-1], strict=False))
        responses.append(impact @ sum(pushes, torch.zeros_like(impact)))
    return torch.stack(responses, -3)
