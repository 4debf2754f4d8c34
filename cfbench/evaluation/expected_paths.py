"""Known covariates without a plan: a pattern goes on, an event ends, the rest stay."""

from __future__ import annotations

import torch
from torch import Tensor

from cfbench import pool
from cfbench.data import masked
from cfbench.data.panel import Covariate, Panel
from cfbench.errors import some_of
from cfbench.preprocessing.seasons import longest_cycle

LATEST_STEPS = 1000
PATTERN_CYCLES = 3  # whose median goes on, so that one odd day does not
CLEAR_PATTERN = 0.5  # its error a cycle ahead, as a share of that of holding a value
USUAL_SHARE = 2 / 3  # of the steps, from which a value other than 0 is the one that events depart from


def expected_paths(panel: Panel, horizon: int) -> tuple[dict[str, Tensor], list[str]]:
    """Each known covariate [series, horizon], and a note on them."""
    cycle = longest_cycle(panel)
    recent = panel.last(min(panel.length, max(LATEST_STEPS, (PATTERN_CYCLES + 1) * cycle)))
    known = {name: c for name, c in recent.covariates.items() if c.role == "known"}
    lines = {name: masked.carried_forward(c.values, ~c.values.isnan()) for name, c in known.items()}

    def read(name: str) -> tuple[tuple[Tensor, Tensor], Tensor]:
        pattern = _pattern(lines[name], known[name], cycle, horizon)
        return pattern, _ending_event(lines[name], known[name]) * ~pattern[0]

    patterns, events = {}, {}
    for name, found in zip(known, pool.run(read, known), strict=True):
        patterns[name], events[name] = found
    paths, told = {}, []
    for name, line in lines.items():
        # What changed on the step on which an event began, as a price does with a promotion, ends with it.
        steps = events[name].where(events[name] > 0, _began_with(line, list(events.values())))
        usual = line.gather(1, line.shape[1] - 1 - steps[:, None])
        repeats, pattern = patterns[name]
        paths[name] = pattern.where(repeats[:, None], usual)
        ends = (steps > 0) & ~repeats
        kinds = {
            "repeats its pattern": repeats,
            "goes back to its usual value": ends,
            "stays at its last value": ~repeats & ~ends,
        }
        counts = {kind: int(rows.sum()) for kind, rows in kinds.items() if rows.any()}
        ways = [kind if len(counts) == 1 else f"{kind} in {count:,} series" for kind, count in counts.items()]
        told.append(f"{some_of([name])} {' and '.join(ways)}")
    return paths, [f"No planned values were given (future=), so {'; '.join(told)}."] if told else []


def _distance(one: Tensor, other: Tensor, covariate: Covariate) -> Tensor:
    """[series]: the mean absolute difference, or for categories the share that differ."""
    difference = (one - other).abs()
    return (difference.clamp(max=1) if covariate.categories else difference).nanmean(1)


def _pattern(line: Tensor, covariate: Covariate, cycle: int, horizon: int) -> tuple[Tensor, Tensor]:
    """Whether each series repeats over the cycle [series], and the path [series, horizon] if it does."""
    cycles = min(PATTERN_CYCLES, line.shape[1] // cycle)
    if cycle == 1 or cycles < 2:
        return torch.zeros(len(line), dtype=torch.bool), line[:, -1:].expand(-1, horizon)
    lags = torch.linspace(1, cycle - 1, min(cycle - 1, 6)).round().long().tolist()
    held = torch.stack([_distance(line[:, lag:], line[:, :-lag], covariate) for lag in lags]).mean(0)
    repeats = _distance(line[:, cycle:], line[:, :-cycle], covariate) < CLEAR_PATTERN * held
    pattern = line[:, -cycles * cycle :].unflatten(1, (cycles, cycle)).nanmedian(1).values
    return repeats, pattern[:, torch.arange(horizon) % cycle].where(repeats[:, None], line[:, -1:])


def _ending_event(line: Tensor, covariate: Covariate) -> Tensor:
    """[series]: for how many steps an event has run that should end; 0 where none does.

    An event departs from 0 or from a value that the series mostly has. It should end if earlier ones did, and
    were not much shorter.
    """
    mode = line.nan_to_num(torch.inf).mode(1, keepdim=True).values
    from_zero = (
        (line == 0).any(1, keepdim=True) & ~(line < 0).any(1, keepdim=True) & (covariate.categories is None)
    )
    mostly = masked.mean((line == mode).double(), ~line.isnan()) >= (
        0.5 if covariate.categories else USUAL_SHARE
    )
    usual = mode.where(mostly[:, None] | ~from_zero, 0.0)
    away = (line != usual) & ~line.isnan() & (mostly[:, None] | from_zero)
    steps = torch.arange(line.shape[1])
    latest_usual = steps.where(~away & ~line.isnan(), -1).cummax(1).values
    running = (steps - latest_usual) * away * (latest_usual >= 0)
    longest = (running[:, :-1] * ~away[:, 1:]).amax(1)
    # A flag's or a category's first event in a series is judged by the other series'.
    longest = longest.where(
        (longest > 0) | (usual[:, 0] != 0) & (covariate.categories is None), longest.max()
    )
    return running[:, -1] * (running[:, -1] <= 2 * longest)


def _began_with(line: Tensor, events: list[Tensor]) -> Tensor:
    """[series]: the length of an ending event on whose first step the line last changed; else 0."""
    steps = torch.arange(1, line.shape[1])
    since = line.shape[1] - steps.where(line.diff().nan_to_num(0.0) != 0, 0).amax(1)
    return since * (torch.stack(events) == since).any(0)
