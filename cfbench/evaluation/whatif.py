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
from cfbench.data.limits import MAX_FORECAST_CELLS, MAX_HORIZON, MAX_SAMPLES
from cfbench.data.panel import Panel
from cfbench.data.readers import Layout, read_planned
from cfbench.data.task import Dataset
from cfbench.errors import InputError, require_choice, require_count, require_number
from cfbench.evaluation import support
from cfbench.evaluation.checks.measured_refits import DIRECTIONS
from cfbench.evaluation.engine import Condition, RandomNumbers, evaluate
from cfbench.evaluation.expected_paths import expected_paths
from cfbench.evaluation.interventions.scenario import Scenario
from cfbench.evaluation.metrics.base import point_forecasts
from cfbench.evaluation.scenario_file import read_scenario
from cfbench.models.ensemble import Ensemble
from cfbench.models.interface import Forecast, Replica
from cfbench.randomness import Uniforms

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

    def __post_init__(self) -> None:
        if self.horizon is not None:
            require_count("horizon", self.horizon, most=MAX_HORIZON)
        require_count("samples", self.samples, least=2, most=MAX_SAMPLES)
        require_count("seed", self.seed, least=0)
        require_choice("expected_sign", self.expected_sign, (-1, 1, None))
        if np.ndim(self.doses) != 1:
            raise InputError(f"doses must be a list of numbers, as in [0.5,2], not {self.doses!r}.")
        for dose in self.doses:
            require_number("A dose", dose)
        object.__setattr__(self, "doses", tuple(sorted({PLAIN, AS_WRITTEN, *map(float, self.doses)})))


class Forecasts(NamedTuple):
    by_dose: Mapping[float, Sequence[Forecast]]  # each replica's, without quantiles
    edits: Sequence[Edit]  # of the scenario as written
    refits: Tensor | None  # [plain and intervened, groups, series, horizon] of the model's jackknife
    notes: Sequence[str]  # the replicas'


@dataclass(frozen=True)
class Question:
    """A scenario and a plan that have been checked against a run's data and replicas."""

    dataset: Dataset
    query: Query
    scenario: Scenario
    replicas: Sequence[Replica]
    settings: WhatIfSettings
    notes: tuple[str, ...]

    @classmethod
    def read(
        cls,
        dataset: Dataset,
        replicas: Sequence[Replica],
        scenario: Any,
        future: Any,
        settings: WhatIfSettings,
        layout: Layout | None = None,
    ) -> Question:
        """`future` holds the planned values of known covariates. `layout` says how the data was read."""
        panel, horizon = dataset.panel, settings.horizon or dataset.horizon
        fits = len(replicas) * (len(settings.doses) - 1) + (replicas[0].refits or 2 * DIRECTIONS)
        cells = panel.series * horizon * fits
        require_count("Series × horizon × (replicas × doses + refits)", cells, most=MAX_FORECAST_CELLS)
        checked = read_scenario(scenario, panel, horizon, layout)
        _require_answerable(checked, panel, replicas, settings)
        planned, notes = expected_paths(panel, horizon)
        if future is not None:
            planned, notes = _planned(future, dataset, planned, checked.included, layout)
        query = Query(panel, horizon, planned)
        return cls(dataset, query, checked, replicas, settings, (*checked.notes, *notes))

    def forecasts(self) -> Forecasts:
        settings, ensemble = self.settings, Ensemble(self.replicas)
        uniforms = Uniforms.keyed(settings.seed, 0, self.query.history.ids, settings.samples, "whatif")
        doses = [dose for dose in settings.doses if dose != PLAIN]
        with pool.workers(), progress.task("Forecasting", len(doses) + 4) as advance:

            def under(ensemble: Ensemble, doses: Sequence[float], numbers: RandomNumbers) -> list[Condition]:
                scenarios = [replace(self.scenario, dose=dose) for dose in doses]
                conditions = evaluate(ensemble, [self.query], scenarios, numbers, advance=advance)
                return list(map(_points_only, conditions))

            # Each replica has numbers of its own, so that sampling error shows in their spread.
            found = under(ensemble, doses, lambda _, replica: replace(uniforms, seed=uniforms.seed + replica))
            refits, few = (
                ensemble.jackknife(self.dataset.train),
                replace(uniforms, samples=min(settings.samples, REFIT_SAMPLES)),
            )
            advance(1)
            pairs = under(refits, [AS_WRITTEN], lambda *_: few) if refits.replicas else []
        by_dose = dict(zip([PLAIN, *doses], found, strict=True))
        return Forecasts(
            {dose: by_dose[dose].forecasts for dose in settings.doses},
            by_dose[AS_WRITTEN].edits[0],
            torch.stack([point_forecasts(one.forecasts) for one in pairs]) if pairs else None,
            found[-1].notes,
        )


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


def _planned(
    future: Any, dataset: Dataset, expected: dict[str, Tensor], included: Tensor, layout: Layout | None
) -> tuple[dict[str, Tensor], list[str]]:
    """A series that is not `included` needs no plan, and keeps its `expected` paths."""
    rows, horizon = included.nonzero()[:, 0], max((path.shape[1] for path in expected.values()), default=0)
    planned, notes = read_planned(future, dataset.panel.select(rows), horizon, layout)
    series, step = torch.cartesian_prod(rows, torch.arange(horizon)).T
    cells = [Edit(series, step, values.flatten(), name) for name, values in planned.items()]
    paths = {name: expected[name].index_copy(0, rows, values) for name, values in planned.items()}
    return paths, notes + support.out_of_range(dataset.train, cells, "The plan").notes
