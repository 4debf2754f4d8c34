"""The VAR as a forecaster: a form chosen on validation windows, and replicas from a Bayesian bootstrap."""

from __future__ import annotations

import torch
from torch import Tensor

from cfbench import pool
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import InputError, require_choice, require_count, require_number
from cfbench.models import summaries
from cfbench.models.covariates import Coding
from cfbench.models.interface import Forecast, Forecaster, Plan, Replica, State, Training
from cfbench.models.seasons import usable_season
from cfbench.models.var.groups import Grouped, Scaling, members_of
from cfbench.models.var.regression import MAX_ROWS, Regression
from cfbench.models.var.selection import Choice, Options, choose
from cfbench.randomness import Uniforms, stream
from cfbench.theory.linear_system import System

VALUES_PER_CHUNK = 2_000_000


class VAR(Forecaster):
    """Settings left at None are chosen on validation windows.

    `difference` is the lag of the differences to model, or 0 for levels. `cross` says whether aligned series
    drive each other, in groups of `group_size`. `log` models the logarithm of positive data.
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
        self.options = Options(order, difference, penalty, group_size, cross, log)

    def fit(self, train: Panel, plan: Plan) -> list[Replica]:
        self._require_fittable(train)
        coding, season = Coding.learn(train, ("known", "past")), usable_season(train)
        choice = choose(train, plan.horizon, coding, self.options)
        members, scaling = members_of(train, choice.group_size), Scaling.learn(train, choice.log)

        def fit_groups(groups: slice) -> list[System]:
            data = Grouped.of(Query(train, 0), members[groups], scaling, coding, season)
            regression = Regression(data, choice.form)
            if plan.replicas == 1:
                return [regression.fit(choice.penalty, plan.horizon)]
            # Weights on blocks of rows keep the lags intact, which resampling the series would not.
            block = torch.arange(regression.rows.shape[-1]) // season
            draws = torch.empty(plan.replicas, len(data.values), int(block[-1]) + 1, dtype=torch.float64)
            draws.exponential_(generator=stream(plan.seed, "bootstrap", groups.start))
            return [regression.fit(choice.penalty, plan.horizon, weights[:, block]) for weights in draws]

        regressors = len(choice.form.lags) + members.shape[1] * choice.form.order + 2 * len(coding.columns)
        per_group = members.shape[1] * (min(train.length, MAX_ROWS) * regressors + train.length)
        parts = pool.run(fit_groups, pool.chunks(len(members), VALUES_PER_CHUNK // per_group))
        shared = {
            "members": members,
            "scaling": tuple(scaling),
            "coding": coding.state(),
            "season": season,
            "difference": choice.form.difference,
            "non_negative": summaries.never_negative(train),
            "notes": _notes(train, choice),
        }
        return [VARReplica({**shared, "system": _joined(systems)}) for systems in zip(*parts, strict=True)]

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


def _joined(systems: tuple[System, ...]) -> tuple[Tensor, ...]:
    return systems[0].lags, *(torch.cat(field) for field in list(zip(*systems, strict=True))[1:])


def _notes(train: Panel, choice: Choice) -> tuple[str, ...]:
    form = choice.form
    modelled = f"differences over {form.difference} step(s)" if form.difference else "levels"
    grouping = "each series alone" if choice.group_size == 1 else f"groups of {choice.group_size} series"
    notes = [
        f"VAR: order {form.order} and {len(form.lags) - form.order} seasonal lags, on {modelled}"
        f"{' of logs' if choice.log else ''}, for {grouping}; penalty {choice.penalty:g}."
    ]
    if any(covariate.role == "static" for covariate in train.covariates.values()):
        notes.append("VAR does not use static covariates: each series has its own intercept instead.")
    return tuple(notes)


class VARReplica(Replica):
    takes_forced_values = True
    forced_values_note = "A VAR leaves out same-period effects: a forced value acts from the next step on."

    def __init__(self, state: State) -> None:
        self._state, self.notes = state, state["notes"]
        self.members: Tensor = state["members"]  # [groups, members] rows of the panel; -1 pads
        self.system, self.scaling = System(*state["system"]), Scaling(*state["scaling"])
        self.coding = Coding.restore(state["coding"])

    def forecast(self, query: Query, uniforms: Uniforms) -> Forecast:
        size = self.members.shape[1]
        per_group = size * (query.history.length + size * (self.system.reach + query.horizon))
        chunks = pool.chunks(len(self.members), VALUES_PER_CHUNK // per_group)
        moments = torch.cat(pool.run(lambda groups: self._moments(query, groups), chunks), 1).flatten(1, 2)
        mean, variance = moments[:, self.members.flatten().argsort()[-query.history.series :]]
        unit = self.scaling.deviation[:, None]
        mean, deviation = self.scaling.centre[:, None] + unit * mean, unit * variance.sqrt()
        forecast = (summaries.gaussian if self.scaling.log_floor is None else summaries.log_gaussian)(
            mean, deviation
        )
        return forecast.not_below_zero() if self._state["non_negative"] else forecast

    def _moments(self, query: Query, groups: slice) -> Tensor:
        """Scaled mean and variance [2, groups, members, horizon]."""
        members, system = self.members[groups], self.system.select(groups)
        data = Grouped.of(query, members, self.scaling, self.coding, self._state["season"])
        origin = torch.tensor([query.history.length])
        drive = system.drive(data.covariates_from(origin, query.horizon, self._state["difference"]))
        forced = None
        if query.forced is not None:
            forced = self.scaling.apply(query.forced[members], members).mT.where(
                (members >= 0)[:, None], torch.nan
            )
        mean, variance = system.forecast(data.starts(origin, system.reach), drive, forced)
        return torch.stack([mean[..., 0], variance]).mT

    def state(self) -> State:
        return self._state
