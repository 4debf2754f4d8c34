"""The VAR as a forecaster: a form chosen on validation windows, and replicas from a Bayesian bootstrap."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from cfbench import pool
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import InputError, require_choice, require_count, require_number, require_share
from cfbench.models.interface import Forecaster, Plan, Replica, State, Training
from cfbench.models.jackknife import GROUPS, Deletion, deletions
from cfbench.models.links import LINK_LAGS, Links, unscreened_note
from cfbench.models.transformed import Prediction, TransformedReplica
from cfbench.models.var.groups import MAX_ROWS, Grouped, Grouping
from cfbench.models.var.regression import LagSpec, RidgeRegression
from cfbench.models.var.selection import LIGHT_PENALTY, Choice, Options, choose
from cfbench.preprocessing.levers import Levers
from cfbench.preprocessing.seasons import usable_season
from cfbench.preprocessing.target import Encoded, TargetTransform
from cfbench.randomness import Uniforms, block_weights, stream
from cfbench.theory.linear_system import System

VALUES_PER_CHUNK = 2_000_000
NO_PENALTY = 1e-9


class VAR(Forecaster):
    """Settings left at None are chosen on validation windows.

    `difference` is the lag of the differences to model, or 0 for levels. Series that the data links share a
    group of up to `group_size`; with `cross`, all in a group drive each other, and without it none do. `log`
    models the logarithm. `hedge` is the share of each step that just repeats the last season.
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
    ) -> None:
        if order is not None:
            require_count("model.order", order, most=200)
        if difference is not None:
            require_count("model.difference", difference, least=0)
        if penalty is not None:
            require_number("model.penalty", penalty, positive=True)
        require_count("model.group_size", group_size, most=64)
        require_choice("model.cross", cross, (None, True, False))
        require_choice("model.log", log, (None, True, False))
        if hedge is not None:
            require_share("model.hedge", hedge)
        self.options = Options(order, difference, penalty, hedge)
        self.group_size, self.cross, self.log = group_size, cross, log

    def fit(self, train: Panel, plan: Plan) -> list[Replica]:
        self._require_fittable(train)
        transform, train = TargetTransform.fit(train, self.log, "never" if self.options.hedge else "fixed")
        levers, season = Levers.learn(train, transform), usable_season(train)
        effects = levers.effects(train, transform)
        groupings, links = self._groupings(levers.without(train, effects))
        choice = choose(train, transform, levers, groupings, plan.horizon, self.options)
        grouping = groupings[choice.grouping]

        def bootstrap(key: int, groups: int, steps: int) -> Sequence[Tensor | None]:
            """Each replica's weights [groups, steps]."""
            if plan.replicas == 1:
                return [None]
            return list(
                block_weights((plan.replicas, groups), steps, season, stream(plan.seed, "bootstrap", key))
            )

        def fit_groups(groups: slice) -> list[System]:
            """Each replica's fit. Then, if the penalty is heavy, one with a light penalty.

            Ridge shrinks the impulse responses, so its forecast variance would be too small.
            """
            regression = _regression(train, grouping.select(groups), levers, effects, choice.form)
            draws = bootstrap(groups.start, len(regression.rows), regression.rows.shape[-1])
            fits = [regression.fit(choice.penalty, plan.horizon, weights) for weights in draws]
            return (
                [*fits, regression.fit(LIGHT_PENALTY, plan.horizon)]
                if choice.penalty > LIGHT_PENALTY
                else fits
            )

        shared = {
            "members": grouping.members,
            "transform": transform.state(),
            "levers": levers.state(),
            "season": season,
            "difference": choice.form.difference,
            "linger": choice.form.linger,
            "notes": _notes(train, choice, grouping, links, self.group_size) + levers.notes(),
        }
        if levers.usual.shape[1]:
            # Series often share their promotions and their luck, so all get the same weights:
            # independent ones would make an effect summed over series look far surer than it is.
            draws = bootstrap(0, 1, train.length)
            found = [effects if one is None else levers.effects(train, transform, one) for one in draws]
            systems = [
                _fitted(train, grouping, levers, own, choice, plan.horizon, weights)
                for own, weights in zip(found, draws, strict=True)
            ]
        else:
            parts = pool.run(fit_groups, _chunks(train, grouping, levers, choice.form))
            systems, found = list(map(System.joined, zip(*parts, strict=True))), [effects] * plan.replicas
            if len(systems) > plan.replicas:
                shared["lighter"] = tuple(systems.pop())
        if choice.hedge:
            systems = [
                one.hedged(choice.hedge * grouping.shrunk(), season).as_unsure_as(one, plan.horizon)
                for one in systems
            ]
        return [
            VARReplica(shared | {"system": tuple(system), "effects": own})
            for system, own in zip(systems, found, strict=True)
        ]

    def restore(self, state: State, training: Training) -> Replica:
        return VARReplica(state)

    def _groupings(self, train: Panel) -> tuple[list[Grouping], Links]:
        """A link helps few series for few steps, so it stays unless validation is clearly against it."""
        lags = 0 if self.cross is False else min(self.options.order or LINK_LAGS, LINK_LAGS)
        links, groupings = Links.find(train, lags), [Grouping.alone(train.series)]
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


def _chunks(train: Panel, grouping: Grouping, levers: Levers, form: LagSpec) -> list[slice]:
    (groups, size), features = grouping.members.shape, levers.usual.shape[1]
    regressors = len(form.lags) + int(grouping.drives.sum(-1).max()) * form.order + 3 * features
    per_group = size * (min(train.length, MAX_ROWS) * regressors + train.length * (1 + features))
    return pool.chunks(groups, VALUES_PER_CHUNK // per_group)


def _regression(
    train: Panel, grouping: Grouping, levers: Levers, effects: Tensor, form: LagSpec
) -> RidgeRegression:
    data = Grouped.of(Query(train, 0), grouping.members, levers, effects, usable_season(train))
    return RidgeRegression(data, form, grouping)


def _fitted(
    train: Panel,
    grouping: Grouping,
    levers: Levers,
    effects: Tensor,
    choice: Choice,
    horizon: int,
    weights: Tensor | None,
) -> System:
    """With the steps of all series weighted alike, by [1, time]."""

    def fit_groups(groups: slice) -> System:
        regression = _regression(train, grouping.select(groups), levers, effects, choice.form)
        latest = None if weights is None else weights[:, -regression.rows.shape[-1] :]
        return regression.fit(choice.penalty, horizon, latest)

    return System.joined(pool.run(fit_groups, _chunks(train, grouping, levers, choice.form)))


def _notes(train: Panel, choice: Choice, grouping: Grouping, links: Links, most: int) -> tuple[str, ...]:
    form, count = choice.form, int(grouping.drives.sum())
    modelled = f"differences over {form.difference} step(s)" if form.difference else "levels"
    notes = [
        f"VAR: order {form.order} and {len(form.lags) - form.order} seasonal lags, on {modelled}, "
        f"{f'with {count:,} possible link(s) between series' if count else 'for each series alone'}; "
        f"penalty {choice.penalty:g}{f'; hedge {choice.hedge:g}' if choice.hedge else ''}.",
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

    def __init__(self, state: State) -> None:
        super().__init__(TargetTransform.restore(state["transform"]), state["notes"])
        self._state, self.system, self.levers = (
            state,
            System(*state["system"]),
            Levers.restore(state["levers"]),
        )
        self.members: Tensor = state["members"]  # [groups, members] rows of the panel; -1 pads

    def predict(self, encoded: Encoded, uniforms: Uniforms) -> Prediction:
        query, size = encoded.query, self.members.shape[1]
        values = query.history.length * (1 + self.levers.usual.shape[1])
        per_group = size * (values + size * (len(self.system.past(query.horizon)) + query.horizon))
        chunks = pool.chunks(len(self.members), VALUES_PER_CHUNK // per_group)
        moments = torch.cat(pool.run(lambda groups: self._moments(query, groups), chunks), 1).flatten(1, 2)
        mean, variance = moments[:, self.members.flatten().argsort()[-query.history.series :]]
        return Prediction.gaussian(mean, variance.sqrt(), encoded.log_scale)

    def _moments(self, query: Query, groups: slice) -> Tensor:
        """Standardised mean and variance [2, groups, members, horizon]."""
        members, system = self.members[groups], self.system.select(groups)
        season, difference, linger = (self._state[key] for key in ("season", "difference", "linger"))
        data = Grouped.of(query, members, self.levers, self._state["effects"], season)
        explained, origin = data.explained[..., query.history.length :], torch.tensor([query.history.length])
        drive = system.drive(data.covariates_from(origin, query.horizon, difference, linger))
        forced = None
        if query.forced is not None:
            forced = (query.forced[members] - explained).mT.where((members >= 0)[:, None], torch.nan)
        mean, variance = system.forecast(data.starts(origin, system.past(query.horizon)), drive, forced)
        if "lighter" in self._state:
            variance = variance.fmax(
                System(*self._state["lighter"]).select(groups).variance(query.horizon, forced)
            )
        return torch.stack([mean[..., 0] + explained.mT, variance]).mT

    def jackknife(self, train: Panel) -> list[Replica]:
        """On the same lags and links, in levels. A penalty or a hedge would bias the interval."""
        train, lags = self.transform.training(train), self.system.lags
        crosses = (self.system.weights != 0) & ~torch.eye(self.members.shape[1], dtype=torch.bool)[:, None]
        short = lags[crosses.any((0, 1, 3)) & (lags == torch.arange(1, len(lags) + 1))].tolist()
        form = LagSpec(0, max(short, default=1), tuple(lags.tolist()), self._state["linger"])
        grouping, choice = Grouping(self.members, crosses.any(2)), Choice(form, NO_PENALTY, 0)
        shared = {key: value for key, value in self._state.items() if key != "lighter"} | {"difference": 0}

        def without(deletion: Deletion) -> Replica:
            levers, effects = deletion.levers(self.levers, train, self.transform)
            system = _fitted(train, grouping, levers, effects, choice, 1, deletion.weights)
            return VARReplica(
                shared | {"system": tuple(system), "levers": levers.state(), "effects": effects}
            )

        return pool.run(without, deletions(train))

    def state(self) -> State:
        return self._state
