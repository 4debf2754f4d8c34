"""`model=ssm`: the state-space model as a many-step forecaster."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench import progress
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import InputError, require_choice, require_count, require_share
from cfbench.models.interface import Forecaster, Plan, Replica, State, Training
from cfbench.models.links import LINK_LAGS, Links, packed, unscreened_note
from cfbench.models.ssm.block import TRAINING_ROWS, Block
from cfbench.models.ssm.differences import differences, wanders
from cfbench.models.ssm.hedge import Hedge
from cfbench.models.ssm.laws import laws_of
from cfbench.models.ssm.own_past import ExogenousTerms, fit_own_past, reach_of
from cfbench.models.ssm.replica import DRIFTING_LEVERS, FittedSystem, SSMReplica, variables_of
from cfbench.models.ssm.search import search
from cfbench.models.ssm.settings import MAX_LAG, MAX_VARIABLES, Dynamics, Space
from cfbench.models.ssm.table import LaggedTable
from cfbench.models.var.groups import Grouping
from cfbench.models.var.selection import LIGHT_PENALTY, Options, choose
from cfbench.preprocessing.levers import Levers
from cfbench.preprocessing.seasons import cycles_of, usable_year
from cfbench.preprocessing.target import TargetTransform

GRAPH_BY_DEFAULT_UP_TO = 12  # series
_SERIES_IN_A_BLOCK, _CELLS_IN_A_BLOCK = 256, 10_000  # the second is series × horizon


class Problem(NamedTuple):
    """What all blocks of one fit share."""

    train: Panel  # transformed
    transform: TargetTransform
    levers: Levers
    effects: Tensor  # [series, known features]
    links: Links
    cycles: list[int]
    joint: bool  # whether a whole graph is searched


class SSM(Forecaster):
    """Each series follows its own lags and covariates, with coefficients and a variance that may drift.

    With `graph`, aligned series also drive each other, in the same period and up to `lags` steps later.
    By default that is done for up to 12 series, and more get the links that a screening finds at lags 1 to 3.
    `log` models the logarithm, and `hedge` is the share of each step that just repeats the last season.
    Left at None, both follow from the data.
    """

    replicas_differ_by = "posterior draws"
    links_series = True

    def __init__(
        self,
        graph: bool | None = None,
        lags: int = 1,
        order: int = 1,
        volatility_order: int = 1,
        noise: str = "mixture",
        log: bool | None = None,
        hedge: float | None = None,
    ) -> None:
        require_choice("model.graph", graph, (None, True, False))
        require_count("model.lags", lags, least=0, most=MAX_LAG)
        require_choice("model.log", log, (None, True, False))
        if hedge is not None:
            require_share("model.hedge", hedge)
        self.graph, self.lags, self.log, self.hedge = graph, lags, log, hedge
        self.dynamics = Dynamics(order, volatility_order, noise)
        self._restored: FittedSystem | None = None

    def fit(self, train: Panel, plan: Plan) -> list[Replica]:
        joint = self._joint(train)
        transform, train = TargetTransform.fit(train, self.log, "never" if self.hedge else "fixed")
        levers = Levers.learn(train, transform)
        effects, screened = levers.effects(train, transform), self.graph is None and not joint
        links = Links.find(
            levers.without(train, effects), max(self.lags, LINK_LAGS) if screened and self.lags else 0
        )
        cycles = [*cycles_of(train), year] if (year := usable_year(train)) else cycles_of(train)
        recent = train.last(min(train.length, TRAINING_ROWS + reach_of(cycles)))
        size = train.series if joint else max(min(_SERIES_IN_A_BLOCK, _CELLS_IN_A_BLOCK // plan.horizon), 2)
        labels = torch.zeros(size).long() if joint else links.components(train.series, size)
        problem, blocks = Problem(recent, transform, levers, effects, links.within(labels), cycles, joint), []
        with progress.task("Fitting", train.series) as advance:
            for rows in _blocks(labels, transform.intermittent, size):
                blocks.append(self._fit_block(problem, rows, plan.seed))
                advance(len(rows))
        notes = [_description(blocks), *levers.notes(), *unscreened_note(train) * screened]
        if screened and train.clock.shared and train.series > GRAPH_BY_DEFAULT_UP_TO:
            notes[0] += f" Among over {GRAPH_BY_DEFAULT_UP_TO}, same-period links need model.graph=true."
        if cycles and not levers.usual.shape[1] and (share := self._hedge(problem, plan.horizon)):
            blocks = [
                block._replace(hedge=Hedge.of(block.laws, share, cycles[0], plan.horizon)) for block in blocks
            ]
            notes.append(
                f"A seasonal series without other causes gives {share:.0%} of each step to its last season."
            )
        if any(covariate.role == "static" for covariate in train.covariates.values()):
            notes.append(
                "The SSM uses static covariates only to tell which series respond alike to known ones."
            )
        return FittedSystem.of(blocks, transform, levers, effects, notes).replicas(plan.replicas, plan.seed)

    def restore(self, state: State, training: Training) -> Replica:
        if self._restored is None or self._restored.state is not state["system"]:
            self._restored = FittedSystem(state["system"])
        return SSMReplica(self._restored, state["draw"])

    def _hedge(self, problem: Problem, horizon: int) -> float:
        """A constant autoregression is quick enough to be tried out of sample, so it speaks for this one."""
        if self.hedge is not None:
            return self.hedge
        alone = [Grouping.alone(problem.train.series)]
        return choose(
            problem.train,
            problem.transform,
            problem.levers,
            alone,
            horizon,
            Options(difference=0, penalty=LIGHT_PENALTY),
        ).hedge

    def _joint(self, train: Panel) -> bool:
        aligned = train.clock.shared and bool((train.ends == train.ends[0]).all())
        if self.graph:
            if not aligned:
                raise InputError("model.graph needs series that share their dates and end together.")
            require_count("With model.graph, the number of series", train.series, most=MAX_VARIABLES)
        return (
            train.series > 1
            and aligned
            and (self.graph or (self.graph is None and train.series <= GRAPH_BY_DEFAULT_UP_TO))
        )

    def _fit_block(self, problem: Problem, rows: Tensor, seed: int) -> Block:
        train, levers, cycles, series = problem.train, problem.levers, problem.cycles, len(rows)
        values, _ = variables_of(Query(train, 0), rows, levers, problem.effects, DRIFTING_LEVERS)
        differenced = wanders(values) & (not cycles and not levers.usual.shape[1])
        # Rows that lack their longest lags are left out, unless they are most of a short history.
        reach = max(reach_of(cycles), self.lags)
        padding = max(0, reach - max(train.length // 2, train.length - TRAINING_ROWS // 2))
        table = LaggedTable(pad(differences(values, differenced), (0, 0, padding, 0), value=torch.nan), reach)
        dynamics = self.dynamics
        if problem.transform.intermittent[rows].any():
            # Rare large values carry such a series' mean, and heavy tails would discount them.
            dynamics = Dynamics(dynamics.order, volatility_order=0, noise="gaussian")
        fits = fit_own_past(table, _inputs(problem, rows, values.shape[1] // series - 1), cycles, dynamics)
        if problem.joint:
            # The short own lags are weighed again, against the other series.
            required = frozenset(
                (cause, fit.family.effect, lag)
                for fit in fits
                for cause, lag in fit.family.causes
                if lag > self.lags or cause >= series
            )
            fits = search(table, Space(series, self.lags, required), dynamics, seed).fits
        laws = laws_of(table, fits, dynamics)
        # Without rows, a posterior draw would be one of the prior, most of which explode.
        laws.root[..., ~train.observed[rows].any(1)] = 0
        return Block(rows, table.scaling, differenced, laws)


def _blocks(labels: Tensor, intermittent: Tensor, size: int) -> list[Tensor]:
    """Each one's rows. Linked series stay together, and intermittent ones apart from the rest."""
    apart = torch.isin(labels, labels[intermittent])
    kinds = [rows for kind in (~apart, apart) if len(rows := kind.nonzero()[:, 0])]
    return [
        rows[places[places >= 0]].sort().values for rows in kinds for places in packed(labels[rows], size)
    ]


def _inputs(problem: Problem, rows: Tensor, features: int) -> list[ExogenousTerms]:
    """In the numbering of `variables_of`."""
    now, lags = min(len(problem.levers.lingers), DRIFTING_LEVERS), range(1, problem.levers.reach + 1)
    firsts = range(len(rows), len(rows) * (1 + features) + 1, features) if features else [0] * len(rows)
    inputs = [
        ExogenousTerms(
            [(first + at, lag) for lag in lags for at in range(now, features)],
            [(first + at, 0) for at in range(now)],
            [],
        )
        for first in firsts[: len(rows)]
    ]
    inside = torch.isin(problem.links.effect, rows)
    causes, effects = (torch.searchsorted(rows, part[inside]).tolist() for part in problem.links[:2])
    for cause, effect, lag in zip(causes, effects, problem.links.lag[inside].tolist(), strict=True):
        inputs[effect].drivers.append((cause, lag))
    return inputs


def _description(blocks: Sequence[Block]) -> str:
    drifting = sum(int(block.laws.drifts.any(0).sum()) for block in blocks)
    causes = [(block.wiring.cause, len(block.rows)) for block in blocks]
    edges = sum(int(((cause >= 0) & (cause < n) & (cause != torch.arange(n))).sum()) for cause, n in causes)
    return f"SSM: {edges:,} edge(s) between the series; {drifting:,} series have a drifting coefficient."
