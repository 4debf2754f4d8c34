"""The effect that the data shows where a column z moved by surprise. It needs no forecaster.

    v = z − Ê[z | W]        θ_h = Σ (y_{t+h} − Ê[y_{t+h} | W]) v ÷ Σ v²

The lever's own path π_h is the same with the lever in place of y. This is partialling out (Robinson 1988) in
local projections (Jordà 2005).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from cfbench import pool
from cfbench.data import masked
from cfbench.measurement.clusters import FEWEST_SERIES, Clusters
from cfbench.measurement.controls import Controls, Term, read
from cfbench.measurement.regressions import FOLDS, CrossFit
from cfbench.measurement.variables import Variable
from cfbench.randomness import stream

FEWEST_BLOCKS, USUAL_BLOCKS, MOST_CELLS = 4, 40, 400_000
FITTED_ROWS, ROWS_PER_CHUNK = 30_000, 1 << 15
OWN_PAST_ROWS = 2_000_000
FEWEST_ROWS = 3  # for each regressor
ROUNDING = 1e-6  # a column that varies by less, on its own scale, is constant
# Of the variance of a column's changes. Below it, what is left of a lever is the regression's own error.
LEAST_SURPRISE, LEAST_TARGET_SURPRISE = 0.02, 1e-4
COMMON_CAUSE_LEVEL, COMMON_CAUSE_SIZE = 0.995, 0.1
type Cause = Literal["constant", "few_dates", "few_moves", "no_surprise", "weak_instrument"]


class Projection(NamedTuple):
    """What surprises, what it is known to depend on, and whose paths after it are wanted."""

    z: Variable
    step: int  # of z: 0 is the first step ahead, and −1 the last of the history
    controls: Sequence[Term]
    target: Variable
    paths: Sequence[Variable]  # the lever first, unless z is the target's own past
    trees: bool = True  # whether the regressions may be nonlinear


@dataclass(frozen=True)
class Measured:
    theta: Tensor  # [steps]
    paths: dict[Variable, Tensor]  # π of each [steps]
    path_scores: dict[Variable, float]  # the largest |t| of a path's first two steps and its sum
    covariances: Tensor  # [3, 2 × steps, 2 × steps] of θ and the lever's π; see `Clusters`
    clusters: Clusters
    surprises: Tensor = field(repr=False)  # v [series, time] by the first step ahead; 0 where there is no row
    share: float  # of z's variance within series
    noise: float  # the deviation of the target's residual at the first step
    hidden_strength: float
    without_common: float | None  # θ_1 without each date's mean, where that moves it
    # [2, series, blocks]: each cell's weight × its relative departure from the largest θ, and that weight
    cells: Tensor = field(repr=False)


class Rows(NamedTuple):
    """Each [rows], series by series."""

    series: Tensor
    columns: Tensor  # of the first step ahead
    ticks: Tensor
    dates: Tensor  # counted from 0
    blocks: Tensor  # of dates, each at least a horizon long

    @classmethod
    def of(cls, usable: Tensor, controls: Controls) -> Rows:
        panel, (series, columns) = controls.panel, usable.nonzero(as_tuple=True)
        ticks = (panel.ends - panel.length)[series] + columns
        dates = ticks - ticks.min() if panel.clock.shared else columns - columns.min()
        span = int(dates.max()) + 1
        # A long history has blocks of two horizons, so that a short experiment in it still fills several.
        many = min(span // (2 * controls.steps), MOST_CELLS // panel.series)
        count = min(span // controls.steps, max(USUAL_BLOCKS, many))
        return cls(series, columns, ticks, dates, dates * count // span)


class Partialled(NamedTuple):
    products: Tensor  # Σ residual × v in each cell [series, blocks, outcomes], where the outcome is observed
    squares: Tensor  # Σ v² likewise
    surprise: Tensor  # v [rows]
    residual: Tensor  # the target's at the first step [rows]; NaN in a gap


def measure(controls: Controls, projection: Projection) -> Measured | Cause:
    """The effect, or why the data cannot show it."""
    panel, steps = controls.panel, controls.steps
    z = projection.z.scaled(projection.z.raw).roll(-projection.step, 1)
    usable = controls.complete(1 - projection.step) & ~z.isnan()
    std = masked.moments(z.nan_to_num(0.0), usable)[1]
    if usable.sum(1).max() > 1 and not (std > ROUNDING).any():
        return "constant"
    usable &= (std > ROUNDING)[:, None]
    if projection.step:
        _thin(usable)
    if usable.any(0).sum() < FEWEST_BLOCKS * steps:
        return "few_dates"
    rows = Rows.of(usable, controls)
    if (partialled := _partialled(controls, projection, rows)) is None:
        return "few_dates"
    products, squares, surprise, residual = partialled

    unexplained, variance = float(surprise.square().mean()), float(std.square()[rows.series].mean())
    changes = float(z.diff(dim=1)[usable[:, 1:]].square().nanmean().nan_to_num(variance))
    if unexplained < (LEAST_TARGET_SURPRISE if projection.step else LEAST_SURPRISE) * min(variance, changes):
        return "no_surprise"
    clusters, totals = Clusters.of(squares[..., 0]), squares.sum((0, 1))
    if clusters.dates < FEWEST_BLOCKS or not totals.all():
        return "few_dates" if squares.shape[1] <= FEWEST_BLOCKS + 1 else "few_moves"

    slopes = products.sum((0, 1)) / totals
    own, *influences = products.sub_(squares * slopes).div_(totals).split(steps, 2)
    theta, *paths = slopes.double().split(steps)
    scores = [_score(path, part, clusters) for path, part in zip(paths, influences, strict=True)]
    seen = ~residual.isnan()
    v, r = surprise[seen].double(), residual[seen].double()
    peak = int(theta.abs().argmax())
    departures = own[..., peak] / theta[peak] - (
        0 if projection.step else influences[0][..., 0] / paths[0][0]
    )
    shared = panel.clock.shared and clusters.series >= FEWEST_SERIES
    return Measured(
        theta=theta,
        paths=dict(zip(projection.paths, paths, strict=True)),
        path_scores=dict(zip(projection.paths, scores, strict=True)),
        covariances=clusters.covariances(torch.cat([own, 0 * own if projection.step else influences[0]], 2)),
        clusters=clusters,
        surprises=torch.zeros(usable.shape).masked_scatter_(usable, surprise),
        share=min(unexplained / variance, 1.0),
        noise=float((r - theta[0] * v).std()),
        hidden_strength=robustness_value(v, r),
        without_common=_without_common(v, r, rows.dates[seen], rows.blocks[seen], clusters)
        if shared
        else None,
        cells=torch.stack([departures, squares[..., peak] / totals[peak]]),
    )


def _thin(usable: Tensor) -> None:
    """Keep every so many of the series, for about `OWN_PAST_ROWS` rows of `usable` [series, time].

    The target surprises at every step, so more rows would only take memory. A lever may move in few series.
    """
    series = usable.any(1).nonzero()[:, 0]
    every = min(-(-int(usable.count_nonzero()) // OWN_PAST_ROWS), len(series) // FEWEST_SERIES)
    usable[series[torch.arange(len(series)) % max(every, 1) > 0]] = False


def _partialled(controls: Controls, projection: Projection, rows: Rows) -> Partialled | None:
    """The regressions are fitted on a sample, and applied to every row. None if there are too few."""
    count, blocks, folds = len(rows.series), int(rows.blocks.max()) + 1, rows.blocks % FOLDS
    variables = [projection.target, *projection.paths]
    outcomes = [controls.ahead(projection.z, projection.step, 1), *map(controls.ahead, variables)]
    observed = list(map(controls.observed, variables))

    def regressors(some: Tensor | slice) -> tuple[Tensor, Tensor]:
        places = controls.places(rows.series[some], rows.columns[some])
        return places, torch.cat([read(projection.controls, places), controls.calendar(rows.ticks[some])], 1)

    sample = torch.arange(count)
    if count > FITTED_ROWS:
        sample = torch.randint(count, (FITTED_ROWS,), generator=stream(0, "check")).unique()
    places, known = regressors(sample)
    if len(folds[sample].unique()) < FOLDS or len(sample) < FEWEST_ROWS * known.shape[1]:
        return None
    fit = CrossFit.fit(known, read(outcomes, places), folds[sample], count, projection.trees)
    surprise, residual = torch.empty(2, count)

    def summed(some: slice) -> tuple[Tensor, Tensor]:
        places, known = regressors(some)
        left, mask = read(outcomes, places) - fit.predict(known, folds[some]), read(observed, places)
        v = left[:, :1]
        surprise[some], residual[some] = v[:, 0], left[:, 1].where(mask[:, 0] > 0, torch.nan)
        cells, own = (rows.series[some] * blocks + rows.blocks[some]).unique_consecutive(return_inverse=True)
        terms = torch.cat([left[:, 1:] * v * mask, v.square() * mask], 1)
        return cells, terms.new_zeros(len(cells), terms.shape[1]).index_add_(0, own, terms)

    sums = torch.zeros(controls.panel.series * blocks, 2 * len(variables) * controls.steps)
    for cells, part in pool.run(summed, pool.chunks(count, ROWS_PER_CHUNK)):
        sums.index_add_(0, cells, part)
    products, squares = sums.unflatten(0, (-1, blocks)).chunk(2, 2)
    return Partialled(products, squares, surprise, residual)


def robustness_value(surprise: Tensor, residual: Tensor) -> float:
    """The share of both residuals that a hidden cause must explain to account for the whole effect:

    ½(√(f⁴ + 4f²) − f²), with f² = R² ÷ (1 − R²) (Cinelli and Hazlett 2020).
    """
    explained = torch.corrcoef(torch.stack([surprise, residual]))[0, 1].nan_to_num(0.0).square()
    f2 = explained / (1 - explained).clamp(min=1e-6)
    return float(((f2.square() + 4 * f2).sqrt() - f2) / 2)


def _score(path: Tensor, influence: Tensor, clusters: Clusters) -> float:
    values = torch.cat([path[:2], path.sum(0, keepdim=True)])
    errors = clusters.errors(torch.cat([influence[..., :2], influence.sum(2, keepdim=True)], 2))
    # A step that is among the controls has neither a path nor an error, but for the ridge's shrinkage.
    return float((values.abs() / errors.clamp(min=1e-4)).max())


def _without_common(v: Tensor, r: Tensor, dates: Tensor, blocks: Tensor, clusters: Clusters) -> float | None:
    """Removing each date's mean rules out causes common to all series. An estimate that moves shows one."""
    rows = dates.bincount().clamp(min=1)
    own_v, own_r = (values - (dates.bincount(values) / rows)[dates] for values in (v, r))
    if own_v @ own_v < LEAST_SURPRISE * (v @ v):
        return None  # the series share their lever
    slopes, influences = [], []
    for x, y in ((v, r), (own_v, own_r)):
        slopes.append(float(x @ y / (x @ x)))
        influences.append(blocks.bincount(x * (y - slopes[-1] * x)) / (x @ x))
    by_dates = Clusters(1, clusters.dates)
    error = float(by_dates.errors((influences[1] - influences[0])[None, :, None]))
    least = max(by_dates.quantile(COMMON_CAUSE_LEVEL) * error, COMMON_CAUSE_SIZE * abs(slopes[0]))
    return slopes[1] if abs(slopes[1] - slopes[0]) > least else None
