"""The one rollout under do(): x[t] = f_t(x[t − lags]) + shock[t], but a forced x[t] keeps its value.

Forcing cuts a variable's equation for that step, so its descendants respond and its parents do not
(Pearl 2009, section 3.2). Simulators and models differ only in f.
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

# From the step and its lagged values [*lags.shape, ...] to f_t [variables, ...].
Equations = Callable[[int, Tensor], Tensor]


def past_steps(lags: Tensor, steps: int) -> Tensor:
    """The steps before 0 that a rollout reads, in order. With a lag of a year, few of them are."""
    times = torch.arange(steps, device=lags.device)[:, None] - lags.unique()
    return times[times < 0].unique()


def rollout(
    equations: Equations,
    lags: Tensor,
    start: Tensor | None,
    shocks: Tensor,
    forced: Tensor | None = None,
    *,
    causes: Tensor | None = None,
    sweeps: int = 1,
    limits: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    """The next values, shaped as `shocks` [steps, variables, ...]. Other tensors broadcast to that.

    Args:
        start: the values at `past_steps`. None stands for zeros, which are then not read: at each step,
            `equations` gets only those of the rising `lags` that reach step 0 or later.
        forced: NaN where free. It and `start` may hold further, exogenous variables, forced throughout.
        causes: the one variable that each lag reads; by default each reads all.
        sweeps: how often a step is solved. With lags of 0, each sweep settles one generation of the graph.
        limits: the lowest and highest value of a free variable.
    """
    steps, solved = shocks.shape[:2]
    lags = lags.cpu()  # the plan of what each step reads is too small for a GPU
    past = torch.arange(0) if start is None else past_steps(lags, steps)
    line = shocks.new_zeros(
        len(past) + steps, solved if forced is None else forced.shape[1], *shocks.shape[2:]
    )
    before, ahead = line.split([len(past), steps])
    if start is not None:
        before.copy_(start)
    if forced is not None:
        ahead.copy_(forced.nan_to_num(0.0))
    times = torch.arange(steps).view(-1, *[1] * lags.dim()) - lags.contiguous()
    places, source = torch.searchsorted(torch.cat([past, torch.arange(steps)]), times), line
    places = places.to(line.device)
    if causes is not None:
        places, source = places * line.shape[1] + causes, line.flatten(0, 1)
    read = (times >= 0).sum(1).tolist() if start is None else [len(lags)] * steps
    free = None if forced is None else forced[:, :solved].isnan()
    for step, (place, now, shock) in enumerate(zip(places, ahead[:, :solved], shocks, strict=True)):
        place = place[: read[step]]
        for _ in range(sweeps):
            lagged = source.index_select(0, place.flatten()).view(*place.shape, *source.shape[1:])
            if free is None and limits is None:
                torch.add(equations(step, lagged), shock, out=now)
                continue
            value = equations(step, lagged) + shock
            value = value if limits is None else value.clamp_(*limits)
            now.copy_(value if free is None else value.where(free[step], now))
    return ahead[:, :solved]
