"""`model=ssm`: the state-space model as a many-step forecaster."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench import pool, progress
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import InputError, require_choice, require_count, require_share
from cfbench.models import logarithms, summaries
from cfbench.models.covariates import Coding
from cfbench.models.interface import Forecast, Forecaster, Plan, Replica, State, Training
from cfbench.models.seasons import cycles_of, usable_year
from cfbench.models.ssm.block import Block, Origin
from cfbench.models.ssm.hedge import Hedge
from cfbench.models.ssm.laws import laws_of, present_width
from cfbench.models.ssm.own_past import fit_own_past, reach_of
from cfbench.models.ssm.search import search
from cfbench.models.ssm.settings import MAX_LAG, MAX_VARIABLES, Dynamics, Space
from cfbench.models.ssm.table import Table
from cfbench.models.ssm.transforms import Transforms, wanders
from cfbench.models.var.selection import Options, choose
from cfbench.randomness import Uniforms, stream

GRAPH_BY_DEFAULT_UP_TO = 12  # series
MAX_FEATURES = 32  # numbers that code one series' covariates
TRAINING_ROWS = 3000  # the latest, besides those that their lags read
_CELLS_IN_A_BLOCK = 10_000  # series × horizon


class SSM(Forecaster):
    """Each series follows its own lags and covariates, with coefficients and a variance that may drift.

    With `graph`, aligned series also drive each other, in the same period and up to `lags` steps later.
    By default that is done for up to 12 series. `log` models the logarithm of positive data, and `hedge`
    is the share of each step that just repeats the last season. Left at None, both follow from the data.
    """

    replicas_differ_by = "posterior draws"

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
        joint, log = self._joint(train), logarithms.suit(train) if self.log is None else self.log
        coding = Coding.learn(logarithms.of(train) if log else train, ("known", "past"), one_slope=False)
        require_count(
            "The number of covariates and categories",
            coding.width("known") + coding.width("past"),
            0,
            MAX_FEATURES,
        )
        if self.log and (train.values <= 0)[train.observed].any():
            raise InputError("model.log needs values above 0, and the data has others.")
        year = usable_year(train)
        cycles = [*cycles_of(train), year] if year else cycles_of(train)
        recent = train.last(min(train.length, TRAINING_ROWS + reach_of(cycles)))
        parts = pool.chunks(
            train.series, train.series if joint else min(256, _CELLS_IN_A_BLOCK // plan.horizon)
        )
        blocks = []
        with progress.task("Fitting", train.series) as advance:
            for rows in parts:
                blocks.append(self._fit_block(recent.select(rows), coding, cycles, joint, log, plan.seed))
                advance(rows.stop - rows.start)
        notes = [_description(blocks, joint), *coding.notes()]
        if cycles and not coding.columns and (share := self._hedge(recent, plan.horizon, log)):
            blocks = [
                block._replace(hedge=Hedge.of(block.laws, share, cycles[0], plan.horizon)) for block in blocks
            ]
            notes.append(
                f"A seasonal series without other causes gives {share:.0%} of each step to its last season."
            )
        if any(covariate.role == "static" for covariate in train.covariates.values()):
            notes.append("The SSM does not use static covariates: each series has its own intercept instead.")
        system = FittedSystem.of(blocks, coding, summaries.never_negative(train), notes)
        return system.replicas(plan.replicas, plan.seed)

    def restore(self, state: State, training: Training) -> Replica:
        if self._restored is None or self._restored.state is not state["system"]:
            self._restored = FittedSystem(state["system"])
        return SSMReplica(self._restored, state["draw"])

    def _hedge(self, train: Panel, horizon: int, log: bool) -> float:
        """A constant autoregression is quick enough to be tried out of sample, so it speaks for this one."""
        return choose(train, horizon, Options(log=log)).hedge if self.hedge is None else self.hedge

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

    def _fit_block(
        self, train: Panel, coding: Coding, cycles: list[int], joint: bool, log: bool, seed: int
    ) -> Block:
        series, known, past = train.series, coding.width("known"), coding.width("past")
        values = variables_of(Query(train, 0), coding)
        least = values.new_zeros(values.shape[1])
        if log:
            least[:series] = logarithms.floor(train)
        transforms = Transforms(least, differenced=torch.zeros_like(least, dtype=torch.bool))
        if not cycles and not known + past:
            transforms = transforms._replace(differenced=wanders(transforms.levels(values)))
        # Rows that lack their longest lags are left out, unless they are most of a short history.
        reach = max(reach_of(cycles), self.lags)
        padding = max(0, reach - max(train.length // 2, train.length - TRAINING_ROWS // 2))
        table = Table(
            pad(transforms.modelled(transforms.levels(values)), (0, 0, padding, 0), value=torch.nan), reach
        )
        covariates = [
            [(series + row * (known + past) + at, int(at >= known)) for at in range(known + past)]
            for row in range(series)
        ]
        fits = fit_own_past(table, covariates, cycles, self.dynamics)
        if joint:
            # The short own lags are weighed again, against the other series.
            required = frozenset(
                (cause, fit.family.effect, lag)
                for fit in fits
                for cause, lag in fit.family.causes
                if lag > self.lags or cause >= series
            )
            fits = search(table, Space(series, self.lags, required), self.dynamics, seed).fits
        return Block(table.scaling, transforms, laws_of(table, fits, self.dynamics))


def variables_of(query: Query, coding: Coding) -> Tensor:
    """[time + horizon, variables]: the series, then their covariates. A past one keeps its last value."""
    coded = coding.apply(query, torch.float64)
    past = torch.cat([coded.past, coded.past[:, -1:].expand(-1, query.horizon, -1)], 1)
    return torch.cat([query.timeline().T, torch.cat([coded.known, past], 2).transpose(0, 1).flatten(1)], 1)


class FittedSystem:
    """What all replicas share."""

    def __init__(self, state: State) -> None:
        self.state, self.coding = state, Coding.restore(state["coding"])
        self.blocks = [Block.restore(block) for block in state["blocks"]]
        self._origins: list[list[tuple[Tensor, Origin]]] = [[] for _ in self.blocks]

    @classmethod
    def of(
        cls, blocks: Sequence[Block], coding: Coding, non_negative: bool, notes: Sequence[str]
    ) -> FittedSystem:
        states = [block.state() for block in blocks]
        return cls(
            {"blocks": states, "coding": coding.state(), "non_negative": non_negative, "notes": tuple(notes)}
        )

    def replicas(self, count: int, seed: int) -> list[Replica]:
        """A lone replica is the posterior mean."""
        return [SSMReplica(self, None if count == 1 else (seed, replica)) for replica in range(count)]

    def origin(self, block: int, history: Tensor, season: int) -> Origin:
        """Filtering a history is the same for all replicas, so the last few are remembered."""
        key = history.nan_to_num(torch.inf)
        for known, origin in self._origins[block]:
            if known.equal(key):
                return origin
        origin = self.blocks[block].origin(history, season)
        self._origins[block] = [(key, origin), *self._origins[block][:3]]
        return origin


class SSMReplica(Replica):
    """One posterior draw of where the coefficients stand at the end of the history."""

    takes_forced_values = True

    def __init__(self, system: FittedSystem, draw: tuple[int, int] | None) -> None:
        self.system, self.draw, self.notes = system, draw, system.state["notes"]

    def forecast(self, query: Query, uniforms: Uniforms) -> Forecast:
        blocks = self.system.blocks
        stops = torch.tensor([len(block.laws.effects) for block in blocks]).cumsum(0).tolist()

        def forecast_block(at: int) -> Forecast:
            laws = blocks[at].laws
            rows = slice(stops[at] - len(laws.effects), stops[at])
            history, ahead = variables_of(query.select(rows), self.system.coding).tensor_split(
                [query.history.length]
            )
            present = torch.zeros(present_width(laws), len(laws.effects))
            if self.draw is not None:
                present.normal_(generator=stream(*self.draw, "posterior draw", at))
            origin = self.system.origin(at, history, query.history.clock.season)
            return blocks[at].forecast(origin, ahead, present, uniforms.select(rows))

        forecast = summaries.joined(pool.run(forecast_block, range(len(blocks))))
        return forecast.not_below_zero() if self.system.state["non_negative"] else forecast

    def state(self) -> State:
        return {"system": self.system.state, "draw": self.draw}


def _description(blocks: Sequence[Block], joint: bool) -> str:
    drifting = sum(int(block.laws.drifts.any(0).sum()) for block in blocks)
    if not joint:
        return f"SSM: each series alone; {drifting:,} have a drifting coefficient."
    cause, series = blocks[0].wiring.cause, len(blocks[0].laws.effects)
    edges = int(((cause >= 0) & (cause < series) & (cause != torch.arange(series))).sum())
    return f"SSM: {edges} edge(s) between the series; {drifting} series have a drifting coefficient."
