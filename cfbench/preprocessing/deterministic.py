"""The seasons and the trend of series that share their dates, found without a calendar.

    d_i[t] = Σ_k (a_ik cos ω_k t + b_ik sin ω_k t) + a natural cubic spline in t

All series get the same frequencies and knots, so that a constant linear relation between them also holds
between what is left (Frisch and Waugh 1933).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d, pad

from cfbench import pool

KNOTS = (0, 2, 3, 5, 8, 12)  # none is no trend, and two make a straight one
_MOST_HARMONICS, _ROWS_A_HARMONIC = 48, 12
_LEAST_CYCLES = 3
_NEIGHBOURS = 15  # Fourier frequencies on each side, whose median is the spectrum without the season
_FINER = 8  # times the Fourier frequencies are tried
_FALSE_ALARM = 1e-6  # nominal: the median's own error makes it about a hundredth
_ROUNDS, _REFINEMENTS = 6, 3
_LEAKAGE = 0.01  # of the highest peak: a lower one may be its side lobe, and waits for the next round
_STRONG = 10.0  # the fall in BIC that a trend needs (Kass and Raftery 1995)
_ROWS_A_COLUMN = 10  # independent rows that a series needs, to tell a trend from its own wandering
_MEMORY = 4  # lags that may explain a slow movement instead of a trend


class SeasonAndTrend(NamedTuple):
    """Time is the clock's tick."""

    frequencies: Tensor  # [harmonics] in radians a step
    knots: Tensor  # [knots]
    weights: Tensor  # [cosines, sines and then the spline's columns, variables]

    @classmethod
    def fit(cls, values: Tensor, ticks: Tensor) -> SeasonAndTrend:
        """From [time, variables] with NaN in gaps.

        The seasons are fitted to changes, where a series that wanders cannot leak into them.
        """
        ticks = ticks.double()
        frequencies, amplitudes = _seasons(values.diff(dim=0), ticks)
        adjusted = values - _waves(ticks, frequencies) @ amplitudes
        options = [torch.linspace(ticks[0], ticks[-1], count, dtype=torch.float64) for count in KNOTS]
        evidence = _trend_evidence(adjusted, [_spline(ticks, knots) for knots in options])
        knots = options[int(evidence.argmax()) if evidence.max() > _STRONG else 0]
        slopes = _least_squares(pad(_spline(ticks, knots), (1, 0), value=1.0), adjusted)[1:]
        return cls(frequencies, knots, torch.cat([amplitudes, slopes]))

    def at(self, ticks: Tensor) -> Tensor:
        """[time, variables]. Outside the knots the trend goes straight on."""
        ticks = ticks.double()
        return torch.cat([_waves(ticks, self.frequencies), _spline(ticks, self.knots)], 1) @ self.weights

    def periods(self) -> list[float]:
        """The cycles' lengths in steps, the longest first, without those that divide a longer one."""
        # A season that grows has side bands, which are found after it.
        beside = ((self.frequencies[:, None] / self.frequencies - 1).abs() < 0.05).tril(-1).any(1)
        periods: list[float] = []
        for period in sorted((2 * math.pi / self.frequencies[~beside]).tolist(), reverse=True):
            if all(abs(longer / period / round(longer / period) - 1) > 0.02 for longer in periods):
                periods.append(period)
        return periods


def _waves(ticks: Tensor, frequencies: Tensor) -> Tensor:
    angles = ticks[:, None] * frequencies
    return torch.cat([angles.cos(), angles.sin()], 1)


def _spline(ticks: Tensor, knots: Tensor) -> Tensor:
    """[time, knots − 1]: a natural cubic spline's basis, less the constant (Hastie et al. 2009, 5.2.1)."""
    if not len(knots):
        return ticks.new_zeros(len(ticks), 0)
    times, knots = ((one - knots[0]) / (knots[-1] - knots[0]) for one in (ticks[:, None], knots))
    cubes = (times - knots).clamp(min=0) ** 3
    divided = (cubes[:, :-1] - cubes[:, -1:]) / (1 - knots[:-1])
    return torch.cat([times, divided[:, :-1] - divided[:, -1:]], 1)


def _least_squares(basis: Tensor, values: Tensor) -> Tensor:
    """[columns, variables], each variable on the rows in which it is known."""
    known, ridge = ~values.isnan().T, 1e-9 * torch.eye(basis.shape[1])
    chunks = pool.chunks(len(known), 8)
    grams = torch.cat([(basis.T * known[rows, None]) @ basis for rows in chunks])
    return torch.linalg.solve(grams + ridge, values.nan_to_num(0.0).T @ basis).T


def _seasons(changes: Tensor, ticks: Tensor) -> tuple[Tensor, Tensor]:
    """Frequencies and their amplitudes. A strong one hides its neighbours, so they are found in rounds."""
    changes = changes - changes.nanmean(0)
    frequencies, amplitudes, left = changes.new_zeros(0), changes[:0], changes
    for _ in range(_ROUNDS):
        room = min(_MOST_HARMONICS, len(changes) // _ROWS_A_HARMONIC) - len(frequencies)
        if not len(found := _peaks(left.nan_to_num(0.0))[:room]):
            break
        frequencies = torch.cat([frequencies, found])
        for _ in range(_REFINEMENTS):
            frequencies = frequencies + _frequency_step(
                ticks, frequencies, *_fitted(changes, ticks, frequencies)
            )
        amplitudes, left = _fitted(changes, ticks, frequencies)
    return frequencies, amplitudes


def _fitted(changes: Tensor, ticks: Tensor, frequencies: Tensor) -> tuple[Tensor, Tensor]:
    """The amplitudes, and what they leave of the changes."""
    basis = _waves(ticks, frequencies).diff(dim=0)
    amplitudes = _least_squares(basis, changes)
    return amplitudes, changes - basis @ amplitudes


def _frequency_step(ticks: Tensor, frequencies: Tensor, amplitudes: Tensor, left: Tensor) -> Tensor:
    """A Gauss–Newton step in each frequency: ∂(a cos ωt + b sin ωt)/∂ω = t (b cos ωt − a sin ωt).

    Even a slight error lets a strong season slip out of phase, in all series alike.
    """
    slopes = ((ticks - ticks.mean())[:, None] * _waves(ticks, frequencies)).diff(dim=0)
    (a, b), precision = amplitudes.chunk(2), 1 / left.square().nanmean(0).clamp(min=1e-300)
    weights = torch.cat([b, -a])
    gradient = (weights * (slopes.T @ left.nan_to_num(0.0))) @ precision
    curvature = (weights.square() @ precision) * slopes.square().sum(0)
    step = gradient.view(2, -1).sum(0) / curvature.view(2, -1).sum(0)
    return step.nan_to_num(0.0).clamp(-1 / len(ticks), 1 / len(ticks))


def _peaks(changes: Tensor) -> Tensor:
    """The frequencies at which the series' periodograms stand out together, the clearest first.

    Over its own spectrum a periodogram is Exp(1), so the sum over unrelated series is Gamma(series).
    Related ones vary more: the test takes them for √series unrelated groups.
    """
    # Prewhitening and a taper keep what leaks from a steep spectrum from passing for a peak.
    memory = ((changes[1:] * changes[:-1]).sum(0) / changes.square().sum(0)).nan_to_num(0.0)
    changes = (changes[1:] - memory * changes[:-1]) * _taper(len(changes) - 1)[:, None]
    steps, count = changes.shape
    power = torch.fft.rfft(changes.T, 2 * (_FINER * steps // 2)).abs().square()  # [variables, frequency]
    coarse = power[:, ::_FINER]
    side = min(_NEIGHBOURS, coarse.shape[1] - 1)
    around = pad(coarse, (side, side), mode="reflect").unfold(1, 2 * side + 1, 1)
    spectrum = around.median(2).values / math.log(2)
    ratios = power / spectrum.repeat_interleave(_FINER, 1)[:, : power.shape[1]].clamp(min=1e-300)
    total = ratios.sum(0)
    total[: _LEAST_CYCLES * _FINER] = 0
    highest = max_pool1d(total[None], 2 * side * _FINER + 1, 1, side * _FINER)[0]
    clear = torch.special.gammaincc(total.new_tensor(count**0.5), total / count**0.5) < _FALSE_ALARM / steps
    (places,) = (clear & (total == highest) & (total > _LEAKAGE * total.max())).nonzero(as_tuple=True)
    return places[total[places].argsort(descending=True)].double() * math.pi / (power.shape[1] - 1)


def _taper(steps: int) -> Tensor:
    """Tukey's window: a cosine over the first and the last tenth."""
    from_an_end = 0.5 - (torch.linspace(0, 1, steps, dtype=torch.float64) - 0.5).abs()
    return ((10 * from_an_end).clamp(max=1) * math.pi / 2).sin().square()


def _trend_evidence(values: Tensor, trends: list[Tensor]) -> Tensor:
    """The fall in BIC [trends], over all series, when each trend [time, columns] joins their autoregressions.

    A series with autocorrelation ρ around the trend has n (1 − ρ) / (1 + ρ) independent rows. With too few,
    its gain is not counted: a spline fits any random walk.
    """
    scaled = values - values.nanmean(0)
    scaled = scaled / scaled.square().nanmean(0).sqrt()
    lags = scaled.T.unfold(1, _MEMORY + 1, 1)  # [variables, time, the lags and then the value]
    known = ~lags.isnan().any(2, keepdim=True)
    rows = known.sum((1, 2)).clamp(min=1)

    def log_error(given: Tensor) -> Tensor:
        columns = torch.cat([given[_MEMORY:].expand(len(lags), -1, -1), lags], 2).where(known, 0.0)
        root = torch.linalg.cholesky_ex(columns.mT @ columns + 1e-9 * torch.eye(columns.shape[2])).L
        return 2 * root[:, -1, -1].log()

    without = log_error(torch.ones_like(values[:, :1]))

    def of(trend: Tensor) -> Tensor:
        basis = pad(trend, (1, 0), value=1.0)
        left = scaled - basis @ _least_squares(basis, scaled)
        fading = left.diff(dim=0).square().nanmean(0) / left.square().nanmean(0) / 2  # 1 − ρ
        telling = rows * fading >= (2 - fading) * _ROWS_A_COLUMN * trend.shape[1]
        gain = (rows * (without - log_error(basis))).nan_to_num(0.0, 0.0, 0.0)
        return (gain * telling - trend.shape[1] * rows.log()).sum()

    return torch.stack(list(map(of, trends)))
