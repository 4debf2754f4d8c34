"""Additive outliers and level shifts (Chen and Liu 1993): what the calendar and covariates do not explain."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench import pool
from cfbench.data import masked
from cfbench.data.panel import Panel
from cfbench.preprocessing.covariates import Coding
from cfbench.preprocessing.decomposition import decompose
from cfbench.preprocessing.seasons import lasting_steps, longest_cycle

LATEST_STEPS = 4000  # that are searched
FENCE = 2.0  # how far a spike lies beyond the range of the other residuals, in widths of that range
LEAST_STEPS = 12  # that show a range
SHIFT_SCORE, DRIFT_SCORE = 5.0, 7.0  # standard errors: of the noise, and of the level's own drift
NEW_LEVEL = 4.0  # standard deviations of the level elsewhere in the series
SHIFT_WINDOW = 4  # on either side of a shift, in lasting periods
MOST_SHIFTS = 2
VALUES_PER_CHUNK = 100_000  # so that the moving sums stay in the cache


class Outliers(NamedTuple):
    """Columns count from the end of the history, whose last is -1."""

    spiked: Tensor  # [spikes] series
    columns: Tensor  # [spikes]
    expected: Tensor  # [spikes] the value without the spike
    excess: Tensor  # [spikes]
    starts: Tensor  # [series, shifts] the first column at each new level
    sizes: Tensor  # [series, shifts]; 0 where there is none
    proportional: Tensor  # [series] bool: the shifts multiply the values, and their sizes are logarithms

    @classmethod
    def find(cls, panel: Panel, smooth: Tensor, in_logs: Tensor, seek_shifts: bool = True) -> Outliers:
        """Only the `smooth` [series] can have spikes: in the others, rare large values are the rule.

        `in_logs` [series] says whose values are logarithms already.
        """
        panel = panel.last(min(panel.length, LATEST_STEPS))
        cycle, coding = longest_cycle(panel), Coding.learn(panel, ("known", "past"), one_slope=False)
        residuals = decompose(panel, cycle, coding).residuals
        spikes = _spikes(panel, residuals) & smooth[:, None]
        if len(rows := spikes.any(1).nonzero()[:, 0]):
            without = replace(panel, observed=panel.observed & ~spikes).select(rows)
            residuals[rows] = decompose(without, cycle, coding).residuals
        rest = replace(panel, observed=panel.observed & ~spikes)
        parts = pool.run(
            lambda rows: _shifts(residuals[rows], rest.observed[rows], lasting_steps(panel.clock), cycle),
            pool.chunks(panel.series, VALUES_PER_CHUNK // panel.length),
        )
        starts, sizes = map(torch.cat, zip(*parts, strict=True))
        sizes *= seek_shifts
        proportional = sizes.any(1) & ~in_logs & ((panel.values > 0) | ~rest.observed).all(1)
        if len(rows := proportional.nonzero()[:, 0]):
            chosen = _added_or_multiplied(rest.select(rows), starts[rows], sizes[rows], cycle, coding)
            starts[rows], sizes[rows], proportional[rows] = chosen
        series, columns = spikes.nonzero(as_tuple=True)
        expected, excess = panel.values[spikes] - residuals[spikes], residuals[spikes]
        return cls(series, columns - panel.length, expected, excess, starts, sizes, proportional)

    def without_spikes(self, values: Tensor) -> Tensor:
        """[series, time]. At most a spike's excess is taken off, so an edit of its step still acts."""
        if not len(self.spiked):
            return values
        cells = self.spiked, self.columns
        excess = (values[cells] - self.expected).clamp(self.excess.clamp(max=0), self.excess.clamp(min=0))
        return values.index_put(cells, values[cells] - excess)

    def levels(self, columns: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        """[series, columns]: the sum of the shifts so far."""
        return _summed(self.starts[rows], self.sizes[rows], columns)


def _summed(starts: Tensor, sizes: Tensor, columns: Tensor) -> Tensor:
    """[series, columns]. Shift by shift: all at once would take several times a panel's memory."""
    total = sizes.new_zeros(len(sizes), len(columns))
    for start, size in zip(starts.T[..., None], sizes.T[..., None], strict=True):
        total += size.where(columns >= start, 0.0)
    return total


def _added_or_multiplied(
    panel: Panel, starts: Tensor, sizes: Tensor, cycle: int, coding: Coding
) -> tuple[Tensor, Tensor, Tensor]:
    """The given shifts, or those of the logarithms; and where it is the second, by the Gaussian likelihood.

    A product that collapses takes its season and its noise down with it, while a new fixed order leaves them.
    """
    logs, columns = panel.values.where(panel.observed, 1.0).log(), torch.arange(-panel.length, 0)
    residuals = decompose(replace(panel, values=logs), cycle, coding).residuals
    log_starts, log_sizes = _shifts(residuals, panel.observed, lasting_steps(panel.clock), cycle)
    log_factors = _summed(log_starts, log_sizes, columns)
    added, multiplied = (
        masked.moments(decompose(replace(panel, values=values), cycle, coding).residuals, panel.observed)[1]
        for values in (panel.values - _summed(starts, sizes, columns), panel.values / log_factors.exp())
    )
    better = multiplied.log() + masked.mean(log_factors, panel.observed) < added.log()
    return log_starts.where(better[:, None], starts), log_sizes.where(better[:, None], sizes), better


def _beyond(values: Tensor, observed: Tensor) -> Tensor:
    """How far each value lies outside its series' range without the few most extreme, in widths of that."""
    rank = min(3 + values.shape[1] // 500, values.shape[1])
    high, low = (
        sign * (sign * values).where(observed, -torch.inf).topk(rank).values[:, -1:] for sign in (1, -1)
    )
    distance = torch.maximum(values - high, low - values) / (high - low)
    return distance.where(observed & (high > low) & (observed.sum(1, keepdim=True) >= LEAST_STEPS), 0.0)


def _spikes(panel: Panel, residuals: Tensor) -> Tensor:
    """[series, time]: residuals beyond the fence, unless the series rose to them over several steps."""
    beyond = _beyond(residuals, panel.observed)
    if not (extreme := beyond > FENCE).any():
        return extreme
    before = masked.carried_forward(beyond, panel.observed & ~extreme)
    return extreme & ~(before > FENCE / 4) & (_beyond(panel.values, panel.observed) > FENCE / 4)


class _MovingMeans:
    """Means over the `width` steps before each step, and over as many from it on."""

    def __init__(self, observed: Tensor, width: int) -> None:
        self.observed, self.width = observed.float(), width
        self.counts = self._sums(self.observed)

    def means(self, values: Tensor) -> Tensor:
        """[2, series, time]"""
        return self._sums(values * self.observed) / self.counts

    def std_at(self, values: Tensor, step: Tensor) -> Tensor:
        """[series, 1]: the larger of the standard deviations on the two sides of `step` [series, 1]."""
        columns = step + torch.arange(2 * self.width)
        values, observed = (
            pad(one, (self.width, self.width)).gather(1, columns).unflatten(1, (2, -1))
            for one in (values * self.observed, self.observed)
        )
        return masked.moments(values, observed > 0)[1].amax(1, keepdim=True)

    def _sums(self, values: Tensor) -> Tensor:
        running = pad(values, (self.width + 1, self.width - 1)).cumsum(1)
        sums = running[:, self.width :] - running[:, : -self.width]
        return torch.stack([sums[:, : values.shape[1]], sums[:, self.width :]])


def _shifts(residuals: Tensor, observed: Tensor, lasting: int, cycle: int) -> tuple[Tensor, Tensor]:
    """By moving sums (Eichinger and Kirch 2018): the mean after a step less the mean before it.

    The largest that is still in force is a shift if it stands out once it is removed. The series' own other
    differences and levels set the scale, so a trend or a random walk has none.
    """
    series, length = residuals.shape
    starts, sizes = torch.zeros(series, MOST_SHIFTS).long(), residuals.new_zeros(series, MOST_SHIFTS)
    rows, steps = torch.arange(series), torch.arange(length, dtype=torch.float64)
    for shift in range(MOST_SHIFTS):
        windows = _MovingMeans(observed, SHIFT_WINDOW * lasting)
        times, (before, after) = windows.means(steps), windows.means(residuals)
        valid = (windows.counts >= 0.7 * lasting).all(0) & observed & (steps <= length - lasting)
        apart, error = times[1] - times[0], windows.counts.reciprocal().sum(0).sqrt()
        slope = _median((after - before) / apart, valid)
        jumps = after - before - slope * apart
        latest = masked.mean(residuals[:, -lasting:], observed[:, -lasting:])[:, None]
        in_force = (latest - before - slope * (length - lasting / 2 - times[0])) / jumps > 0.5
        score, start = (jumps.abs() / error).where(valid & in_force, 0.0).max(1, keepdim=True)
        size = jumps.gather(1, start).nan_to_num(0.0)

        residuals = residuals - size * (steps >= start)
        before, after = windows.means(residuals)
        others = 1.4826 * _median((after - before - slope * apart).abs() / error, valid)
        noise = windows.std_at(residuals, start)
        rounding = 1e-6 * residuals.where(observed, 0.0).abs().amax(1, keepdim=True)
        # What drift adds to the noise is estimated from few windows, so it needs a further margin.
        stands_out = score > SHIFT_SCORE * noise.maximum(rounding) + DRIFT_SCORE * (others - noise).clamp(
            min=0
        )
        found = stands_out[:, 0] & (size.abs()[:, 0] > NEW_LEVEL * _std_from_a_line(after, valid))
        rows, residuals, observed, start, size = (
            one[found] for one in (rows, residuals, observed, start, size)
        )
        if not len(rows):
            break
        found = _is_abrupt(residuals, observed, start, size, lasting // 2)
        if cycle >= lasting:  # a bend leaves steps in a long cycle's profile, which these changes cancel
            changes, both = (pad(part, (cycle, 0)) for part in masked.changes(residuals, observed, cycle))
            found &= _is_abrupt(changes, both, start, size, lasting // 2)
        rows, residuals, observed = rows[found], residuals[found], observed[found]
        if not len(rows):
            break
        starts[rows, shift], sizes[rows, shift] = start[found, 0] - length, size[found, 0]
    return starts, sizes


def _is_abrupt(rest: Tensor, observed: Tensor, start: Tensor, size: Tensor, width: int) -> Tensor:
    """[series]: whether a step fits better than a ramp, whose `rest` would show a step the other way."""
    before, after = _MovingMeans(observed, width).means(rest)
    change, both = masked.changes(rest, observed, 1)
    by_chance = 3 * _median(change.abs(), both) * (2 / width) ** 0.5
    return ~(-(after - before).gather(1, start) * size.sign() > (2 / 3 * size.abs()).maximum(by_chance))[:, 0]


def _std_from_a_line(values: Tensor, valid: Tensor) -> Tensor:
    """[series]"""
    values, steps = values.where(valid, 0.0), torch.arange(values.shape[1]).double()
    values, steps = (one - masked.mean(one, valid)[:, None] for one in (values, steps))
    slope = masked.mean(values * steps, valid) / masked.mean(steps.square(), valid)
    return masked.mean((values - slope[:, None] * steps).square(), valid).sqrt()


def _median(values: Tensor, valid: Tensor) -> Tensor:
    """[series, 1]. Neighbouring windows say much the same, so a few hundred serve."""
    some = slice(None, None, 1 + values.shape[1] // 256)
    return values[:, some].where(valid[:, some], torch.nan).nanmedian(1, keepdim=True).values
