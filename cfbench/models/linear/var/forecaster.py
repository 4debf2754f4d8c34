"""The VAR as a forecaster: lags chosen on validation windows, and replicas from a Bayesian bootstrap."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from cfbench import pool
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import (
    InputError,
    require_choice,
    require_count,
    require_flags,
    require_number,
    require_share,
)
from cfbench.inference.linear_system import System
from cfbench.inference.placement import HOST, chunk_factor, moved
from cfbench.models.interface import FitSettings, Forecaster, Replica, State, Training, with_choices
from cfbench.models.jackknife import GROUPS, Deletion, deletions
from cfbench.models.linear.backtest import LIGHT_PENALTY, Candidate
from cfbench.models.linear.groups import MAX_ROWS, GroupedSeries, Grouping
from cfbench.models.linear.var.regression import LagSpec, RidgeRegression
from cfbench.models.linear.var.selection import FixedSettings, choose
from cfbench.models.links import LINK_LAGS, Links, LinkScreening, unscreened_note
from cfbench.models.transformed import Prediction, TransformedReplica
from cfbench.preprocessing.levers import Levers
from cfbench.preprocessing.seasons import usable_season
from cfbench.preprocessing.target import ADJUSTMENTS, Encoded, TargetTransform, TransformSettings
from cfbench.randomness import Uniforms, block_weights, stream

VALUES_PER_CHUNK = 2_000_000
NO_PENALTY = 1e-9


class VAR(Forecaster):
    """Settings left at None are chosen on validation windows.

    `difference` is the lag of the differences to model, or 0 for levels. Series that the data links share a
    group of up to `group_size`; with `cross`, all in a group drive each other, and without it none do.
    `hedge` is the seasonal-naive weight. With `unshrunk_variance`, the forecast variance is at least that
    of a lightly penalised fit. `TransformSettings` explains `log` and `adjust`.
    """

    replicas_differ_by = "bootstrap weights"
    links_series = True

    def __init__(
        self,
        order: int | None = None,
        difference: int | None = None,
        penalty: float | None = None,
        group_size: int = 12,
        cross: bool | None = None,
        log: bool | None = None,
        hedge: float | None = None,
        unshrunk_variance: bool = True,
        adjust: Sequence[str] = ADJUSTMENTS,
    ) -> None:
        if order is not None:
            require_count("model.order", order, most=200)
        if difference is not None:
            require_count("model.difference", difference, least=0)
        if penalty is not None:
            require_number("model.penalty", penalty, positive=True)
        require_count("model.group_size", group_size, most=64)
        require_choice("model.cross", cross, (None, True, False))
        require_flags(unshrunk_variance=unshrunk_variance)
        if hedge is not None:
            require_share("model.hedge", hedge)
        self.options = FixedSettings(order, difference, penalty, hedge)
        self.group_size, self.cross, self.unshrunk_variance = group_size, cross, unshrunk_variance
        self.transform = TransformSettings(log, adjust)

    def fit(self, train: Panel, settings: FitSettings) -> list[Replica]:
        self._require_fittable(train)
        device = settings.training.named_device
        transform, train = TargetTransform.fit(
            train, self.transform, "never" if self.options.naive_weight else "fixed"
        )
        levers, season = Levers.learn(train, transform), usable_season(train)
        effects = levers.effects(train, transform, device=device)
        groupings, links = self.groupings(levers.without(train, effects))
        choice = choose(train, transform, levers, groupings, settings.horizon, self.options, device)
        grouping = groupings[choice.grouping]

        def bootstrap(key: int, groups: int, steps: int) -> Sequence[Tensor | None]:
            """Each replica's weights [groups, steps]."""
            if settings.replicas == 1:
                return [None]
            return list(
                block_weights(
                    (settings.replicas, groups), steps, season, stream(settings.seed, "bootstrap", key)
                )
            )

        def fit_groups(groups: slice) -> list[System]:
            """Each replica's fit. Then, if the penalty is heavy, one with a light penalty.

            Ridge shrinks the impulse responses Ψ_k, so the variance Σ Ψ_k Σ_ε Ψ_kᵀ would be too small.
            """
            regression = _regression(train, grouping.select(groups), levers, effects, choice.spec, device)
            draws = bootstrap(groups.start, len(regression.rows), regression.rows.shape[-1])
            fits = [regression.fit(choice.penalty, settings.horizon, weights) for weights in draws]
            return (
                [*fits, regression.fit(LIGHT_PENALTY, settings.horizon)]
                if self.unshrunk_variance and choice.penalty > LIGHT_PENALTY
                else fits
            )

        shared = {
            "members": grouping.members,
            "transform": transform.state(),
            "levers": levers.state(),
            "season": season,
            "difference": choice.spec.difference,
            "covariate_lags": choice.spec.covariate_lags,
            "notes": _notes(train, choice, grouping, links, self.group_size) + levers.notes(),
        }
        if levers.usual.shape[1]:
            # Series often share their promotions and their luck, so all get the same weights:
            # independent ones would make an effect summed over series look far surer than it is.
            draws = bootstrap(0, 1, train.length)
            found = [
                effects if one is None else levers.effects(train, transform, one, device=device)
                for one in draws
            ]
            systems = [
                _fitted(train, grouping, levers, own, choice, settings.horizon, weights, device)
                for own, weights in zip(found, draws, strict=True)
            ]
        else:
            parts = pool.run(fit_groups, _chunks(train, grouping, levers, choice.spec))
            systems, found = list(map(System.joined, zip(*parts, strict=True))), [effects] * settings.replicas
            if len(systems) > settings.replicas:
                shared["unshrunk"] = tuple(moved(systems.pop(), HOST))
        if choice.naive_weight:
            systems = [
                one.with_naive_weight(choice.naive_weight * grouping.shrunk(), season).with_variance_of(
                    one, settings.horizon
                )
                for one in systems
            ]
        chosen = {
            "order": choice.spec.order,
            "seasonal_lags": list(choice.spec.seasonal),
            "difference": choice.spec.difference,
            "penalty": choice.penalty,
            "links": int(grouping.drives.sum()),
            "hedge": choice.naive_weight,
        }
        replicas = (
            VARReplica(shared | {"system": tuple(system), "effects": own}, device)
            for system, own in zip(moved(systems, HOST), found, strict=True)
        )
        return with_choices(replicas, model=chosen | transform.chosen())

    def restore(self, state: State, training: Training) -> Replica:
        return VARReplica(state, training.named_device)

    def groupings(self, train: Panel) -> tuple[list[Grouping], Links]:
        """A link helps few series for few steps, so it stays unless validation is clearly against it."""
        lags = 0 if self.cross is False else min(self.options.order or LINK_LAGS, LINK_LAGS)
        links, groupings = LinkScreening(train).links(lags), [Grouping.alone(train.series)]
        if self.cross:
            return [Grouping.dense(train, links, self.group_size)], links
        if len(links.lag):
            groupings.insert(0, Grouping.linked(train.series, links, self.group_size))
        if self.cross is None and train.clock.shared and 1 < train.series <= self.group_size:
            groupings.append(Grouping.dense(train, links, self.group_size))
        return groupings, links

    def _require_fittable(self, train: Panel) -> None:
        reach = (self.options.order or 1) + (self.options.difference or 0)
        if reach >= train.length:
            raise InputError(
                f"model.order and model.difference reach {reach} steps back, but training has only "
                f"{train.length}. Lower them."
            )


def _chunks(train: Panel, grouping: Grouping, levers: Levers, spec: LagSpec) -> list[slice]:
    (groups, size), features = grouping.members.shape, levers.usual.shape[1]
    regressors = len(spec.lags) + int(grouping.drives.sum(-1).max()) * spec.order + 3 * features
    per_group = size * (min(train.length, MAX_ROWS) * regressors + train.length * (1 + features))
    return pool.chunks(groups, VALUES_PER_CHUNK // per_group)


def _regression(
    train: Panel, grouping: Grouping, levers: Levers, effects: Tensor, spec: LagSpec, device: torch.device
) -> RidgeRegression:
    data = GroupedSeries.of(Query(train, 0), grouping.members, levers, effects, usable_season(train), device)
    return RidgeRegression(data, spec, grouping)


def _fitted(
    train: Panel,
    grouping: Grouping,
    levers: Levers,
    effects: Tensor,
    choice: Candidate,
    horizon: int,
    weights: Tensor | None,
    device: torch.device,
) -> System:
    """With the steps of all series weighted alike, by [1, time]."""

    def fit_groups(groups: slice) -> System:
        regression = _regression(train, grouping.select(groups), levers, effects, choice.spec, device)
        latest = None if weights is None else weights[:, -regression.rows.shape[-1] :]
        return regression.fit(choice.penalty, horizon, latest)

    return System.joined(pool.run(fit_groups, _chunks(train, grouping, levers, choice.spec)))


def _notes(train: Panel, choice: Candidate, grouping: Grouping, links: Links, most: int) -> tuple[str, ...]:
    spec, count = choice.spec, int(grouping.drives.sum())
    modelled = f"differences over {spec.difference} step(s)" if spec.difference else "levels"
    weight = f"; seasonal-naive weight {choice.naive_weight:g}" if choice.naive_weight else ""
    notes = [
        f"VAR: order {spec.order} and {len(spec.lags) - spec.order} seasonal lags, on {modelled}, "
        f"{f'with {count:,} possible link(s) between series' if count else 'for each series alone'}; "
        f"penalty {choice.penalty:g}{weight}.",
        *unscreened_note(train),
    ]
    group = grouping.members.flatten().argsort()[-train.series :] // grouping.members.shape[1]
    if count and (apart := len(links.lag) - len(links.within(group).lag)):
        notes.append(f"{apart:,} weaker link(s) do not fit in groups of {most} series (model.group_size).")
    elif apart := len(links.lag) * (not count):
        notes.append(
            f"The data suggests {apart:,} link(s) between series, but the VAR forecasts better without."
        )
    roles = {covariate.role for covariate in train.covariates.values()}
    if "static" in roles:
        notes.append(
            "The VAR uses static covariates only to tell which series respond alike to the known ones."
            if "known" in roles
            else "The VAR does not use static covariates here: each series has its own intercept instead."
        )
    return tuple(notes)


class VARReplica(TransformedReplica):
    refits = GROUPS
    takes_forced_values = True
    forced_values_note = "A VAR leaves out same-period effects: a forced value acts from the next step on."

    def __init__(self, state: State, device: torch.device = HOST) -> None:
        """Its state stays on the host, and each chunk of it goes to the `device` for a forecast."""
        super().__init__(TargetTransform.restore(state["transform"]), state["notes"])
        self._state, self.system, self.levers = (
            state,
            System(*state["system"]),
            Levers.restore(state["levers"]),
        )
        self.members: Tensor = state["members"]  # [groups, members] rows of the panel; -1 pads
        self.device = device

    def predict(self, encoded: Encoded, uniforms: Uniforms) -> Prediction:
        query, size = encoded.query, self.members.shape[1]
        values = query.history.length * (1 + self.levers.usual.shape[1])
        per_group = size * (values + size * (len(self.system.past(query.horizon)) + query.horizon))
        chunks = pool.chunks(len(self.members), chunk_factor(self.device) * VALUES_PER_CHUNK // per_group)
        moments = torch.cat(pool.run(lambda groups: self._moments(query, groups), chunks), 1).flatten(1, 2)
        mean, variance = moments[:, self.members.flatten().argsort()[-query.history.series :]]
        return Prediction.gaussian(mean, variance.sqrt(), encoded.log_scale)

    def _moments(self, query: Query, groups: slice) -> Tensor:
        """Standardised mean and variance [2, groups, members, horizon]."""
        members, system = self.members[groups], moved(self.system.select(groups), self.device)
        season, difference, covariate_lags = (
            self._state[key] for key in ("season", "difference", "covariate_lags")
        )
        data = GroupedSeries.of(query, members, self.levers, self._state["effects"], season, self.device)
        explained, origin = data.explained[..., query.history.length :], torch.tensor([query.history.length])
        drive = system.drive(data.covariates_from(origin, query.horizon, difference, covariate_lags))
        forced = None
        if query.forced is not None:
            forced = query.forced[members].where((members >= 0)[..., None], torch.nan)
            forced = (forced.to(self.device) - explained).mT
        mean = system.roll(data.starts(origin, system.past(query.horizon)), drive, forced)
        variance = system.variance(query.horizon, forced)
        if "unshrunk" in self._state:
            unshrunk = moved(System(*self._state["unshrunk"]).select(groups), self.device)
            variance = variance.fmax(unshrunk.variance(query.horizon, forced))
        return torch.stack([mean[..., 0] + explained.mT, variance]).mT.cpu()

    def jackknife(self, train: Panel) -> list[Replica]:
        """On the same lags and links, in levels. A penalty or a naive weight would bias the interval."""
        train, lags = self.transform.training(train), self.system.lags
        crosses = (self.system.weights != 0) & ~torch.eye(self.members.shape[1], dtype=torch.bool)[:, None]
        short = lags[crosses.any((0, 1, 3)) & (lags == torch.arange(1, len(lags) + 1))].tolist()
        spec = LagSpec(0, max(short, default=1), tuple(lags.tolist()), self._state["covariate_lags"])
        grouping, choice = Grouping(self.members, crosses.any(2)), Candidate(spec, NO_PENALTY, 0)
        shared = {key: value for key, value in self._state.items() if key != "unshrunk"} | {"difference": 0}

        def without(deletion: Deletion) -> Replica:
            levers, effects = deletion.levers(self.levers, train, self.transform, self.device)
            system = moved(
                _fitted(train, grouping, levers, effects, choice, 1, deletion.weights, self.device), HOST
            )
            return VARReplica(
                shared | {"system": tuple(system), "levers": levers.state(), "effects": effects}, self.device
            )

        return pool.run(without, deletions(train))

    def state(self) -> State:
        return self._state
