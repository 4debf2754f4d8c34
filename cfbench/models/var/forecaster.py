"""The VAR as a forecaster: a form chosen on validation windows, and replicas from a Bayesian bootstrap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench import pool
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import InputError, require_choice, require_count, require_number, require_share
from cfbench.models import logarithms, summaries
from cfbench.models.interface import Forecast, Forecaster, Plan, Replica, State, Training
from cfbench.models.seasons import usable_season
from cfbench.models.var.groups import MAX_ROWS, Grouped, Scaling, members_of
from cfbench.models.var.levers import Levers
from cfbench.models.var.regression import Regression
from cfbench.models.var.selection import Choice, Options, choose
from cfbench.randomness import Uniforms, block_weights, stream
from cfbench.theory.linear_system import System

VALUES_PER_CHUNK = 2_000_000
LIGHT_PENALTY = 1e-4


class Fit(NamedTuple):
    system: System
    effects: Tensor  # [groups, members, features] of the covariates, on their own step


class VAR(Forecaster):
    """Settings left at None are chosen on validation windows.

    `difference` is the lag of the differences to model, or 0 for levels. `cross` says whether aligned series
    drive each other, in groups of `group_size`. `log` models the logarithm of positive data. `hedge` is
    the share of each step that just repeats the last season.
    """

    replicas_differ_by = "bootstrap weights"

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
        self.options = Options(order, difference, penalty, group_size, cross, log, hedge)

    def fit(self, train: Panel, plan: Plan) -> list[Replica]:
        self._require_fittable(train)
        choice, season = choose(train, plan.horizon, self.options), usable_season(train)
        members, scaling = members_of(train, choice.group_size), Scaling.learn(train, choice.log)
        levers = Levers.learn(train, choice.log)
        features = levers.usual.shape[1]

        def bootstrap(key: int, groups: int, steps: int) -> Sequence[Tensor | None]:
            """Each replica's weights [groups, steps]."""
            if plan.replicas == 1:
                return [None]
            return list(
                block_weights((plan.replicas, groups), steps, season, stream(plan.seed, "bootstrap", key))
            )

        def fit_groups(groups: slice) -> tuple[list[Fit], System | None]:
            """Each replica's fit, and one with a light penalty, whose intervals are the least.

            A penalty damps the shocks' echoes, but not the true ones.
            """
            data = Grouped.of(Query(train, 0), members[groups], scaling, levers, season)
            if not features:
                regression = Regression(data, choice.form)
                none = data.effects(scaling, members[groups], season)
                draws = bootstrap(groups.start, len(data.values), regression.rows.shape[-1])
                lighter = (
                    regression.fit(LIGHT_PENALTY, plan.horizon) if choice.penalty > LIGHT_PENALTY else None
                )
                return [Fit(regression.fit(choice.penalty, plan.horizon, w), none) for w in draws], lighter
            # Series often share their promotions and their luck, so all get the same weights:
            # independent ones would make an effect summed over series look far surer than it is.
            fits = []
            for weights in bootstrap(0, 1, train.length):
                effects = data.effects(scaling, members[groups], season, weights)
                regression = Regression(data.without(effects, season)[0], choice.form)
                latest = None if weights is None else weights[:, -regression.rows.shape[-1] :]
                fits.append(Fit(regression.fit(choice.penalty, plan.horizon, latest), effects))
            return fits, None

        regressors = len(choice.form.lags) + members.shape[1] * choice.form.order + 3 * features
        per_group = members.shape[1] * (
            min(train.length, MAX_ROWS) * regressors + train.length * (1 + features)
        )
        chunks = pool.chunks(len(members), VALUES_PER_CHUNK // per_group)
        parts, lighter = zip(*pool.run(fit_groups, chunks), strict=True)
        shared = {
            "members": members,
            "scaling": tuple(scaling),
            "levers": levers.state(),
            "season": season,
            "difference": choice.form.difference,
            "linger": choice.form.linger,
            "non_negative": summaries.never_negative(train),
            "notes": _notes(train, choice) + levers.coding.notes(),
        }
        if lighter[0]:
            shared["lighter"] = tuple(System.joined(lighter))
        states = (_joined(fits, choice.hedge, season, plan.horizon) for fits in zip(*parts, strict=True))
        return [VARReplica(shared | state) for state in states]

    def restore(self, state: State, training: Training) -> Replica:
        return VARReplica(state)

    def _require_fittable(self, train: Panel) -> None:
        reach = (self.options.order or 1) + (self.options.difference or 0)
        if reach >= train.length:
            raise InputError(
                f"model.order and model.difference reach {reach} steps back, but training has only "
                f"{train.length}. Lower them."
            )
        if self.options.log and (train.values <= 0)[train.observed].any():
            raise InputError("model.log needs values above 0, and the data has others.")


def _joined(fits: Sequence[Fit], hedge: float, season: int, horizon: int) -> State:
    systems, effects = zip(*fits, strict=True)
    hedged = [one.hedged(hedge, season).as_unsure_as(one, horizon) for one in systems] if hedge else systems
    return {"system": tuple(System.joined(hedged)), "effects": torch.cat(effects)}


def _notes(train: Panel, choice: Choice) -> tuple[str, ...]:
    form = choice.form
    modelled = f"differences over {form.difference} step(s)" if form.difference else "levels"
    grouping = "each series alone" if choice.group_size == 1 else f"groups of {choice.group_size} series"
    notes = [
        f"VAR: order {form.order} and {len(form.lags) - form.order} seasonal lags, on {modelled}"
        f"{' of logs' if choice.log else ''}, for {grouping}; penalty {choice.penalty:g}"
        f"{f'; hedge {choice.hedge:g}' if choice.hedge else ''}."
    ]
    roles = {covariate.role for covariate in train.covariates.values()}
    if roles - {"static"}:
        notes.append(f"In the VAR, a covariate acts on its own step if known, and on {form.linger} more.")
    if "static" in roles:
        notes.append(
            "The VAR uses static covariates only to tell which series respond alike to the known ones."
            if "known" in roles
            else "The VAR does not use static covariates here: each series has its own intercept instead."
        )
    return tuple(notes)


class VARReplica(Replica):
    takes_forced_values = True
    forced_values_note = "A VAR leaves out same-period effects: a forced value acts from the next step on."

    def __init__(self, state: State) -> None:
        self._state, self.notes = state, state["notes"]
        self.members: Tensor = state["members"]  # [groups, members] rows of the panel; -1 pads
        self.system, self.scaling = System(*state["system"]), Scaling(*state["scaling"])
        self.levers = Levers.restore(state["levers"])

    def forecast(self, query: Query, uniforms: Uniforms) -> Forecast:
        size = self.members.shape[1]
        values = query.history.length * (1 + self.levers.usual.shape[1])
        per_group = size * (values + size * (len(self.system.past(query.horizon)) + query.horizon))
        chunks = pool.chunks(len(self.members), VALUES_PER_CHUNK // per_group)
        moments = torch.cat(pool.run(lambda groups: self._moments(query, groups), chunks), 1).flatten(1, 2)
        mean, variance = moments[:, self.members.flatten().argsort()[-query.history.series :]]
        unit = self.scaling.deviation[:, None]
        mean, deviation = self.scaling.centre[:, None] + unit * mean, unit * variance.sqrt()
        if self.scaling.log_floor is None:
            forecast = summaries.gaussian(mean, deviation)
        else:
            forecast = logarithms.capped(summaries.log_gaussian(mean, deviation), query)
        return forecast.not_below_zero() if self._state["non_negative"] else forecast

    def _moments(self, query: Query, groups: slice) -> Tensor:
        """Scaled mean and variance [2, groups, members, horizon]."""
        members, system = self.members[groups], self.system.select(groups)
        season, difference, linger = (self._state[key] for key in ("season", "difference", "linger"))
        data = Grouped.of(query, members, self.scaling, self.levers, season)
        data, explained = data.without(self._state["effects"][groups], season)
        explained = explained[..., query.history.length :]
        origin = torch.tensor([query.history.length])
        drive = system.drive(data.covariates_from(origin, query.horizon, difference, linger))
        forced = None
        if query.forced is not None:
            forced = self.scaling.apply(query.forced[members], members) - explained
            forced = forced.mT.where((members >= 0)[:, None], torch.nan)
        mean, variance = system.forecast(data.starts(origin, system.past(query.horizon)), drive, forced)
        if "lighter" in self._state:
            variance = variance.fmax(
                System(*self._state["lighter"]).select(groups).variance(query.horizon, forced)
            )
        return torch.stack([mean[..., 0] + explained.mT, variance]).mT

    def state(self) -> State:
        return self._state
