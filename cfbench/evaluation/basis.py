"""What a forecast or a what-if answer rests on: a fitted model, and the history from which it is asked."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cfbench.data import rivals
from cfbench.data.edits import Edit, Query
from cfbench.data.panel import Panel
from cfbench.data.readers import Layout, read_planned, read_table
from cfbench.data.readers.newer import with_newer
from cfbench.data.readers.times import ticks_on
from cfbench.data.task import Dataset
from cfbench.data.windows import share_last_date
from cfbench.errors import InputError
from cfbench.evaluation import support
from cfbench.evaluation.engine import RandomNumbers
from cfbench.evaluation.expected_paths import expected_paths
from cfbench.measurement.sources import Sources
from cfbench.models.ensemble import Ensemble
from cfbench.models.extended import ExtendedReplica
from cfbench.models.external.leakage import unseen
from cfbench.models.interface import Forecaster, Replica, Training
from cfbench.preprocessing.notes import which
from cfbench.randomness import Uniforms


@dataclass(frozen=True)
class Basis:
    dataset: Dataset  # its whole panel is the history
    train: Panel  # what the replicas learnt from, with the same series
    replicas: Sequence[Replica]
    layout: Layout | None = None  # how the data was read, which the user's other tables follow
    recorded: Panel | None = None  # the data that goes on after a past origin
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()

    def moved(
        self,
        data: Any,
        layout: Layout | None,
        origin: Any,
        model: Callable[[], Forecaster],
        training: Training,
    ) -> Basis:
        """With newer `data`, read by `layout`, and ending at the date `origin`. Either may be None."""
        if data is None and origin is None:
            return self
        dataset, notes = self.dataset, list[str]()
        panel = replace(dataset.panel, covariates={**dataset.panel.covariates, **dataset.instruments})
        if data is not None:
            panel, notes = with_newer(panel.without_rivals(), data, layout)
            panel = rivals.with_rivals(
                share_last_date(panel, dataset.horizon), rivals.rivalries(dataset.panel)
            )
        recorded = panel
        if origin is not None:
            panel = _until(panel, origin, self.layout)
        rows = torch.from_numpy(pd.Index(self.train.ids).get_indexer(panel.ids))
        portable = all(replica.serves_any_series for replica in self.replicas)
        needed = panel.observed.any(1) | ((rows >= 0) & (not portable))
        notes += [f"Left out, as they had not begun: {which(panel, ~needed)}."] * (not needed.all())
        kept = needed.nonzero()[:, 0]
        panel, recorded, rows = panel.select(kept), recorded.select(kept), rows[kept]

        instruments = {name: panel.covariates[name] for name in dataset.instruments}
        panel = _with_columns(panel, self.train)
        # Newer data may add categories, after those of training.
        known = {
            name: replace(c, categories=panel.covariates[name].categories)
            for name, c in self.train.covariates.items()
        }
        train, replicas, is_new = replace(self.train, covariates=known), self.replicas, rows < 0
        if panel.ids != train.ids:
            ends = train.ends[rows].where(~is_new, panel.ends)
            train = _with_columns(recorded, self.train).ending_at(ends, recorded.length)
        if is_new.any():
            notes.append(f"New to the model: {which(panel, is_new)}.")
            if not portable:
                replicas = ExtendedReplica.of(
                    model(), replicas, self.train, panel, is_new, dataset.horizon, training
                )
        moved = Dataset(dataset.name, panel, dataset.horizon, 0, instruments=instruments)
        if origin is None:
            return Basis(moved, train, replicas, self.layout, notes=notes)
        return Basis(moved, train, replicas, self.layout, recorded, notes, _hindsight(panel, train, replicas))

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.dataset)

    @cached_property
    def jackknife(self) -> Ensemble:
        return Ensemble(self.replicas).jackknife(self.train)

    def current(self, horizon: int) -> Tensor:
        """[series]: not discontinued. One that ended a horizon ago would be forecast for past dates alone."""
        panel, ends = self.dataset.panel, self.dataset.panel.ends.sort().values
        present = ends[-2 if panel.series > 2 else -1]  # one series that runs on does not end the others
        return ((panel.ends > present - horizon) | (not panel.clock.shared)) & panel.observed.any(1)

    def left_out(self, included: Tensor, advice: str = "") -> list[str]:
        """`advice` says how to include a series that has ended."""
        panel = self.dataset.panel
        last, started = panel.clock.label(int(panel.ends[included].max()) - 1), panel.observed.any(1)
        reasons = [(f"ended before {last}", started & ~included, advice), ("had not begun", ~started, "")]
        return [
            f"Left out, as they {why}: {which(panel, rows)}.{more}"
            for why, rows, more in reasons
            if rows.any()
        ]

    def query(self, horizon: int, future: Any, included: Tensor) -> tuple[Query, list[str]]:
        """The plain question, and notes. `future` plans the known covariates of the series `included`."""
        panel = self.dataset.panel
        planned, notes = expected_paths(panel.without_rivals(), horizon)
        if future is not None:
            planned, notes = self._planned(future, planned, horizon, included)
        elif self.recorded is not None and planned:
            ahead = self.recorded.ending_at(panel.ends + horizon, horizon).covariates
            planned = {
                name: ahead[name].values.where(~ahead[name].values.isnan(), path)
                for name, path in planned.items()
            }
            notes = ["After the origin, known covariates take their recorded values where there are some."]
        return rivals.with_rivals_ahead(Query(panel, horizon, planned)), [*self.notes, *notes]

    def random_numbers(self, seed: int, samples: int) -> RandomNumbers:
        """Each replica has its own, so that sampling error shows in their spread."""
        uniforms = Uniforms.keyed(seed, 0, self.dataset.panel.ids, samples, "whatif")
        return lambda _, replica: replace(uniforms, seed=uniforms.seed + replica)

    def _planned(
        self, future: Any, expected: Mapping[str, Tensor], horizon: int, included: Tensor
    ) -> tuple[dict[str, Tensor], list[str]]:
        """A series that is not `included` needs no plan, and keeps its `expected` paths."""
        rows = included.nonzero()[:, 0]
        planned, notes = read_planned(
            future, self.dataset.panel.without_rivals().select(rows), horizon, self.layout
        )
        series, step = torch.cartesian_prod(rows, torch.arange(horizon)).T
        cells = [Edit(series, step, values.flatten(), name) for name, values in planned.items()]
        paths = {name: expected[name].index_copy(0, rows, values) for name, values in planned.items()}
        return paths, notes + support.out_of_range(self.train, cells, "The plan").notes


def _with_columns(panel: Panel, like: Panel) -> Panel:
    return replace(panel, covariates={name: panel.covariates[name] for name in like.covariates})


def _until(panel: Panel, origin: Any, layout: Layout | None) -> Panel:
    """A day or a month ends with its last step."""
    table = replace(read_table(pd.DataFrame({"origin": [str(origin)]}), layout), name="origin")
    first, last = int((panel.ends - panel.length + panel.first_observed()).min()), int(panel.ends.max()) - 1
    tick = ticks_on(table, ["origin"], panel.clock, np.arange(first, last + 1), periods=True)[1, 0]
    if not first < tick <= last:
        start, end = map(panel.clock.label, (first, last))
        raise InputError(f"origin must lie within the data: after {start}, and up to {end}.")
    ends = panel.ends.clamp(max=int(tick) + 1)
    return panel.ending_at(ends, panel.length - int((panel.ends - ends).min()))


def _hindsight(history: Panel, train: Panel, replicas: Sequence[Replica]) -> list[str]:
    origin, until = (history.clock.label(int(one.ends.max()) - 1) for one in (history, train))
    if train.ends.max() > history.ends.max():
        return [f"The model was trained on data up to {until}, so it has seen what followed {origin}."]
    ahead = history.ending_at(history.ends + 1, 1)
    if not all(unseen(ahead, replica.trained_until).all() for replica in replicas):
        return [f"The model came trained, and may have seen what followed {origin}."]
    return []
