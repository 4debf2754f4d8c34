"""A what-if question: forecasts from the last observation, without and with a scenario."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cfbench import pool, progress
from cfbench.auditing import support
from cfbench.auditing.engine import forecast_all
from cfbench.auditing.expected_paths import expected_paths
from cfbench.auditing.metrics.base import centres
from cfbench.auditing.scenario import Scenario, read_scenario
from cfbench.data.dataset import Dataset
from cfbench.data.edits import Edit, Query
from cfbench.data.limits import MAX_FORECAST_CELLS, MAX_HORIZON, MAX_SAMPLES
from cfbench.data.panel import Panel
from cfbench.data.readers import Layout, read_planned
from cfbench.errors import InputError, require_choice, require_count, require_number
from cfbench.models.interface import Forecast, Replica
from cfbench.models.transformed import observing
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
    refits: Tensor | None  # [plain and intervened, groups, series, horizon] of the model's jackknife
    notes: list[str]  # the replicas'


@dataclass(frozen=True)
class Question:
    """A scenario and a plan that have been checked against a run's data and replicas."""

    train: Panel
    query: Query
    scenario: Scenario
    replicas: Sequence[Replica]
    asking: WhatIfSettings
    notes: tuple[str, ...]

    @classmethod
    def read(
        cls,
        dataset: Dataset,
        replicas: Sequence[Replica],
        scenario: Any,
        future: Any,
        asking: WhatIfSettings,
        layout: Layout | None = None,
    ) -> Question:
        """`future` holds the planned values of known covariates. `layout` says how the data was read."""
        panel, horizon = dataset.panel, asking.horizon or dataset.horizon
        fits = len(replicas) * (len(asking.doses) - 1) + replicas[0].refits
        cells = panel.series * horizon * fits
        require_count("Series × horizon × (replicas × doses + refits)", cells, most=MAX_FORECAST_CELLS)
        checked = read_scenario(scenario, panel, horizon, layout)
        _require_answerable(checked, panel, replicas, asking)
        planned, notes = expected_paths(panel, horizon)
        if future is not None:
            planned, notes = _planned(future, dataset, planned, checked.included, layout)
        query = Query(panel, horizon, planned)
        return cls(dataset.train, query, checked, replicas, asking, (*checked.notes, *notes))

    def edits(self, plain: Tensor, dose: float = AS_WRITTEN) -> list[Edit]:
        """The target ahead is added to or multiplied as `plain` [series, horizon] forecasts it."""
        edits = [change.edit(replace(self.query, forced=plain), dose) for change in self.scenario.changes]
        return [edit for edit in support.moved(self.query, edits) if len(edit.value)]

    def forecasts(self) -> Forecasts:
        history, asking = self.query.history, self.asking
        uniforms = Uniforms.keyed(asking.seed, 0, history.ids, asking.samples, "whatif")
        with pool.workers(), progress.task("Forecasting", 3) as advance:
            everyone = observing([*self.replicas, *self.replicas[0].jackknife(self.train)], history)
            advance(1)
            replicas, refits = everyone[: len(self.replicas)], everyone[len(self.replicas) :]
            # Each replica has numbers of its own, so that sampling error shows in their spread.
            found = [
                self._under(asking.doses, replica, replace(uniforms, seed=uniforms.seed + index))
                for index, replica in enumerate(replicas)
            ]
            advance(1)
            few = replace(uniforms, samples=min(asking.samples, REFIT_SAMPLES))
            pairs = pool.run(lambda refit: centres(self._under((PLAIN, AS_WRITTEN), refit, few)), refits)
            advance(1)
        by_dose = dict(zip(asking.doses, zip(*found, strict=True), strict=True))
        notes = [note for replica in replicas for note in replica.notes]
        return Forecasts(by_dose, torch.stack(pairs, 1) if pairs else None, notes)

    def _under(self, doses: Sequence[float], replica: Replica, uniforms: Uniforms) -> list[Forecast]:
        (plain,), forecasts = forecast_all([replica], self.query, uniforms), []
        for dose in doses:
            edits = self.edits(plain.centre, dose) if dose != PLAIN else []
            (forecast,) = forecast_all([replica], self.query.edited(edits), uniforms) if edits else [plain]
            forecasts.append(forecast._replace(mean=forecast.centre, quantiles=None))
        return forecasts


def _require_answerable(
    scenario: Scenario, panel: Panel, replicas: Sequence[Replica], asking: WhatIfSettings
) -> None:
    if scenario.forces_future and not all(replica.takes_forced_values for replica in replicas):
        raise InputError(
            f"The scenario changes {panel.target} in the future, but this model takes edits only to the "
            f"history, which ends at {panel.clock.label(int(panel.ends.max()) - 1)}. "
            "To force future values, use model=var, anchored or ssm."
        )
    columns = [change.column for change in scenario.changes]
    labelled = [name for name in columns if name and panel.covariates[name].categories]
    if labelled and (len(asking.doses) > 2 or (asking.expected_sign and columns[0] in labelled)):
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
