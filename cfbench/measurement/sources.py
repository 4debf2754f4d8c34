"""What is held fixed for each source of surprise: the target's own past, a lever, or an experiment."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from cfbench.data.task import Dataset
from cfbench.measurement.controls import Controls, Term
from cfbench.measurement.measured import Cause, Measured, Projection, measure
from cfbench.measurement.variables import Variable

MOST_STEPS = 96
MOST_LEVERS, MOST_FOLLOWERS = 16, 8
RESPONDS = 4.0  # the |t| from which a covariate counts as moved by a surprise in another column
STRONG_INSTRUMENT = 10.0  # first-stage F (Staiger and Stock 1997)


class Finding(NamedTuple):
    """What the data shows of one lever, or of the target's last value."""

    variable: Variable
    source: Literal["surprise", "experiment"]
    measured: Measured | Cause
    along: Sequence[Variable] = ()  # the other covariates that move after the surprise


class Sources:
    """A dataset's measured effects. They use its test windows too, so none of them may reach a model.

    Other known covariates are held fixed over the horizon, unless they follow the target. Their later values
    then tell of the outcome, and holding them would bias the effect. So they move, in the data and the model.
    """

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, panel = dataset, dataset.panel
        self.steps = min(dataset.horizon, MOST_STEPS)
        self.controls, self.target = Controls(panel, self.steps), Variable.target(panel)
        self.known, self.past = Variable.with_role(panel, "known"), Variable.with_role(panel, "past")
        self._of_levers: dict[Variable, Finding] = {}

    def all(self) -> list[Finding]:
        return [*self.experiments, *map(self.of_lever, self.known[:MOST_LEVERS]), self.of_own_past]

    def of_columns(self, columns: Sequence[str | None]) -> list[Finding]:
        """None stands for the target."""
        levers = [lever for lever in self.known if lever.column in columns]
        experiments = [one for one in self.experiments if one.variable in levers] if levers else []
        return [*experiments, *map(self.of_lever, levers), *([self.of_own_past] if None in columns else [])]

    @cached_property
    def experiments(self) -> list[Finding]:
        return [self._of_experiment(Variable.of(*item)[0]) for item in self.dataset.instruments.items()]

    @cached_property
    def of_own_past(self) -> Finding:
        """A policy sets the first step's levers before the outcome, so those can be held."""
        free = [lever for lever in self.known if not lever.discrete][:MOST_FOLLOWERS] * (self.steps > 1)
        terms = [*self.controls.past(self.target, 2), *self._beside(self.known, dict.fromkeys(free, 1))]
        measured = measure(self.controls, Projection(self.target, -1, terms, self.target, free))
        return Finding(self.target, "surprise", measured, _responding(measured, free))

    def best(self, variable: Variable) -> Finding:
        """The experiment, where that could be measured, and else the surprises."""
        if variable.column is None:
            return self.of_own_past
        measured = (one for one in self.experiments if isinstance(one.measured, Measured))
        return next((one for one in measured if one.variable is variable), None) or self.of_lever(variable)

    def of_lever(self, lever: Variable) -> Finding:
        if lever not in self._of_levers:
            self._of_levers[lever] = self._of_surprises(lever)
        return self._of_levers[lever]

    def _of_surprises(self, lever: Variable) -> Finding:
        others = [other for other in self.known if other is not lever]
        along = [other for other in self.of_own_past.along if other is not lever] if others else []
        # The categories of one column exclude each other, so a sibling's later values tell the lever's.
        first_only = [*along, *(other for other in others if other.column == lever.column)]
        terms = [*self._history(lever), *self._beside(others, dict.fromkeys(first_only, 1))]
        measured = measure(self.controls, Projection(lever, 0, terms, self.target, [lever, *along]))
        return Finding(lever, "surprise", measured, along)

    def _of_experiment(self, instrument: Variable) -> Finding:
        """The lever is the known covariate that the instrument moves most surely."""

        def after(levers: list[Variable], held: list[Variable]) -> Measured | Cause:
            terms = self._history(instrument, levers[0])
            terms += self._beside([*levers[1:], *held], dict.fromkeys(levers, 0))
            return measure(
                self.controls, Projection(instrument, 0, terms, self.target, [*levers, instrument])
            )

        levers = self.known[:MOST_LEVERS]
        measured = after(levers, [])
        if isinstance(measured, str):
            return Finding(levers[0], "experiment", measured)
        lever = max(levers, key=measured.path_scores.__getitem__)
        if measured.path_scores[lever] ** 2 < STRONG_INSTRUMENT:
            return Finding(lever, "experiment", "weak_instrument")
        moving = {*_responding(measured, levers), *(self.of_own_past.along if levers[1:] else ())}
        along = [other for other in levers if other in moving and other is not lever]
        if len(levers) > 1:
            measured = after([lever, *along], [other for other in self.known if other not in (lever, *along)])
        return Finding(lever, "experiment", measured, [other for other in along if not other.discrete])

    def _history(self, *variables: Variable) -> list[Term]:
        return [term for variable in (self.target, *variables) for term in self.controls.past(variable, 1)]

    def _beside(self, known: Sequence[Variable], ahead: dict[Variable, int]) -> list[Term]:
        """The past covariates, and these known ones: over the horizon, or for so many steps `ahead`."""
        steps = dict.fromkeys(self.past, 0) | {lever: ahead.get(lever, self.steps) for lever in known}
        return [term for one, count in steps.items() for term in self.controls.beside(one, len(steps), count)]


def _responding(measured: Measured | Cause, levers: Sequence[Variable]) -> list[Variable]:
    return [] if isinstance(measured, str) else [v for v in levers if measured.path_scores[v] > RESPONDS]
