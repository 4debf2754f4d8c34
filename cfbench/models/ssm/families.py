"""Fitting many families at once, each from where a similar family's fit ended."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from cfbench import pool
from cfbench.inference.placement import HOST, moved
from cfbench.models.ssm import noise, optimiser, scoring
from cfbench.models.ssm.screening import Candidates, Screen, screen
from cfbench.models.ssm.settings import Dynamics
from cfbench.models.ssm.table import Family, LaggedTable, RegressionBatch, Term

_BATCH_NUMBERS = 4_000_000  # in the filter's record of one batch
PASSES = 8


@dataclass(frozen=True)
class WarmStart:
    """One family's `scoring.Hyperparameters`, by term, so that they carry over to other families."""

    shapes: Mapping[Term, Sequence[float]] = field(default_factory=dict)
    sizes: Mapping[Term, float] = field(default_factory=dict)
    level: float = 0.0
    dct: Tensor | None = None
    inflation: Tensor | None = None


@dataclass(frozen=True)
class FamilyFit:
    family: Family
    score: float
    settled: bool  # whether further passes would change nothing much
    end: WarmStart
    rate: float
    volatility: int
    support: Mapping[Term, float]
    drift_support: Mapping[Term, float]
    screen: Screen | None


def first_shape(variance: float = 0.05, persistence: float = 0.95) -> list[float]:
    return [math.log(variance), math.atanh(persistence)]


def batches(families: Sequence[Family], numbers_per_entry: int) -> list[list[int]]:
    """Positions of families, in groups of like size that fit in memory."""
    groups: list[list[int]] = []
    room = 0
    for position in sorted(range(len(families)), key=lambda at: -len(families[at].drifting)):
        if not room or (families[groups[-1][0]].drifting and not families[position].drifting):
            drifting = max(1, len(families[position].drifting))
            entries = drifting * (drifting + len(families[position].terms) + 1) + 12
            room = max(1, _BATCH_NUMBERS // (entries * numbers_per_entry))
            groups.append([])
        groups[-1].append(position)
        room -= 1
    return groups


def fit_families(
    table: LaggedTable,
    starts: Mapping[Family, WarmStart],
    dynamics: Dynamics,
    candidates: Candidates | None = None,
    passes: int = PASSES,
) -> list[FamilyFit]:
    """In the order given. With `candidates`, each fit also screens those."""
    families = list(starts)

    def fit_batch(positions: list[int]) -> list[FamilyFit]:
        batch = [families[position] for position in positions]
        design = table.design(batch)
        start = _pack(design, batch, [starts[family] for family in batch], dynamics.order)
        scores, best = optimiser.optimise(design, start, dynamics, passes)
        screens: list[Screen | None] = [None] * len(batch)
        if candidates is not None:
            found = screen(candidates, design.columns[:, 1:], scores.smoothing_error, scores.precision)
            screens = [Screen(*parts) for parts in zip(*found, strict=True)]
        return _unpack(batch, moved(scores, HOST), moved(best, HOST), screens)

    groups = batches(families, table.rows * dynamics.order**2)
    fits = {fit.family: fit for found in pool.run(fit_batch, groups) for fit in found}
    return [fits[family] for family in families]


def as_fitted(
    table: LaggedTable, fits: Sequence[FamilyFit], dynamics: Dynamics
) -> tuple[RegressionBatch, scoring.Hyperparameters]:
    """The fits as one batch, at the parameters where they ended."""
    families = [fit.family for fit in fits]
    design = table.design(families)
    return design, _pack(design, families, [fit.end for fit in fits], dynamics.order)


def _pack(
    design: RegressionBatch, families: Sequence[Family], starts: Sequence[WarmStart], order: int
) -> scoring.Hyperparameters:
    steps, slots, drifting = len(design.observed), design.columns.shape[1] - 1, len(design.drifts)
    device = design.columns.device
    calm, plain = torch.zeros(noise.cosines(steps, device)[0].shape[1]), torch.ones(steps, dtype=torch.half)
    shapes, sizes = [], []
    for family, start in zip(families, starts, strict=True):
        own = [start.shapes.get(term, first_shape()) for term in family.drifting]
        own += [first_shape()] * (drifting - len(own))
        shapes.append([[*shape, *[0.0] * order][: order + 1] for shape in own])
        sizes.append(
            [start.sizes.get(term, 0.1) for term in family.terms] + [0.0] * (slots - len(family.terms))
        )
    packed = scoring.Hyperparameters(
        torch.tensor(shapes).permute(2, 1, 0).contiguous(),
        torch.tensor([start.level for start in starts]),
        torch.stack([calm if start.dct is None else start.dct for start in starts], 1),
        torch.stack([plain if start.inflation is None else start.inflation for start in starts], 1).float(),
        torch.tensor(sizes).T,
    )
    return moved(packed, device)


def _unpack(
    families: Sequence[Family],
    scores: scoring.FamilyScores,
    best: scoring.Hyperparameters,
    screens: list[Screen | None],
) -> list[FamilyFit]:
    shapes, dct, inflation = best.shape.permute(2, 1, 0).tolist(), best.dct.T, best.inflation.T.half()
    fits = []
    for at, family in enumerate(families):
        sizes = dict(zip(family.terms, best.sizes[:, at].tolist(), strict=False))
        by_term = dict(zip(family.drifting, shapes[at], strict=False))
        fit = FamilyFit(
            family,
            float(scores.score[at]),
            bool(scores.gain[at] <= optimiser.TOLERANCE),
            WarmStart(by_term, sizes, float(best.level[at]), dct[at], inflation[at]),
            float(scores.rate[at]),
            int(scores.volatility[at]),
            dict(zip(family.terms, scores.support[:, at].tolist(), strict=False)),
            dict(zip(family.drifting, scores.drift_support[:, at].tolist(), strict=False)),
            screens[at],
        )
        fits.append(fit)
    return fits
