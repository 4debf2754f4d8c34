"""`model=anchored`: replicas that each average a few members, sampled along the same noise."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench import pool, progress
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import require_choice, require_count
from cfbench.models.anchored import pilot
from cfbench.models.anchored.forms import BackboneSpec, Series, forms_for
from cfbench.models.anchored.members import Member, Own, Shared, WeightedRows
from cfbench.models.anchored.paths import sample_paths
from cfbench.models.anchored.scalings import common_scaling
from cfbench.models.interface import Forecaster, Plan, Replica, State, Training
from cfbench.models.jackknife import GROUPS, Deletion, deletions
from cfbench.models.transformed import Prediction, TransformedReplica
from cfbench.models.var.groups import MAX_ROWS, Grouped
from cfbench.preprocessing.levers import Levers
from cfbench.preprocessing.seasons import usable_season
from cfbench.preprocessing.target import Encoded, TargetTransform
from cfbench.randomness import Uniforms, block_weights, stream

SAMPLE_SERIES, SAMPLE_ROWS = 400, 300_000  # that the pilot learns from
ROWS_PER_CHUNK = 100_000
PATH_STEPS_PER_CHUNK = 1_000_000
MOST_DIFFERING = 0.25  # share of the backbone's directions, among series that follow one law


class View(NamedTuple):
    """How the model sees series."""

    transform: TargetTransform
    levers: Levers
    season: int

    def series(self, query: Query, rows: Tensor, effects: Tensor) -> Series:
        """Some rows of a transformed query, without their covariates' same-step `effects`."""
        data = Grouped.of(query, rows[:, None], self.levers, effects, self.season)
        return Series(data, query.history.ends[rows] - query.history.length, self.levers.reach)


class Anchored(Forecaster):
    """A replica averages `members` fits, each with a network of up to `units` units; 0 leaves it linear.

    `log` models the logarithm; by default the data decides.
    """

    replicas_differ_by = "bootstrap weights"

    def __init__(self, members: int = 4, units: int = 6, log: bool | None = None) -> None:
        require_count("model.members", members, most=64)
        require_count("model.units", units, least=0, most=32)
        require_choice("model.log", log, (None, True, False))
        self.members, self.units, self.log = members, units, log

    def fit(self, train: Panel, plan: Plan) -> list[Replica]:
        with progress.task("Fitting", None):
            view, train, pilots = self._pilots(train, plan.horizon)

            def shared_by(key: tuple[int, int]) -> Shared:
                generator = stream(plan.seed, *key, "member")
                return Shared.fit(pilots[key[1] % len(pilots)], self.units, view.season, generator)

            shared = pool.run(shared_by, product(range(plan.replicas), range(self.members)))
            replicas = [shared[replica * self.members :][: self.members] for replica in range(plan.replicas)]
            own = _fit_replicas(train, plan, view, replicas)
        common = {
            "transform": view.transform.state(),
            "levers": view.levers.state(),
            "season": view.season,
            "notes": _notes(train, pilots) + view.levers.notes(),
        }
        return [AnchoredReplica(common | state) for state in own]

    def restore(self, state: State, training: Training) -> Replica:
        return AnchoredReplica(state)

    def _pilots(self, train: Panel, horizon: int) -> tuple[View, Panel, list[pilot.EmpiricalBayesFit]]:
        """One for each form, and the transformed panel. Series that follow one law share a scale."""
        transform, train = TargetTransform.fit(train, self.log)
        view = View(transform, Levers.learn(train, transform), usable_season(train))
        effects, taught = view.levers.effects(train, transform), train.observed.any(1).nonzero()[:, 0]
        most = min(SAMPLE_SERIES, SAMPLE_ROWS // min(train.length, MAX_ROWS), len(taught))
        sample = taught[torch.linspace(0, len(taught) - 1, most).round().long()]
        forms, alike = forms_for(train)[: self.members], False
        if common := common_scaling(train, transform):
            # A few series are enough to show that they differ.
            stretched = effects * (transform.scale / common[0].scale).nan_to_num(1.0)[:, None]
            few = view.series(Query(common[1], 0), sample[:: 1 + len(sample) // 128], stretched)
            if alike := pilot.linear(few, forms[0]).prior.differing <= MOST_DIFFERING:
                view, train, effects = view._replace(transform=common[0]), common[1], stretched
        series = view.series(Query(train, 0), sample, effects)
        settings = (alike, transform.log[sample], self.units, view.season, horizon)
        return view, train, pool.run(lambda form: pilot.run(series, form, *settings), forms)


def _fit_replicas(train: Panel, plan: Plan, view: View, replicas: list[list[Shared]]) -> list[State]:
    """Every series' own part of each replica's members."""
    pilots = {member.pilot.form: member.pilot for member in replicas[0]}

    def effects_of(replica: int) -> Tensor:
        """As in the VAR, all series get the same weights for the covariates' effects: the members' mean."""
        generator = stream(plan.seed, replica, "effects")
        weights = block_weights([len(replicas[0])], train.length, view.season, generator)
        return view.levers.effects(train, view.transform, weights.mean(0, keepdim=True))

    effects = pool.run(effects_of, range(len(replicas)))

    def fit(among: slice) -> list[list[Own]]:
        forms: dict[BackboneSpec, WeightedRows] = {}
        fits = []
        for replica, members in enumerate(replicas):
            if not forms or effects[replica].numel():
                series = view.series(Query(train, 0), torch.arange(train.series)[among], effects[replica])
                robust = view.transform.log[among]
                forms = {
                    form: WeightedRows.of(series.rows(form), one, robust) for form, one in pilots.items()
                }
            streams = (stream(plan.seed, replica, index, among.start) for index in range(len(members)))
            fits.append(
                [
                    member.own(forms[member.pilot.form], view.season, plan.horizon, generator)
                    for member, generator in zip(members, streams, strict=True)
                ]
            )
        return fits

    states = []
    for members, found, *parts in zip(replicas, effects, *pool.run(fit, _chunks(train)), strict=True):
        own = [shared.member(own).state() for shared, *own in zip(members, *parts, strict=True)]
        states.append({"effects": found, "members": own})
    return states


def _chunks(train: Panel) -> list[slice]:
    return pool.chunks(train.series, ROWS_PER_CHUNK // min(train.length, MAX_ROWS))


def _notes(train: Panel, pilots: list[pilot.EmpiricalBayesFit]) -> tuple[str, ...]:
    read = sorted({one.form.lags[column] for one in pilots for column in one.columns or ()})
    network = f"a network on lags {', '.join(map(str, read))}" if read else "no network, which did not help"
    notes = [f"Anchored: series on {'one scale' if pilots[0].common else 'their own scales'}, and {network}."]
    roles = {covariate.role for covariate in train.covariates.values()}
    if "static" in roles:
        notes.append("It uses static covariates only to tell which series respond alike to known ones.")
    return tuple(notes)


class AnchoredReplica(TransformedReplica):
    refits = GROUPS
    takes_forced_values = True
    forced_values_note = "This model takes each series alone: a forced value moves no other series."

    def __init__(self, state: State) -> None:
        super().__init__(TargetTransform.restore(state["transform"]), state["notes"])
        self._state, self.view = state, View(self.transform, Levers.restore(state["levers"]), state["season"])
        self.members = [Member.restore(member) for member in state["members"]]
        if any(member.network for member in self.members):
            self.interval_note = (
                "They leave out the error of the model's network, which replica_low and replica_high show."
            )

    def predict(self, encoded: Encoded, uniforms: Uniforms) -> Prediction:
        history = encoded.query.history
        per_series = 2 * uniforms.samples * encoded.query.horizon + 4 * history.length
        chunks = pool.chunks(history.series, PATH_STEPS_PER_CHUNK // per_series)
        return Prediction.joined(pool.run(lambda among: self._predict(encoded, among, uniforms), chunks))

    def _predict(self, encoded: Encoded, among: slice, uniforms: Uniforms) -> Prediction:
        query, start = encoded.query, encoded.query.history.length
        series = self.view.series(query, torch.arange(query.history.series)[among], self._state["effects"])
        explained = series.data.explained[:, 0, start:]
        forced = query.select(among).timeline()[:, start:] - explained
        numbers = uniforms.select(among).draw(query.horizon, 2).permute(3, 0, 2, 1).contiguous()
        paths = sum(sample_paths(member, series, among, numbers, forced) for member in self.members)
        return Prediction.sampled(paths / len(self.members) + explained[..., None], encoded.log_scale[among])

    def jackknife(self, train: Panel) -> list[Replica]:
        """The covariates' effects and one backbone of each form, beside its network as it is."""
        train, members = self.transform.training(train), {member.form: member for member in self.members}

        def without(deletion: Deletion) -> Replica:
            levers, effects = deletion.levers(self.view.levers, train, self.transform)
            view, rows = self.view._replace(levers=levers), torch.arange(train.series)
            chunks = [(among, view.series(Query(train, 0), rows[among], effects)) for among in _chunks(train)]
            refitted = [member.refitted(chunks, deletion.weights).state() for member in members.values()]
            return AnchoredReplica(
                self._state | {"levers": levers.state(), "effects": effects, "members": refitted}
            )

        return pool.run(without, deletions(train))

    def state(self) -> State:
        return self._state
