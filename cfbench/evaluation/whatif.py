"""A what-if question: forecasts from the last observation, without and with a scenario."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cfbench import pool, progress
from cfbench.data.edits import Edit, Query
from cfbench.data.groups import SeriesGroups
from cfbench.data.limits import MAX_FORECAST_CELLS, MAX_HORIZON, MAX_SAMPLES
from cfbench.data.panel import Panel
from cfbench.data.readers.layout import names_in
from cfbench.errors import InputError, require_choice, require_count, require_number
from cfbench.evaluation.basis import Basis
from cfbench.evaluation.best_dose import DOSES_SEARCHED, supported_doses
from cfbench.evaluation.checks.measured_refits import DIRECTIONS
from cfbench.evaluation.engine import Condition, RandomNumbers, evaluate
from cfbench.evaluation.factor import Factor
from cfbench.evaluation.interventions.scenario import Scenario
from cfbench.evaluation.metrics.base import point_forecasts
from cfbench.evaluation.scenario_file import read_scenario
from cfbench.models.ensemble import Ensemble
from cfbench.models.interface import Forecast, Replica

PLAIN, AS_WRITTEN = 0.0, 1.0  # doses
REFIT_SAMPLES = 16  # a refit's plain and intervened paths share their noise, so few serve


@dataclass(frozen=True)
class WhatIfSettings:
    """How a scenario is put to a model; `cfbench.whatif` explains each field."""

    horizon: int | None = None
    samples: int = 100
    seed: int = 0
    expected_sign: int | None = None
    doses: Sequence[float] = ()
    by: Sequence[str] | str = ()
    times: str | None = None
    average: bool = False
    best: str | None = None

    def __post_init__(self) -> None:
        if self.horizon is not None:
            require_count("horizon", self.horizon, most=MAX_HORIZON)
        require_count("samples", self.samples, least=2, most=MAX_SAMPLES)
        require_count("seed", self.seed, least=0)
        require_choice("expected_sign", self.expected_sign, (-1, 1, None))
        require_choice("average", self.average, (True, False))
        require_choice("best", self.best, ("max", "min", None))
        object.__setattr__(self, "by", names_in(self.by))
        if np.ndim(self.doses) != 1:
            raise InputError(f"doses must be a list of numbers, as in [0.5,2], not {self.doses!r}.")
        for dose in self.doses:
            require_number("A dose", dose)
        object.__setattr__(self, "doses", tuple(sorted({PLAIN, AS_WRITTEN, *map(float, self.doses)})))


class DoseForecasts(NamedTuple):
    by_dose: Mapping[float, Sequence[Forecast]]  # each replica's, without quantiles
    edits: Sequence[Edit]  # of the scenario as written
    refits: Tensor | None  # [plain and intervened, groups, series, horizon] of the model's jackknife
    notes: Sequence[str]  # the replicas'


@dataclass(frozen=True)
class Question:
    """A scenario and a plan that have been checked against a run's data and replicas."""

    basis: Basis
    query: Query
    scenario: Scenario
    settings: WhatIfSettings
    groups: SeriesGroups | None  # of `by`
    factor: Factor | None  # of `times`
    searched: Sequence[float]  # for `best`: doses over the range that the data supports
    notes: tuple[str, ...]

    @classmethod
    def read(cls, basis: Basis, scenario: Any, future: Any, settings: WhatIfSettings) -> Question:
        """`future` holds the planned values of known covariates."""
        panel, replicas, horizon = (
            basis.dataset.panel,
            basis.replicas,
            settings.horizon or basis.dataset.horizon,
        )
        doses = len(settings.doses) - 1 + DOSES_SEARCHED * bool(settings.best)
        cells = panel.series * horizon * (len(replicas) * doses + (replicas[0].refits or 2 * DIRECTIONS))
        require_count("Series × horizon × (replicas × doses + refits)", cells, most=MAX_FORECAST_CELLS)
        checked = read_scenario(scenario, panel, horizon, basis.layout, basis.current(horizon))
        _require_answerable(checked, panel, replicas, settings)
        groups = SeriesGroups.of(panel, settings.by) if settings.by else None
        query, notes = basis.query(horizon, future, checked.included)
        factor = None if settings.times is None else Factor.read(str(settings.times), query, checked.included)
        searched = supported_doses(basis.train, query, checked) if settings.best else []
        return cls(basis, query, checked, settings, groups, factor, searched, (*checked.notes, *notes))

    def forecasts(self) -> DoseForecasts:
        settings, basis = self.settings, self.basis
        doses = sorted({*settings.doses, *self.searched} - {PLAIN})
        with pool.workers(), progress.task("Forecasting", len(doses) + 4) as advance:

            def under(ensemble: Ensemble, doses: Sequence[float], numbers: RandomNumbers) -> list[Condition]:
                scenarios = [replace(self.scenario, dose=dose) for dose in doses]
                conditions = evaluate(ensemble, [self.query], scenarios, numbers, advance=advance)
                return list(map(_points_only, conditions))

            found = under(
                Ensemble(basis.replicas), doses, basis.random_numbers(settings.seed, settings.samples)
            )
            few = basis.random_numbers(settings.seed, min(settings.samples, REFIT_SAMPLES))(0, 0)
            refits = basis.jackknife
            advance(1)
            pairs = under(refits, [AS_WRITTEN], lambda *_: few) if refits.replicas else []
        by_dose = dict(zip([PLAIN, *doses], found, strict=True))
        return DoseForecasts(
            {dose: by_dose[dose].forecasts for dose in sorted(by_dose)},
            by_dose[AS_WRITTEN].edits[0],
            torch.stack([point_forecasts(one.forecasts) for one in pairs]) if pairs else None,
            found[-1].notes,
        )

    def weights(self, dose: float) -> Tensor:
        """What the target is multiplied by under a dose [series, horizon]."""
        if self.factor is None:
            return torch.ones(1, 1, dtype=torch.float64)
        levers = tuple(change for change in self.scenario.changes if change.column)
        edited = self.query.edited(replace(self.scenario, changes=levers, dose=dose).edits(self.query))
        return self.factor.timeline(edited)[:, self.query.history.length :].nan_to_num(0.0)


def _points_only(condition: Condition) -> Condition:
    """With forecasts [series, horizon] of its one window, and without their quantiles."""
    forecasts = [
        Forecast(one.point[:, 0], None, None if one.mean_noise is None else one.mean_noise[:, 0])
        for one in condition.forecasts
    ]
    return condition._replace(forecasts=forecasts)


def _require_answerable(
    scenario: Scenario, panel: Panel, replicas: Sequence[Replica], settings: WhatIfSettings
) -> None:
    if scenario.forces_target and not all(replica.takes_forced_values for replica in replicas):
        raise InputError(
            f"The scenario changes {panel.target} in the future, but this model takes edits only to the "
            f"history, which ends at {panel.clock.label(int(panel.ends.max()) - 1)}. "
            "To force future values, use model=var, anchored or ssm."
        )
    columns = [change.column for change in scenario.changes]
    labelled = [name for name in columns if name and panel.covariates[name].categories]
    if labelled and (len(settings.doses) > 2 or (settings.expected_sign and columns[0] in labelled)):
        raise InputError(
            f"{labelled[0]!r} is categorical, so changing it has neither a dose nor a direction."
        )
