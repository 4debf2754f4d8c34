"""The answer to a what-if question, as tables."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cfbench.auditing import support
from cfbench.auditing.metrics.base import centres
from cfbench.auditing.metrics.moves import Moves, direction
from cfbench.auditing.spread import describe_interval, replica_interval
from cfbench.auditing.whatif import AS_WRITTEN, PLAIN, Question
from cfbench.data.edits import Edit, Query

FEATURED_SERIES = 6
HISTORY_SHOWN = (12, 400)
NO_CHANGE = "The scenario changes nothing: its cells already have those values, or are gaps in the data."


@dataclass(frozen=True, repr=False, eq=False)
class Answer:
    """Mean forecasts in the data's units, averaged over replicas. low and high are the effect's 95% interval.

    A sum over series counts those that the scenario changes or moves.
    """

    table: pd.DataFrame  # unique_id, ds, plain, intervened, effect, low, high
    totals: pd.DataFrame  # unique_id, the same summed over the horizon, relative; the most moved first
    by_step: pd.DataFrame  # step (from 1), the same summed over series
    summary: pd.DataFrame  # metric, value, low, high
    by_dose: pd.DataFrame  # dose, replica, effect_total, effect_relative
    history: pd.DataFrame  # unique_id, ds, plain, intervened: the last steps of the most moved series
    target: str
    summed: int  # how many series such a sum holds; 0 unless a covariate is changed, as units may then differ
    warnings: Sequence[str]  # why the training data may not speak for this scenario
    notes: Sequence[str]


def answer(question: Question, replicas_differ_by: str) -> Answer:
    query, panel, train = question.query, question.query.history, question.train
    forecasts = question.forecasts()
    plain, intervened = (
        centres(forecasts[PLAIN]),
        centres(forecasts[AS_WRITTEN]),
    )  # [replicas, series, horizon]
    edits = question.edits(plain.mean(0))
    changed = support.touched(panel.series, edits)
    involved = changed | (intervened != plain).any(0).any(1)
    moves = Moves.of(forecasts[PLAIN], forecasts[AS_WRITTEN], train)
    order = moves.size.mean(0).where(involved, -1.0).argsort(descending=True, stable=True)

    pulls_lever = any(edit.column for edit in edits)
    flags = {"out_of_range": support.out_of_range(train, edits, "The scenario")}
    flags |= {"entangled": support.entangled(train, edits)} if pulls_lever else {}
    marks = {"unresponsive": moves.unresponsive} | {name: flag.series for name, flag in flags.items()}
    if question.asking.expected_sign and edits:
        raised = direction(query, edits[0], plain.mean(0))
        marks["wrong_sign"] = moves.against(question.asking.expected_sign * raised)
    shares = {name: float(mark[..., changed].double().mean()) for name, mark in marks.items() if edits}

    # Among a few variables, those that stay put are part of the answer.
    shown = int(involved.sum()) if pulls_lever or panel.series > FEATURED_SERIES else panel.series
    by_dose = _by_dose({dose: centres(some)[:, involved] for dose, some in forecasts.items()})
    totals = _compared(plain.sum(2), intervened.sum(2), unique_id=panel.ids)
    size = plain.abs().sum(2).mean(0)
    totals["relative"] = totals["effect"] / size.where(size > 0, torch.nan).numpy()
    steps = torch.arange(query.horizon)
    notes = [*question.notes, *(note for replica in question.replicas for note in replica.notes)]
    if question.scenario.forces_future:
        notes += [replica.forced_values_note for replica in question.replicas if replica.forced_values_note]
    if any(noise is not None for _, _, noise in forecasts[PLAIN]):
        notes.append("This model draws its own random numbers, so the effect includes their noise.")
    notes += [describe_interval(len(plain), replicas_differ_by), support.causal_caveat(panel, edits)]
    warnings = [note for flag in flags.values() for note in flag.notes] if edits else [NO_CHANGE]
    return Answer(
        table=_compared(plain, intervened, unique_id=_each(panel.ids, query.horizon), ds=panel.labels(steps)),
        totals=totals.iloc[order.numpy()].reset_index(drop=True),
        by_step=_compared(plain[:, involved].sum(1), intervened[:, involved].sum(1), step=steps.numpy() + 1),
        summary=_summary(by_dose[by_dose["dose"] == AS_WRITTEN], shares),
        by_dose=by_dose,
        history=_history(query, edits, order[: min(max(shown, 1), FEATURED_SERIES)]),
        target=panel.target,
        summed=int(involved.sum()) * pulls_lever,
        warnings=(*warnings, *support.unseen_categories(train, query.edited(edits))),
        notes=tuple(dict.fromkeys(notes)),
    )


def _each(ids: Sequence[str], steps: int) -> np.ndarray:
    return np.array(ids, dtype=object).repeat(steps)


def _compared(plain: Tensor, intervened: Tensor, **labels: Any) -> pd.DataFrame:
    """A row for each cell of forecasts [replicas, ...]. Sum them first: intervals do not add up."""
    effect = intervened - plain
    low, high = replica_interval(effect)
    columns = {"plain": plain.mean(0), "intervened": intervened.mean(0), "effect": effect.mean(0)}
    columns |= {"low": low, "high": high}
    return pd.DataFrame(labels | {name: values.flatten().numpy() for name, values in columns.items()})


def _by_dose(means: Mapping[float, Tensor]) -> pd.DataFrame:
    totals = torch.stack([(some - means[PLAIN]).sum((1, 2)) for some in means.values()])  # [doses, replicas]
    rows = pd.MultiIndex.from_product([means, range(totals.shape[1])], names=["dose", "replica"])
    size = means[PLAIN].abs().sum((1, 2)).mean()
    columns = {"effect_total": totals, "effect_relative": totals / size.where(size > 0, torch.nan)}
    return pd.DataFrame({name: v.flatten().numpy() for name, v in columns.items()}, rows).reset_index()


def _summary(by_replica: pd.DataFrame, shares: Mapping[str, float]) -> pd.DataFrame:
    rows = []
    for name in ("effect_total", "effect_relative"):
        values = torch.tensor(by_replica[name].to_numpy())
        rows.append((name, *map(float, (values.mean(), *replica_interval(values)))))
    rows += [(name, share, math.nan, math.nan) for name, share in shares.items()]
    table = pd.DataFrame(rows, columns=["metric", "value", "low", "high"])
    return table.dropna(subset="value", ignore_index=True)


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
