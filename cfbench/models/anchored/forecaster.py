"""`model=anchored`: replicas that each average a few members, sampled along the same noise."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench import pool, progress
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import require_count
from cfbench.models import logarithms, summaries
from cfbench.models.anchored import pilot
from cfbench.models.anchored.forms import Form, Series, forms_for
from cfbench.models.anchored.members import Member, Own, Prepared, Shared
from cfbench.models.anchored.paths import sample_paths
from cfbench.models.anchored.scalings import common_scaling
from cfbench.models.interface import Forecast, Forecaster, Plan, Replica, State, Training
from cfbench.models.seasons import usable_season
from cfbench.models.var.groups import MAX_ROWS, Grouped, Scaling
from cfbench.models.var.levers import Levers
from cfbench.randomness import Uniforms, block_weights, stream

SAMPLE_SERIES, SAMPLE_ROWS = 400, 300_000  # that the pilot learns from
ROWS_PER_CHUNK = 100_000
PATH_STEPS_PER_CHUNK = 1_000_000
MOST_DIFFERING = 0.25  # share of the backbone's directions, among series that follow one law


class View(NamedTuple):
    """How the model sees series."""

    scaling: Scaling
    levers: Levers
    season: int

    def series(
        self, query: Query, rows: Tensor, effects: Tensor | None = None, weights: Tensor | None = None
    ) -> tuple[Series, Tensor, Tensor]:
        """Some rows; their covariates' same-step effects, estimated if not given; and what those explain."""
        data = Grouped.of(query, rows[:, None], self.scaling, self.levers, self.season)
        if effects is None:
            effects = data.effects(self.scaling, rows[:, None], self.season, weights)
        data, explained = data.without(effects, self.season)
        return Series(data, query.history.ends[rows] - query.history.length), effects, explained[:, 0]


class Anchored(Forecaster):
    """A replica averages `members` fits, each with a network of up to `units` units; 0 leaves it linear."""

    replicas_differ_by = "bootstrap weights"

    def __init__(self, members: int = 4, units: int = 6) -> None:
        require_count("model.members", members, most=64)
        require_count("model.units", units, least=0, most=32)
        self.members, self.units = members, units

    def fit(self, train: Panel, plan: Plan) -> list[Replica]:
        with progress.task("Fitting", None):
            view, pilots = self._pilots(train, plan.horizon)

            def shared_by(key: tuple[int, int]) -> Shared:
                generator = stream(plan.seed, *key, "member")
                return Shared.fit(pilots[key[1] % len(pilots)], self.units, view.season, generator)

            shared = pool.run(shared_by, product(range(plan.replicas), range(self.members)))
            replicas = [shared[replica * self.members :][: self.members] for replica in range(plan.replicas)]
            own = _fit_replicas(train, plan, view, replicas)
        common = {
            "scaling": tuple(view.scaling),
            "levers": view.levers.state(),
            "season": view.season,
            "non_negative": summaries.never_negative(train),
            "notes": _notes(train, pilots) + view.levers.coding.notes(),
        }
        return [AnchoredReplica(common | state) for state in own]

    def restore(self, state: State, training: Training) -> Replica:
        return AnchoredReplica(state)

    def _pilots(self, train: Panel, horizon: int) -> tuple[View, list[pilot.Pilot]]:
        """One for each form. Series share a scale if on it they seem to follow one law."""
        log = logarithms.suit(train)
        view = View(Scaling.learn(train, log), Levers.learn(train, log), usable_season(train))
        most = min(SAMPLE_SERIES, SAMPLE_ROWS // min(train.length, MAX_ROWS))
        sample = torch.linspace(0, train.series - 1, min(train.series, most)).round().long()
        forms, common = forms_for(train)[: self.members], common_scaling(train, view.scaling)
        if common:
            # A few series are enough to show that they differ.
            few = view._replace(scaling=common).series(Query(train, 0), sample[:: 1 + len(sample) // 128])[0]
            alike = pilot.linear(few, forms[0]).prior.differing <= MOST_DIFFERING
            view = view._replace(scaling=common) if alike else view
        series = view.series(Query(train, 0), sample)[0]
        settings = (view.scaling is common, log, self.units, view.season, horizon)
        return view, pool.run(lambda form: pilot.run(series, form, *settings), forms)


def _fit_replicas(train: Panel, plan: Plan, view: View, replicas: list[list[Shared]]) -> list[State]:
    """Every series' own part of each replica's members."""
    pilots = {member.pilot.form: member.pilot for member in replicas[0]}

    def prepared(among: slice, replica: int) -> tuple[Tensor, dict[Form, Prepared]]:
        """The covariates' effects, and for each form the rows without them."""
        # As in the VAR, all series get the same weights for those effects: the members' mean.
        generator = stream(plan.seed, replica, "effects")
        weights = block_weights([len(replicas[0])], train.length, view.season, generator).mean(
            0, keepdim=True
        )
        series, effects, _ = view.series(Query(train, 0), torch.arange(train.series)[among], None, weights)
        return effects, {form: Prepared.of(series.rows(form), one) for form, one in pilots.items()}

    def fit(among: slice) -> list[tuple[Tensor, list[Own]]]:
        (effects, forms), fits = prepared(among, 0), []
        for replica, members in enumerate(replicas):
            if replica and effects.numel():
                effects, forms = prepared(among, replica)
            parts = [
                member.own(
                    forms[member.pilot.form],
                    view.season,
                    plan.horizon,
                    stream(plan.seed, replica, index, among.start),
                )
                for index, member in enumerate(members)
            ]
            fits.append((effects, parts))
        return fits

    chunks, states = pool.chunks(train.series, ROWS_PER_CHUNK // min(train.length, MAX_ROWS)), []
    for members, *fits in zip(replicas, *pool.run(fit, chunks), strict=True):
        effects, parts = zip(*fits, strict=True)
        own = [shared.member(own).state() for shared, *own in zip(members, *parts, strict=True)]
        states.append({"effects": torch.cat(effects), "members": own})
    return states


def _notes(train: Panel, pilots: list[pilot.Pilot]) -> tuple[str, ...]:
    read = sorted({one.form.lags[column] for one in pilots for column in one.columns or ()})
    network = f"a network on lags {', '.join(map(str, read))}" if read else "no network, which did not help"
    notes = [f"Anchored: series on {'one scale' if pilots[0].common else 'their own scales'}, and {network}."]
    roles = {covariate.role for covariate in train.covariates.values()}
    if "static" in roles:
        notes.append("It uses static covariates only to tell which series respond alike to known ones.")
    return tuple(notes)


class AnchoredReplica(Replica):
    takes_forced_values = True
    forced_values_note = "This model takes each series alone: a forced value moves no other series."

    def __init__(self, state: State) -> None:
        self._state, self.notes = state, state["notes"]
        self.view = View(Scaling(*state["scaling"]), Levers.restore(state["levers"]), state["season"])
        self.members = [Member.restore(member) for member in state["members"]]

    def forecast(self, query: Query, uniforms: Uniforms) -> Forecast:
        per_series = 2 * uniforms.samples * query.horizon + 4 * query.history.length
        chunks = pool.chunks(query.history.series, PATH_STEPS_PER_CHUNK // per_series)
        forecast = summaries.joined(pool.run(lambda among: self._forecast(query, among, uniforms), chunks))
        return forecast.not_below_zero() if self._state["non_negative"] else forecast

    def _forecast(self, query: Query, among: slice, uniforms: Uniforms) -> Forecast:
        rows, scaling, start = (
            torch.arange(query.history.series)[among],
            self.view.scaling,
            query.history.length,
        )
        series, _, explained = self.view.series(query, rows, self._state["effects"][among])
        explained = explained[:, start:]
        forced = scaling.apply(query.select(among).timeline()[:, start:], rows) - explained
        numbers = uniforms.select(among).draw(query.horizon, 2).permute(3, 0, 2, 1).contiguous()
        paths = sum(sample_paths(member, series, among, numbers, forced) for member in self.members) / len(
            self.members
        )
        paths = scaling.centre[rows, None, None] + scaling.deviation[rows, None, None] * (
            paths + explained[..., None]
        )
        forecast = Forecast(paths.mean(-1), summaries.sample_quantiles(paths))
        if scaling.log_floor is None:
            return forecast
        return logarithms.capped(logarithms.undone(forecast, paths), query.select(among))

    def state(self) -> State:
        return self._state
