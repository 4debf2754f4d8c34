"""`model=anchored`: replicas that each average a few members, sampled along the same noise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import torch
from torch import Tensor

from cfbench import pool, progress
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import require_count, require_flags
from cfbench.inference.placement import HOST, chunk_factor, moved
from cfbench.models.interface import FitSettings, Forecaster, Replica, State, Training, with_choices
from cfbench.models.jackknife import GROUPS, Deletion, deletions
from cfbench.models.linear.anchored import empirical_bayes
from cfbench.models.linear.anchored.members import Member, PooledFit, SeriesParameters, WeightedRows
from cfbench.models.linear.anchored.paths import sample_paths
from cfbench.models.linear.anchored.preprocessor import Preprocessor, chunks_of
from cfbench.models.linear.anchored.regressors import BackboneSpec, specs_for
from cfbench.models.linear.anchored.scalings import common_scaling
from cfbench.models.linear.anchored.settings import AnchoredSettings
from cfbench.models.linear.groups import MAX_ROWS
from cfbench.models.links import Drivers
from cfbench.models.transformed import Prediction, TransformedReplica
from cfbench.preprocessing.levers import Levers
from cfbench.preprocessing.seasons import usable_season, usable_year
from cfbench.preprocessing.target import ADJUSTMENTS, Encoded, TargetTransform, TransformSettings
from cfbench.randomness import Uniforms, block_weights, stream

SAMPLE_SERIES, SAMPLE_ROWS = 400, 300_000  # that the prior is learnt from
PATH_STEPS_PER_CHUNK = 1_000_000
MOST_DIFFERING = 0.25  # share of the backbone's directions, among series that follow one process


class Anchored(Forecaster):
    """A replica averages `members` fits. `AnchoredSettings` and `TransformSettings` explain the rest."""

    replicas_differ_by = "bootstrap weights"
    links_series = True

    def __init__(
        self,
        members: int = 4,
        units: int = 6,
        log: bool | None = None,
        shared_scale: bool = True,
        yearly_lag: bool = True,
        harmonics: bool = False,
        robust: bool = True,
        seasonal_noise: bool = True,
        recent_noise: bool = False,
        novelty: bool = True,
        adjust: Sequence[str] = ADJUSTMENTS,
        shaped_effects: bool = True,
        links: bool = True,
    ) -> None:
        require_count("model.members", members, most=64)
        require_count("model.units", units, least=0, most=32)
        flags = {
            "shared_scale": shared_scale,
            "yearly_lag": yearly_lag,
            "harmonics": harmonics,
            "robust": robust,
            "seasonal_noise": seasonal_noise,
            "recent_noise": recent_noise,
            "novelty": novelty,
            "shaped_effects": shaped_effects,
            "links": links,
        }
        require_flags(**flags)
        self.members, self.settings = members, AnchoredSettings(units, **flags)
        self.transform = TransformSettings(log, adjust)

    def fit(self, train: Panel, settings: FitSettings) -> list[Replica]:
        with progress.task("Fitting", None):
            preprocessor, train, eb_fits = self._empirical_bayes(
                train, settings.horizon, settings.training.named_device
            )

            def shared_by(key: tuple[int, int]) -> PooledFit:
                generator = stream(settings.seed, *key, "member")
                return PooledFit.fit(
                    eb_fits[key[1] % len(eb_fits)], self.settings.units, preprocessor.season, generator
                )

            shared = pool.run(shared_by, product(range(settings.replicas), range(self.members)))
            replicas = [
                shared[replica * self.members :][: self.members] for replica in range(settings.replicas)
            ]
            own = _fit_replicas(train, settings, preprocessor, replicas)
        common = preprocessor.state() | {"notes": _notes(train, eb_fits, preprocessor)}
        first, year = eb_fits[0], usable_year(train)
        chosen = {
            "lags": list(first.spec.lags),
            "units": max(len(one.network.gates) if one.network else 0 for one in shared),
            "shared_scale": first.common,
            "yearly_lag": bool(year) and self.settings.yearly_lag,
            "robust": first.robust_weights is not None,
            "links": int(preprocessor.drivers.signs.count_nonzero()),
        }
        replicas_fitted = (AnchoredReplica(common | state, preprocessor.device) for state in own)
        return with_choices(replicas_fitted, model=chosen | preprocessor.transform.chosen())

    def restore(self, state: State, training: Training) -> Replica:
        return AnchoredReplica(state, training.named_device)

    def _empirical_bayes(
        self, train: Panel, horizon: int, device: torch.device
    ) -> tuple[Preprocessor, Panel, list[empirical_bayes.EmpiricalBayesFit]]:
        """One for each lag specification, and the transformed panel."""
        transform, train = TargetTransform.fit(train, self.transform)
        levers = Levers.learn(train, transform)
        levers = levers.shaped(train, transform) if self.settings.shaped_effects else levers
        effects, taught = (
            levers.effects(train, transform, device=device),
            train.observed.any(1).nonzero()[:, 0],
        )
        drivers = (
            Drivers.find(levers.without(train, effects))
            if self.settings.links
            else Drivers.none(train.series)
        )
        preprocessor = Preprocessor(transform, levers, usable_season(train), device, drivers)
        most = min(SAMPLE_SERIES, SAMPLE_ROWS // min(train.length, MAX_ROWS), len(taught))
        sample = taught[torch.linspace(0, len(taught) - 1, most).round().long()]
        specs, alike = specs_for(train, self.settings)[: self.members], False
        if self.settings.shared_scale and (common := common_scaling(train, transform)):
            # A few series are enough to show that they differ.
            stretched = effects * (transform.scale / common[0].scale).nan_to_num(1.0)[:, None]
            few = preprocessor.series(Query(common[1], 0), sample[:: 1 + len(sample) // 128], stretched)
            if alike := empirical_bayes.linear(few, specs[0]).prior.differing <= MOST_DIFFERING:
                preprocessor, train, effects = (
                    preprocessor._replace(transform=common[0]),
                    common[1],
                    stretched,
                )
        preprocessor = preprocessor.with_auxiliary(train, effects) if self.settings.links else preprocessor
        series = preprocessor.series(Query(train, 0), sample, effects)
        settings = (
            alike,
            transform.log[sample] & self.settings.robust,
            self.settings,
            preprocessor.season,
            horizon,
        )
        return preprocessor, train, pool.run(lambda spec: empirical_bayes.run(series, spec, *settings), specs)


def _fit_replicas(
    train: Panel, settings: FitSettings, preprocessor: Preprocessor, replicas: list[list[PooledFit]]
) -> list[State]:
    """Every series' own part of each replica's members."""
    eb_fits = {member.eb_fit.spec: member.eb_fit for member in replicas[0]}

    def effects_of(replica: int) -> Tensor:
        """As in the VAR, all series get the same weights for the covariates' effects: the members' mean."""
        generator = stream(settings.seed, replica, "effects")
        weights = block_weights([len(replicas[0])], train.length, preprocessor.season, generator)
        return preprocessor.effects(train, weights.mean(0, keepdim=True))

    effects = pool.run(effects_of, range(len(replicas)))

    def fit(among: slice) -> list[list[SeriesParameters]]:
        specs: dict[BackboneSpec, WeightedRows] = {}
        fits = []
        for replica, members in enumerate(replicas):
            if not specs or effects[replica].numel():
                series = preprocessor.series(
                    Query(train, 0), torch.arange(train.series)[among], effects[replica]
                )
                robust = preprocessor.transform.log[among]
                specs = {
                    spec: WeightedRows.of(series.rows(spec), one, robust) for spec, one in eb_fits.items()
                }
            streams = (stream(settings.seed, replica, index, among.start) for index in range(len(members)))
            fits.append(
                [
                    member.own(specs[member.eb_fit.spec], preprocessor.season, settings.horizon, generator)
                    for member, generator in zip(members, streams, strict=True)
                ]
            )
        return fits

    states = []
    for members, found, *parts in zip(replicas, effects, *pool.run(fit, chunks_of(train)), strict=True):
        own = [shared.member(own).state() for shared, *own in zip(members, *parts, strict=True)]
        states.append({"effects": found, "members": own})
    return states


def _notes(
    train: Panel, eb_fits: list[empirical_bayes.EmpiricalBayesFit], preprocessor: Preprocessor
) -> tuple[str, ...]:
    read = sorted({one.spec.lags[column] for one in eb_fits for column in one.columns or ()})
    network = f"a network on lags {', '.join(map(str, read))}" if read else "no network, which did not help"
    notes = [
        f"Anchored: series on {'one scale' if eb_fits[0].common else 'their own scales'}, and {network}."
    ]
    roles = {covariate.role for covariate in train.covariates.values()}
    if "static" in roles:
        notes.append("It uses static covariates only to tell which series respond alike to known ones.")
    if driven := int(preprocessor.drivers.signs.any(1).sum()):
        notes.append(f"{driven:,} series also read the past of others. model.links=false takes each alone.")
    return (*notes, *preprocessor.levers.notes())


class AnchoredReplica(TransformedReplica):
    refits = GROUPS
    takes_forced_values = True

    def __init__(self, state: State, device: torch.device = HOST) -> None:
        self._state, self.preprocessor = state, Preprocessor.restore(state, device)
        super().__init__(self.preprocessor.transform, state["notes"])
        self.forced_values_note = (
            "A forced value acts on the series that read it, from the next step on."
            if self.preprocessor.drivers.reach
            else "This model takes each series alone: a forced value moves no other series."
        )
        self.members = moved([Member.restore(member) for member in state["members"]], device)
        if any(member.network for member in self.members):
            self.interval_note = (
                "They leave out the error of the model's network, which replica_low and replica_high show."
            )

    def predict(self, encoded: Encoded, uniforms: Uniforms) -> Prediction:
        history = self._read_part(encoded.query.history)
        encoded = encoded._replace(query=replace(encoded.query, history=history))
        per_series = 2 * uniforms.samples * encoded.query.horizon + 4 * history.length
        most = chunk_factor(self.preprocessor.device) * PATH_STEPS_PER_CHUNK // per_series
        chunks = pool.chunks(history.series, most)
        return Prediction.joined(pool.run(lambda among: self._predict(encoded, among, uniforms), chunks))

    def _read_part(self, history: Panel) -> Panel:
        """The steps that the lags reach, unless a gap there must be filled from further back."""
        reach = self.preprocessor.steps_read(max(max(member.spec.lags) for member in self.members))
        tail = history.last(min(reach, history.length))
        has_gaps = not tail.observed.all() or any(c.values.isnan().any() for c in tail.covariates.values())
        return (
            history if has_gaps or any(member.noise_parameters.half_life for member in self.members) else tail
        )

    def _predict(self, encoded: Encoded, among: slice, uniforms: Uniforms) -> Prediction:
        query, start = encoded.query, encoded.query.history.length
        series = self.preprocessor.series(
            query, torch.arange(query.history.series)[among], self._state["effects"]
        )
        explained = series.data.explained[:, 0, start:]
        forced = query.select(among).timeline()[:, start:].to(explained.device) - explained
        numbers = uniforms.select(among).draw(query.horizon, 2).to(explained.device)
        paths = sample_paths(self.members, series, among, numbers.permute(3, 0, 2, 1).contiguous(), forced)
        return Prediction.sampled((paths + explained[..., None]).cpu(), encoded.log_scale[among])

    def jackknife(self, train: Panel) -> list[Replica]:
        """The covariates' effects and one backbone of each specification, beside its network as it is."""
        train, members = self.transform.training(train), {member.spec: member for member in self.members}
        device = self.preprocessor.device

        def without(deletion: Deletion) -> Replica:
            levers, effects = deletion.levers(self.preprocessor.levers, train, self.transform, device)
            preprocessor, rows = self.preprocessor._replace(levers=levers), torch.arange(train.series)
            if preprocessor.auxiliary:
                preprocessor = preprocessor.with_auxiliary(train, effects, deletion.weights)
            chunks = [
                (among, preprocessor.series(Query(train, 0), rows[among], effects))
                for among in chunks_of(train)
            ]
            weights = deletion.weights.to(device)
            refitted = [member.refitted(chunks, weights).state() for member in members.values()]
            return AnchoredReplica(
                self._state | preprocessor.state() | {"effects": effects, "members": refitted}, device
            )

        return pool.run(without, deletions(train))

    def state(self) -> State:
        return self._state
