"""Fitting many families at once, each from where a similar family's fit ended."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from cfbench import pool
from cfbench.models.ssm import noise, scoring
from cfbench.models.ssm.screening import Screen, screen
from cfbench.models.ssm.settings import Dynamics
from cfbench.models.ssm.table import Family, LaggedTable, RegressionBatch, Term

_BATCH_NUMBERS = 12_000_000  # in the filter's record of one batch
_PASSES = 8


@dataclass(frozen=True)
class Start:
    """One family's `scoring.Parameters`, by term, so that they carry over to a family with other terms."""

    shapes: Mapping[Term, Sequence[float]] = field(default_factory=dict)
    sizes: Mapping[Term, float] = field(default_factory=dict)
    level: float = 0.0
    waves: Tensor | None = None
    inflation: Tensor | None = None


@dataclass(frozen=True)
class FamilyFit:
    family: Family
    score: float
    settled: bool  # whether further passes would change nothing much
    end: Start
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
        if not room:
            drifting = max(1, len(families[position].drifting))
            entries = drifting * (drifting + len(families[position].terms) + 1) + 12
            room = max(1, _BATCH_NUMBERS // (entries * numbers_per_entry))
            groups.append([])
        groups[-1].append(position)
        room -= 1
    return groups


def fit_families(
    table: LaggedTable, starts: Mapping[Family, Start], dynamics: Dynamics, candidates: Tensor | None = None
) -> list[FamilyFit]:
    """In the order given. With `candidates` [time, candidates], each fit also screens those."""
    families = list(starts)

    def fit_batch(positions: list[int]) -> list[FamilyFit]:
        batch = [families[position] for position in positions]
        design = table.design(batch)
        start = pack(design, batch, [starts[family] for family in batch], dynamics.order)
        verdict, best = scoring.optimise(design, start, dynamics, _PASSES)
        screens: list[Screen | None] = [None] * len(batch)
        if candidates is not None:
            found = screen(candidates, design.columns[:, 1:], verdict.pull, verdict.precision)
            screens = [Screen(*parts) for parts in zip(*found, strict=True)]
        return _unpack(batch, verdict, best, screens)

    groups = batches(families, table.rows * dynamics.order**2)
    fits = {fit.family: fit for found in pool.run(fit_batch, groups) for fit in found}
    return [fits[family] for family in families]


def pack(
    design: RegressionBatch, families: Sequence[Family], starts: Sequence[Start], order: int
) -> scoring.Parameters:
    steps, slots, drifting = len(design.observed), design.columns.shape[1] - 1, len(design.drifts)
    calm, plain = torch.zeros(noise.cosines(steps)[0].shape[1]), torch.ones(steps, dtype=torch.half)
    shapes, sizes = [], []
    for family, start in zip(families, starts, strict=True):
        own = [start.shapes.get(term, first_shape()) for term in family.drifting]
        own += [first_shape()] * (drifting - len(own))
        shapes.append([[*shape, *[0.0] * order][: order + 1] for shape in own])
        sizes.append(
            [start.sizes.get(term, 0.1) for term in family.terms] + [0.0] * (slots - len(family.terms))
        )
    return scoring.Parameters(
        torch.tensor(shapes).permute(2, 1, 0).contiguous(),
        torch.tensor([start.level for start in starts]),
        torch.stack([calm if start.waves is None else start.waves for start in starts], 1),
        torch.stack([plain if start.inflation is None else start.inflation for start in starts], 1).float(),
        torch.tensor(sizes).T,
    )


def _unpack(
    families: Sequence[Family],
    verdict: scoring.FamilyScores,
    best: scoring.Parameters,
    screens: list[Screen | None],
) -> list[FamilyFit]:
    shapes, waves, inflation = best.shape.permute(2, 1, 0).tolist(), best.waves.T, best.inflation.T.half()
    fits = []
    for at, family in enumerate(families):
        sizes = dict(zip(family.terms, best.sizes[:, at].tolist(), strict=False))
        by_term = dict(zip(family.drifting, shapes[at], strict=False))
        fit = FamilyFit(
            family,
            float(verdict.score[at]),
            bool(verdict.gain[at] <= scoring.TOLERANCE),
            Start(by_term, sizes, float(best.level[at]), waves[at], inflation[at]),
            float(verdict.rate[at]),
            int(verdict.volatility[at]),
            dict(zip(family.terms, verdict.support[:, at].tolist(), strict=False)),
            dict(zip(family.drifting, verdict.drift_support[:, at].tolist(), strict=False)),
            screens[at],
        )
        fits.append(fit)
    return fits
