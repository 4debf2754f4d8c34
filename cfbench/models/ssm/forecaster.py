"""`model=ssm`: the state-space model as a many-step forecaster."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench import progress
from cfbench.data import masked
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import InputError, require_choice, require_count, require_flags, require_share
from cfbench.inference.placement import HOST, moved
from cfbench.models.interface import FitSettings, Forecaster, Replica, State, Training, with_choices
from cfbench.models.linear.backtest import LIGHT_PENALTY
from cfbench.models.linear.groups import Grouping
from cfbench.models.linear.var.selection import FixedSettings, choose
from cfbench.models.links import LINK_LAGS, Links, LinkScreening, packed, unscreened_note
from cfbench.models.ssm.block import TRAINING_ROWS, Block
from cfbench.models.ssm.differences import differences, has_unit_root
from cfbench.models.ssm.naive_weight import NaiveWeight
from cfbench.models.ssm.own_past import ExogenousTerms, fit_own_past, reach_of
from cfbench.models.ssm.parameters import parameters_of
from cfbench.models.ssm.replica import DRIFTING_LEVERS, FittedSystem, SSMReplica, variables_of
from cfbench.models.ssm.search import search
from cfbench.models.ssm.settings import MAX_LAG, MAX_VARIABLES, Dynamics, GraphSpace
from cfbench.models.ssm.table import LaggedTable, Scaling
from cfbench.preprocessing.covariates import ROUNDING
from cfbench.preprocessing.levers import Levers
from cfbench.preprocessing.seasons import cycles_of, usable_year
from cfbench.preprocessing.target import ADJUSTMENTS, TargetTransform, TransformSettings

GRAPH_BY_DEFAULT_UP_TO = 12  # series
_SERIES_IN_A_BLOCK, _CELLS_IN_A_BLOCK = 256, 10_000  # the second is series × horizon


class FitContext(NamedTuple):
    """What all blocks of one fit share."""

    train: Panel  # transformed
    transform: TargetTransform
    levers: Levers
    effects: Tensor  # [series, known features]
    links: Links
    cycles: list[int]
    joint: bool  # whether a whole graph is searched
    device: torch.device


class SSM(Forecaster):
    """Each series follows its own lags and covariates, with coefficients and a variance that may drift.

    With `graph`, aligned series also drive each other, in the same period and up to `lags` steps later.
    By default that is done for up to 12 series, and more get the links that a screening finds at lags 1 to 3.
    `hedge` is the seasonal-naive weight, by default chosen on validation windows. `yearly_lag` allows the
    lag of 52 weeks, and `unit_root` differences for random walks. `TransformSettings` explains the rest.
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
        yearly_lag: bool = True,
        unit_root: bool = True,
        adjust: Sequence[str] = ADJUSTMENTS,
    ) -> None:
        require_choice("model.graph", graph, (None, True, False))
        require_count("model.lags", lags, least=0, most=MAX_LAG)
        require_flags(yearly_lag=yearly_lag, unit_root=unit_root)
        if hedge is not None:
            require_share("model.hedge", hedge)
        self.graph, self.lags, self.hedge = graph, lags, hedge
        self.yearly_lag, self.unit_root, self.transform = (
            yearly_lag,
            unit_root,
            TransformSettings(log, adjust),
        )
        self.dynamics = Dynamics(order, volatility_order, noise)
        self._restored: FittedSystem | None = None

    def fit(self, train: Panel, settings: FitSettings) -> list[Replica]:
        joint, device = self._joint(train), settings.training.named_device
        transform, train = TargetTransform.fit(train, self.transform, "never" if self.hedge else "fixed")
        levers = Levers.learn(train, transform)
        effects, screened = levers.effects(train, transform, device=device), self.graph is None and not joint
        links = LinkScreening(levers.without(train, effects)).links(
            max(self.lags, LINK_LAGS) if screened and self.lags else 0
        )
        year = usable_year(train) * self.yearly_lag
        cycles = [*cycles_of(train), year] if year else cycles_of(train)
        recent = train.last(min(train.length, TRAINING_ROWS + reach_of(cycles)))
        size = (
            train.series if joint else max(min(_SERIES_IN_A_BLOCK, _CELLS_IN_A_BLOCK // settings.horizon), 2)
        )
        labels = torch.zeros(size).long() if joint else links.components(train.series, size)
        context, blocks = (
            FitContext(recent, transform, levers, effects, links.within(labels), cycles, joint, device),
            [],
        )
        with progress.task("Fitting", train.series) as advance:
            for rows in _blocks(labels, transform.intermittent, size):
                blocks.append(self._fit_block(context, rows, settings.seed))
                advance(len(rows))
        notes = [_description(blocks), *levers.notes(), *unscreened_note(train) * screened]
        if screened and train.clock.shared and train.series > GRAPH_BY_DEFAULT_UP_TO:
            notes[0] += f" Among over {GRAPH_BY_DEFAULT_UP_TO}, same-period links need model.graph=true."
        share = self._naive_weight(context, settings.horizon) if cycles and not levers.usual.shape[1] else 0.0
        if share:
            blocks = [
                block._replace(
                    naive_weight=NaiveWeight.of(block.parameters, share, cycles[0], settings.horizon)
                )
                for block in blocks
            ]
            notes.append(
                f"A seasonal series without other causes gives {share:.0%} of each step to its last season."
            )
        if any(covariate.role == "static" for covariate in train.covariates.values()):
            notes.append(
                "The SSM uses static covariates only to tell which series respond alike to known ones."
            )
        differenced = any(block.differenced.any() for block in blocks)
        chosen = {"graph": bool(joint), "hedge": share, "yearly_lag": bool(year), "unit_root": differenced}
        system = FittedSystem.of(blocks, transform, levers, effects, notes, device)
        return with_choices(
            system.replicas(settings.replicas, settings.seed), model=chosen | transform.chosen()
        )

    def restore(self, state: State, training: Training) -> Replica:
        system, device = self._restored, training.named_device
        if system is None or system.state is not state["system"] or system.device != device:
            system = self._restored = FittedSystem(state["system"], device)
        return SSMReplica(system, state["draw"])

    def _naive_weight(self, context: FitContext, horizon: int) -> float:
        """The one that the backtest chooses for a constant autoregression, which is far quicker to fit."""
        if self.hedge is not None:
            return self.hedge
        alone = [Grouping.alone(context.train.series)]
        return choose(
            context.train,
            context.transform,
            context.levers,
            alone,
            horizon,
            FixedSettings(difference=0, penalty=LIGHT_PENALTY),
            context.device,
        ).naive_weight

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

    def _fit_block(self, context: FitContext, rows: Tensor, seed: int) -> Block:
        train, levers, cycles, series = context.train, context.levers, context.cycles, len(rows)
        values, _ = variables_of(Query(train, 0), rows, levers, context.effects, DRIFTING_LEVERS)
        differenced = has_unit_root(values) & (self.unit_root and not cycles and not levers.usual.shape[1])
        # Rows that lack their longest lags are left out, unless they are most of a short history.
        reach = max(reach_of(cycles), self.lags)
        padding = max(0, reach - max(train.length // 2, train.length - TRAINING_ROWS // 2))
        modelled = pad(differences(values, differenced), (0, 0, padding, 0), value=torch.nan)
        scaling = Scaling.of(modelled := moved(modelled, context.device))
        # In its own unit, a covariate that hardly moved in a series would make an ordinary change enormous.
        scaling.scale[series:].clamp_(min=1.0)
        table = LaggedTable(modelled, reach, scaling)
        dynamics = self.dynamics
        if context.transform.intermittent[rows].any():
            # Rare large values carry such a series' mean, and heavy tails would discount them.
            dynamics = Dynamics(dynamics.order, volatility_order=0, noise="gaussian")
        fits = fit_own_past(table, _inputs(context, rows, values), cycles, dynamics)
        if context.joint:
            # The short own lags are weighed again, against the other series.
            required = frozenset(
                (cause, fit.family.effect, lag)
                for fit in fits
                for cause, lag in fit.family.causes
                if lag > self.lags or cause >= series
            )
            fits = search(table, GraphSpace(series, self.lags, required), dynamics, seed).fits
        parameters = parameters_of(table, fits, dynamics)
        # Without rows, a posterior draw would be one of the prior, most of which explode.
        parameters.root[..., ~train.observed[rows].any(1)] = 0
        return Block(rows, moved(table.scaling, HOST), differenced, parameters)


def _blocks(labels: Tensor, intermittent: Tensor, size: int) -> list[Tensor]:
    """Each one's rows. Linked series stay together, and intermittent ones apart from the rest."""
    apart = torch.isin(labels, labels[intermittent])
    kinds = [rows for kind in (~apart, apart) if len(rows := kind.nonzero()[:, 0])]
    return [
        rows[places[places >= 0]].sort().values for rows in kinds for places in packed(labels[rows], size)
    ]


def _inputs(context: FitContext, rows: Tensor, values: Tensor) -> list[ExogenousTerms]:
    """In the numbering of `variables_of`, whose `values` these are.

    A covariate that never moved in a series is left out: a draw of its coefficient would be one of the prior.
    """
    features = values.shape[1] // len(rows) - 1
    lines, observed = values[:, len(rows) :].T, context.train.observed[rows].repeat_interleave(features, 0)
    moves = [False] * len(rows) + (masked.moments(lines, observed)[1] > ROUNDING).tolist()
    now, lags = min(len(context.levers.has_lags), DRIFTING_LEVERS), range(1, context.levers.reach + 1)
    firsts = range(len(rows), len(rows) * (1 + features) + 1, features) if features else [0] * len(rows)
    inputs = [
        ExogenousTerms(
            [(first + at, lag) for lag in lags for at in range(now, features) if moves[first + at]],
            [(first + at, 0) for at in range(now) if moves[first + at]],
            [],
        )
        for first in firsts[: len(rows)]
    ]
    inside = torch.isin(context.links.effect, rows)
    causes, effects = (torch.searchsorted(rows, part[inside]).tolist() for part in context.links[:2])
    for cause, effect, lag in zip(causes, effects, context.links.lag[inside].tolist(), strict=True):
        inputs[effect].drivers.append((cause, lag))
    return inputs


def _description(blocks: Sequence[Block]) -> str:
    drifting = sum(int(block.parameters.drifts.any(0).sum()) for block in blocks)
    causes = [(block.structure.cause, len(block.rows)) for block in blocks]
    edges = sum(int(((cause >= 0) & (cause < n) & (cause != torch.arange(n))).sum()) for cause, n in causes)
    return f"SSM: {edges:,} edge(s) between the series; {drifting:,} series have a drifting coefficient."
