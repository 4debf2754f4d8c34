"""The answer to a what-if question, as tables."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cfbench.data.edits import Edit, Query
from cfbench.data.panel import Panel
from cfbench.evaluation import support
from cfbench.evaluation.checks.check import Checks, check
from cfbench.evaluation.checks.measured_refits import measured_refits
from cfbench.evaluation.effect_intervals import confidence_interval, describe_interval, replica_interval
from cfbench.evaluation.metrics import effect_sizes
from cfbench.evaluation.metrics.base import point_forecasts
from cfbench.evaluation.metrics.moves import ForecastResponse, direction
from cfbench.evaluation.whatif import AS_WRITTEN, PLAIN, Question
from cfbench.measurement.sources import Sources
from cfbench.models.ensemble import Ensemble
from cfbench.models.interface import Forecast
from cfbench.preprocessing.notes import which

FEATURED_SERIES = 6
HISTORY_SHOWN = (12, 400)
NO_CHANGE = "The scenario changes nothing: its cells already have those values, or are gaps in the data."
Measure = Callable[[Tensor, Tensor], Tensor]  # of plain and intervened forecasts


@dataclass(frozen=True, repr=False, eq=False)
class Answer:
    """Mean forecasts in the data's units, averaged over replicas. See `effect_sizes` for sums and shares.

    low and high are the effect's 95% confidence interval or, without `has_confidence`, the replicas' range.
    replica_low and replica_high are always that range. `totals` has the most moved series first.
    """

    table: pd.DataFrame  # unique_id, ds, plain, intervened, effect, low, high
    totals: pd.DataFrame  # unique_id, the same summed over the horizon, relative, replica_low, replica_high
    by_step: pd.DataFrame  # step (from 1), the same summed over series, and likewise
    summary: pd.DataFrame  # metric, value, low, high, replica_low, replica_high
    by_dose: pd.DataFrame  # dose, replica, effect_total, effect_relative
    history: pd.DataFrame  # unique_id, ds, plain, intervened: the last steps of the most moved series
    checks: pd.DataFrame  # as an audit's, for the columns that the scenario moves
    check_details: pd.DataFrame
    target: str
    summed: int  # how many series such a sum holds; 0 unless a covariate is changed, as units may then differ
    has_confidence: bool
    warnings: Sequence[str]  # why the training data may not speak for this scenario
    notes: Sequence[str]


class PairedForecasts(NamedTuple):
    """Plain and intervened forecasts [2, fits, ..., cells]. Cells are summed before an interval is taken."""

    replicas: Tensor
    refits: Tensor | None
    of_data: bool  # whether the refits are the measured effect's

    def arranged(self, change: Callable[[Tensor], Tensor]) -> PairedForecasts:
        return PairedForecasts(
            change(self.replicas), None if self.refits is None else change(self.refits), self.of_data
        )

    def effect(self) -> dict[str, Tensor]:
        return self._with_intervals(lambda plain, intervened: (intervened - plain).sum(-1))

    def relative(self) -> dict[str, Tensor]:
        """A refit's share is of its own plain forecasts, so that the level's error cancels."""
        return self._with_intervals(
            lambda plain, intervened: effect_sizes.relative(intervened - plain, plain),
            lambda plain, intervened: effect_sizes.relative((intervened - plain)[None], plain[None])[0],
        )

    def table(self, **labels: Any) -> pd.DataFrame:
        (plain, intervened), effect = self.replicas.sum(-1).mean(1), self.effect()
        columns = {"plain": plain, "intervened": intervened, "effect": effect.pop("value")}
        columns |= {side: effect.pop(side) for side in ("low", "high")}
        columns |= {"relative": self.relative()["value"]}
        return pd.DataFrame(
            labels | {name: cells.flatten().numpy() for name, cells in (columns | effect).items()}
        )

    def _with_intervals(self, measure: Measure, of_refits: Measure | None = None) -> dict[str, Tensor]:
        values = measure(*self.replicas)
        spread = replica_interval(values)
        low, high = (
            spread
            if self.refits is None
            else confidence_interval((of_refits or measure)(*self.refits), values.mean(0), self.of_data)
        )
        return {
            "value": values.mean(0),
            "low": low,
            "high": high,
            "replica_low": spread[0],
            "replica_high": spread[1],
        }


def answer(question: Question, replicas_differ_by: str, saved: Checks | None) -> Answer:
    """`saved` are the run's checks. With None, the columns that the scenario moves are checked now."""
    query, panel, train, included = (
        question.query,
        question.query.history,
        question.dataset.train,
        question.scenario.included,
    )
    forecasts, edits, refits, notes = question.forecasts()
    plain, intervened = (
        point_forecasts(forecasts[PLAIN]),
        point_forecasts(forecasts[AS_WRITTEN]),
    )  # [replicas, series, horizon]
    sources, checks = _checked(question, edits, saved)
    of_data = refits is None
    if of_data:
        refits = measured_refits(sources, query, edits, plain.mean(0))
    changed = support.touched(panel.series, edits)
    involved = effect_sizes.involved(changed, plain, intervened) & included
    moves = ForecastResponse.of(forecasts[PLAIN], forecasts[AS_WRITTEN], train)
    order = moves.size.mean(0).where(involved, -1.0).argsort(descending=True, stable=True)
    order = order[included[order]]

    pulls_lever = any(edit.column for edit in edits)
    flags = {"out_of_range": support.out_of_range(train, edits, "The scenario")}
    flags |= {"entangled": support.entangled(train, edits)} if pulls_lever else {}
    marks = {"unresponsive": moves.unresponsive} | {name: flag.series for name, flag in flags.items()}
    if question.settings.expected_sign and edits:
        raised = direction(query, edits[0], plain.mean(0))
        marks["wrong_sign"] = moves.against(question.settings.expected_sign * raised)
    shares = {name: float(mark[..., changed].double().mean()) for name, mark in marks.items() if edits}

    # Among a few variables, those that stay put are part of the answer.
    shown = int(involved.sum()) if pulls_lever or len(order) > FEATURED_SERIES else len(order)
    by_dose = _by_dose({dose: point_forecasts(some)[:, involved] for dose, some in forecasts.items()})
    both, kept = (
        PairedForecasts(torch.stack([plain, intervened]), refits, of_data),
        panel.select(included.nonzero()[:, 0]),
    )
    steps, ids = torch.arange(query.horizon), np.array(panel.ids, dtype=object)
    warnings = [note for flag in flags.values() for note in flag.notes] if edits else [NO_CHANGE]
    return Answer(
        table=both.arranged(lambda cells: cells[:, :, included, :, None])
        .table(unique_id=_each(kept.ids, query.horizon), ds=kept.labels(steps))
        .loc[:, :"high"],
        totals=both.arranged(lambda cells: cells[:, :, order]).table(unique_id=ids[order.numpy()]),
        by_step=both.arranged(lambda cells: cells[:, :, involved].mT).table(step=steps.numpy() + 1),
        summary=_summary(both.arranged(lambda cells: cells[:, :, involved].flatten(2)), by_dose, shares),
        by_dose=by_dose,
        history=_history(query, edits, order[: min(max(shown, 1), FEATURED_SERIES)]),
        checks=checks.table,
        check_details=checks.details,
        target=panel.target,
        summed=int(involved.sum()) * pulls_lever,
        has_confidence=refits is not None,
        warnings=(
            *_left_out(panel, included),
            *warnings,
            *support.unseen_categories(train, query.edited(edits)),
        ),
        notes=tuple(
            dict.fromkeys(
                [
                    *question.notes,
                    *notes,
                    *_notes(question, forecasts[PLAIN], both, replicas_differ_by),
                    *checks.notes,
                    # A verdict states its own assumption.
                    *[support.causal_caveat(panel, edits)] * bool(checks.details["cause"].notna().all()),
                ]
            )
        ),
    )


def _checked(question: Question, edits: Sequence[Edit], saved: Checks | None) -> tuple[Sources, Checks]:
    """The target's check is of its last value, so it says nothing on forcing later ones."""
    sources, settings = Sources(question.dataset), question.settings
    columns = [edit.column for edit in edits if edit.column or (edit.step < 0).any()]
    if saved is not None or not columns:
        return sources, (saved or Checks.none()).on(columns)
    findings, ensemble = sources.of_columns(columns), Ensemble(question.replicas)
    return sources, check(
        ensemble, sources, settings.seed, settings.samples, 2 * len(findings), only=findings
    )


def _left_out(panel: Panel, included: Tensor) -> list[str]:
    if included.all():
        return []
    last = panel.clock.label(int(panel.ends[included].max()) - 1)
    return [
        f"Left out, as they ended before {last}: {which(panel, ~included)}. A row that names one includes it."
    ]


def _notes(question: Question, plain: Sequence[Forecast], both: PairedForecasts, differ_by: str) -> list[str]:
    replicas = question.replicas
    notes = [replica.forced_values_note for replica in replicas] * question.scenario.forces_target
    if any(forecast.mean_noise is not None for forecast in plain):
        notes.append("This model draws its own random numbers, so the effect includes their noise.")
    if (point_forecasts(plain) < 0).any():
        notes.append("Some forecasts are negative, so a relative effect is a share of their absolute values.")
    has_confidence = both.refits is not None
    notes.append(describe_interval(len(replicas), differ_by, has_confidence, has_confidence and both.of_data))
    notes.append(replicas[0].interval_note)
    return [note for note in notes if note]


def _each(ids: Sequence[str], steps: int) -> np.ndarray:
    return np.array(ids, dtype=object).repeat(steps)


def _by_dose(means: Mapping[float, Tensor]) -> pd.DataFrame:
    plain = means[PLAIN].flatten(1)
    effects = [some.flatten(1) - plain for some in means.values()]
    rows = pd.MultiIndex.from_product([means, range(len(plain))], names=["dose", "replica"])
    columns = {
        "effect_total": [effect.sum(1) for effect in effects],
        "effect_relative": [effect_sizes.relative(effect, plain) for effect in effects],
    }
    return pd.DataFrame(
        {name: torch.cat(parts).numpy() for name, parts in columns.items()}, rows
    ).reset_index()


def _summary(whole: PairedForecasts, by_dose: pd.DataFrame, shares: Mapping[str, float]) -> pd.DataFrame:
    sizes = {"effect_total": whole.effect(), "effect_relative": whole.relative()}
    rows = [
        {"metric": name} | {key: float(cell) for key, cell in size.items()} for name, size in sizes.items()
    ]
    spread = by_dose.loc[by_dose["dose"] == AS_WRITTEN, "effect_relative"].std()
    rows += [{"metric": name, "value": value} for name, value in {"effect_spread": spread, **shares}.items()]
    return pd.DataFrame(rows).dropna(subset="value", ignore_index=True)


def _history(query: Query, edits: Sequence[Edit], rows: Tensor) -> pd.DataFrame:
    """Two seasons or horizons, and further back to show an edit."""
    first_edit = min((int(edit.step.min()) for edit in edits), default=0)
    wanted = max(2 * query.horizon, 2 * query.history.clock.season, 2 - first_edit)
    steps = min(int(np.clip(wanted, *HISTORY_SHOWN)), query.history.length)
    plain, intervened = (q.history.select(rows).last(steps) for q in (query, query.edited(edits)))
    return pd.DataFrame(
        {
            "unique_id": _each(plain.ids, steps),
            "ds": plain.labels(torch.arange(-steps, 0)),
            "plain": plain.with_gaps().flatten().numpy(),
            "intervened": intervened.with_gaps().flatten().numpy(),
        }
    )
