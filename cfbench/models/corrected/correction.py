"""What a correction holds: each lever's measured effect β, and a regression for its expected path ā.

    forecast = f(ā) × exp(Σ_k β_k (a_{t+h−k} − ā_{t+h−k}))

Outside logarithms the sum is added. The forecaster f sees only ā, which is what the history foretells, so it
is asked what it was trained on, and all of a response to the levers a comes from β.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench import pool
from cfbench.data.edits import Query
from cfbench.data.task import Dataset
from cfbench.errors import InputError, some_of
from cfbench.measurement.held import HeldEffect, held_effects, toeplitz
from cfbench.measurement.sources import Sources
from cfbench.measurement.variables import Variable
from cfbench.models.interface import Forecast, State
from cfbench.preprocessing.covariates import CovariateFeatures
from cfbench.preprocessing.direct import DirectRows, DirectSpec, DirectTable, linear, ridge
from cfbench.randomness import stream

PATH_ROWS, PATH_VALUES = (
    10_000,
    200_000,
)  # that an expected path is fitted on: for each step, and to draw from


@dataclass(frozen=True)
class Correction:
    """Tensors and plain values only, so that `vars` of it is its state."""

    ids: list[str]  # of the series in training
    scales: list[State]  # the target's, then the known covariates': a `Variable` without its values
    levers: list[int]  # places in `scales`
    betas: list[Tensor]  # [lags] for each lever
    multiples: Tensor  # [levers, series]
    spec: tuple  # a `DirectSpec`
    paths: list[Tensor]  # [steps, weights] for each lever
    notes: tuple[str, ...]

    @classmethod
    def fit(cls, training: Dataset, columns: Sequence[str]) -> Correction:
        """`training` has no test windows. The rivals' columns of a lever are corrected with it."""
        train, sources = training.panel, Sources(training)
        known = [name for name, c in train.without_rivals().covariates.items() if c.role == "known"]
        if unknown := [name for name in columns if name not in known]:
            offered = f"Choose from {some_of(known, 12)}" if known else "Name it in dataset.known=[...]"
            raise InputError(f"Cannot correct {some_of(unknown)}: it is no known covariate. {offered}.")
        derived = [name for name, c in train.covariates.items() if c.rivalry and c.rivalry.lever in columns]
        wanted = [one for one in sources.known if one.column in (*columns, *derived)]
        found = held_effects(sources, wanted)
        effects = [found[one] for one in wanted if one in found]
        if failed := [name for name in columns if all(e.finding.variable.column != name for e in effects)]:
            raise InputError(
                f"Cannot correct {some_of(failed)}: the training data does not show its effect. "
                "An audit without the correction says why, and what experiment would."
            )
        variables, betas = [sources.target, *sources.known], [effect.clear_lags() for effect in effects]
        correction = cls(
            list(train.ids),
            [
                {key: getattr(one, key) for key in ("name", "column", "scale", "logged", "size", "codes")}
                for one in variables
            ],
            [variables.index(effect.finding.variable) for effect in effects],
            betas,
            torch.stack([effect.multiples(train) for effect in effects]),
            tuple(DirectSpec.choose(train, sources.steps, len(variables))),
            [],
            (
                *map(_note, effects, betas),
                *(
                    f"{one.name} could not be measured, and is not corrected."
                    for one in wanted
                    if one not in found
                ),
            ),
        )
        sample = Query(train.select(slice(None, None, -(-train.values.numel() // PATH_VALUES))), 0)
        return replace(
            correction,
            paths=[correction._path_weights(sample, at, sources.steps) for at in correction.levers],
        )

    def expected(self, query: Query) -> Query:
        """The query with ā in place of the levers ahead. An indicator takes its likelier value."""
        recent = replace(query, history=query.history.last(2 * DirectSpec(*self.spec).reach))
        variables, future = self._variables(query), dict(query.future)
        rows = DirectRows.ahead(recent.history.series, recent.history.length, range(1))
        for at, weights in zip(self.levers, self.paths, strict=True):
            lever, table = variables[at], self._table(recent, variables, at)
            steps = [
                linear(
                    table.features(rows._replace(steps=rows.steps + step)),
                    weights[min(step, len(weights) - 1)],
                )
                for step in range(query.horizon)
            ]
            path, column = table.forecasts(rows, torch.stack(steps)).T, str(lever.column)
            if lever.discrete:
                off, on = lever.codes
                own = (future[column] == off) | (query.future[column] == on)
                future[column] = torch.where(path > 0.5, on, off).double().where(own, future[column])
            else:
                future[column] = lever.unscaled(path)
        return replace(query, future=future)

    def applied(self, forecast: Forecast, query: Query, expected: Query) -> Forecast:
        """From the `forecast` of the `expected` query, to that of the real one."""
        variables, rows = self._variables(query), self._rows(query)
        shift = torch.zeros_like(forecast.point)
        for at, beta, multiples in zip(self.levers, self.betas, self.multiples, strict=True):
            lever = variables[at]
            actual, foreseen = (asked.future[str(lever.column)] for asked in (query, expected))
            if lever.scale == "log" and (actual <= 0).any():
                raise InputError(f"{lever.name} must stay above 0, as its measured effect is an elasticity.")
            change = (lever.scaled(actual) - lever.scaled(foreseen)).nan_to_num(0.0)
            lags = toeplitz(pad(beta, (0, query.horizon))[: query.horizon])
            shift += multiples[rows].where(rows >= 0, 1.0)[:, None] * (change @ lags.T)
        target = variables[0]

        def moved(values: Tensor) -> Tensor:
            """[..., series, horizon]. An amount that is forecast as 0, as on a closed day, stays so."""
            return target.moved(values, shift).where((values != 0) | (not target.never_negative), 0.0)

        mean, quantiles, noise = forecast
        return Forecast(
            None if mean is None else moved(mean),
            None if quantiles is None else moved(quantiles.movedim(2, 0)).movedim(0, 2),
            None if noise is None else noise * (shift * target.logged).exp().float()[..., None],
        )

    def _rows(self, query: Query) -> Tensor:
        """Each series' row in training; −1 for a new one."""
        return torch.from_numpy(pd.Index(self.ids).get_indexer(query.history.ids))

    def _variables(self, query: Query) -> list[Variable]:
        """On the scales of training. A new series gets its own size."""
        rows, variables = self._rows(query), []
        for scale in self.scales:
            raw = query.timeline(scale["column"])[:, : query.history.length]
            logged, size, is_new = scale["logged"][rows], scale["size"][rows], (rows < 0)[:, None]
            if is_new.any():
                logged = logged.where(~is_new, scale["logged"].any() & ~(raw <= 0).any(1, keepdim=True))
                size = size.where(~is_new, Variable.size_of(raw))
            variables.append(replace(Variable(**scale, raw=raw), logged=logged, size=size))
        return variables

    def _table(self, query: Query, variables: Sequence[Variable], lever: int) -> DirectTable:
        """For one lever's path. The other corrected levers, like the target, are known in the past."""
        history = query.history
        lines = [one.scaled(query.timeline(one.column)) for one in variables]
        held = [at for at in range(1, len(lines)) if at not in self.levers]
        past = [at for at in (0, *self.levers) if at != lever]
        stacked = torch.stack(lines, 2)
        covariates = CovariateFeatures(
            stacked[..., held], stacked[:, : history.length, past], stacked[:, 0, :0]
        )
        return DirectTable(
            DirectSpec(*self.spec), lines[lever][:, : history.length], covariates, history.ends
        )

    def _path_weights(self, train: Query, lever: int, steps: int) -> Tensor:
        variables = self._variables(train)
        table, seen = self._table(train, variables, lever), ~variables[lever].raw.isnan()

        def of(step: int) -> Tensor:
            rows = DirectRows.sampled(seen, range(step, step + 1), PATH_ROWS, stream("expected path", step))
            return ridge(table.features(rows), table.outcomes(rows))

        return torch.stack(pool.run(of, range(steps)))


def _note(effect: HeldEffect, beta: Tensor) -> str:
    source = "experiment" if effect.finding.source == "experiment" else "surprises"
    later = f"the next {len(beta) - 1}" if len(beta) > 2 else "the next"
    steps = f"its own step and {later}" if len(beta) > 1 else "its own step"
    return (
        f"The response to {effect.finding.variable.name} is corrected: it is measured on the training "
        f"data's {source}, and acts on {steps}."
    )
