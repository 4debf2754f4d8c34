"""The answer to a what-if question, as tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cfbench.data.edits import Edit, Query
from cfbench.data.rivals import with_spillovers
from cfbench.evaluation import support
from cfbench.evaluation.best_dose import best_dose
from cfbench.evaluation.checks.check import Checks, check
from cfbench.evaluation.checks.measured_refits import measured_refits
from cfbench.evaluation.effect_intervals import describe_interval
from cfbench.evaluation.metrics import effect_sizes
from cfbench.evaluation.metrics.base import point_forecasts
from cfbench.evaluation.metrics.moves import ForecastResponse, direction
from cfbench.evaluation.paired import PairedForecasts
from cfbench.evaluation.whatif import AS_WRITTEN, PLAIN, Question
from cfbench.models.ensemble import Ensemble
from cfbench.models.interface import Forecast

FEATURED_SERIES = 6
HISTORY_SHOWN = (12, 400)
NO_CHANGE = "The scenario changes nothing: its cells already have those values, or are gaps in the data."


@dataclass(frozen=True, repr=False, eq=False)
class Answer:
    """Mean forecasts in the data's units, averaged over replicas. See `effect_sizes` for sums and shares.

    low and high are the effect's 95% confidence interval or, without `has_confidence`, the replicas' range.
    replica_low and replica_high are always that range. `totals` has the most moved series first.
    """

    table: pd.DataFrame  # unique_id, ds, plain, intervened, effect, low, high
    totals: pd.DataFrame  # unique_id, the same summed over the horizon, relative, replica_low, replica_high
    by_step: pd.DataFrame  # step (from 1), the same summed over series, and likewise
    by_group: pd.DataFrame  # the labels of `by`, series, and the rest as in totals
    summary: pd.DataFrame  # metric, value, low, high, replica_low, replica_high
    by_dose: pd.DataFrame  # dose, replica, effect_total, effect_relative
    history: pd.DataFrame  # unique_id, ds, plain, intervened: the last steps of the most moved series
    checks: pd.DataFrame  # as an audit's, for the columns that the scenario moves
    check_details: pd.DataFrame
    target: str
    summed: int  # how many series such a sum holds; 0 unless a covariate is changed, as units may then differ
    changed: int  # how many series the scenario itself changes
    averaged: bool  # whether totals, by_step and by_group hold means in place of sums
    best_change: str  # with `best`, the scenario at that dose, where a few words tell it
    has_confidence: bool
    warnings: Sequence[str]  # why the training data may not speak for this scenario
    notes: Sequence[str]


def answer(question: Question, replicas_differ_by: str, saved: Checks | None) -> Answer:
    """`saved` are the run's checks. With None, the columns that the scenario moves are checked now."""
    basis, query, settings = question.basis, question.query, question.settings
    panel, included = query.history, question.scenario.included
    forecasts, edits, refits, notes = question.forecasts()
    means = {dose: point_forecasts(some) for dose, some in forecasts.items()}  # [replicas, series, horizon]
    caused = with_spillovers(query, edits)
    checks, of_data = _checked(question, caused, saved), refits is None
    if of_data:
        refits = measured_refits(basis.sources, query, caused, means[PLAIN].mean(0))
    changed = support.touched(panel.series, edits) & included
    involved = effect_sizes.involved(changed, means[PLAIN], means[AS_WRITTEN]) & included
    moves = ForecastResponse.of(forecasts[PLAIN], forecasts[AS_WRITTEN], basis.train)
    order = moves.size.mean(0).where(involved, -1.0).argsort(descending=True, stable=True)
    order, pulls_lever = order[included[order]], any(edit.column for edit in edits)
    shares, warnings = _shares(question, edits, changed, moves, means[PLAIN].mean(0))

    # From here on, amounts are the target's times the factor.
    weights = {dose: question.weights(dose) for dose in means}
    both = PairedForecasts(torch.stack([means[PLAIN], means[AS_WRITTEN]]), refits, of_data)
    both = both.arranged(torch.stack([weights[PLAIN], weights[AS_WRITTEN]])[:, None].mul)
    by_dose = _by_dose({dose: (means[dose] * weights[dose])[:, involved] for dose in means})
    parts = {"effect": involved}
    if pulls_lever and (involved & ~changed).any():
        parts |= {"own": changed, "others": involved & ~changed}
    shares |= best_dose(by_dose, question.searched, settings.best) if settings.best else {}

    def reduced(cells: Tensor) -> Tensor:
        """So that the sum over the last dimension is what the user asked for."""
        return cells / cells.shape[-1] if settings.average else cells

    # Among a few variables, those that stay put are part of the answer.
    shown = int(involved.sum()) if pulls_lever or len(order) > FEATURED_SERIES else len(order)
    steps, ids, kept = (
        torch.arange(query.horizon),
        np.array(panel.ids, dtype=object),
        panel.select(included.nonzero()[:, 0]),
    )
    return Answer(
        table=both.arranged(lambda cells: cells[:, :, included, :, None])
        .table(unique_id=_each(kept.ids, query.horizon), ds=kept.labels(steps))
        .loc[:, :"high"],
        totals=both.arranged(lambda cells: reduced(cells[:, :, order])).table(unique_id=ids[order.numpy()]),
        by_step=both.arranged(lambda cells: reduced(cells[:, :, involved].mT)).table(step=steps.numpy() + 1),
        by_group=_by_group(both.arranged(reduced), question),
        summary=_summary(both, parts, by_dose, shares),
        by_dose=by_dose,
        history=_history(question, edits, order[: min(max(shown, 1), FEATURED_SERIES)]),
        checks=checks.table,
        check_details=checks.details,
        target=f"{panel.target} × {question.factor.label}" if question.factor else panel.target,
        summed=int(involved.sum()) * pulls_lever,
        changed=int(changed.sum()),
        averaged=settings.average,
        best_change=question.scenario.described(shares["best_dose"]) if settings.best else "",
        has_confidence=refits is not None,
        warnings=(
            *basis.warnings,
            *basis.left_out(included, " A row that names one includes it."),
            *warnings,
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


def _shares(
    question: Question, edits: Sequence[Edit], changed: Tensor, moves: ForecastResponse, plain: Tensor
) -> tuple[dict[str, float], list[str]]:
    """Of the series changed, those that respond oddly or lack support in the data; and warnings."""
    if not edits:
        return {}, [NO_CHANGE]
    query, train, sign = question.query, question.basis.train, question.settings.expected_sign
    flags = {"out_of_range": support.out_of_range(train, edits, "The scenario")}
    flags |= {"entangled": support.entangled(train, edits)} if any(edit.column for edit in edits) else {}
    marks = {"unresponsive": moves.unresponsive} | {name: flag.series for name, flag in flags.items()}
    if sign:
        marks["wrong_sign"] = moves.against(sign * direction(query, edits[0], plain))
    warnings = [note for flag in flags.values() for note in flag.notes]
    shares = {name: float(mark[..., changed].double().mean()) for name, mark in marks.items()}
    return shares, warnings + support.unseen_categories(train, query.edited(edits))


def _checked(question: Question, edits: Sequence[Edit], saved: Checks | None) -> Checks:
    """The target's check is of its last value, so it says nothing on forcing later ones."""
    basis, settings = question.basis, question.settings
    columns = [edit.column for edit in edits if edit.column or (edit.step < 0).any()]
    if saved is not None or not columns:
        return (saved or Checks.none()).on(columns)
    findings, ensemble = basis.sources.of_columns(columns), Ensemble(basis.replicas)
    return check(ensemble, basis.sources, settings.seed, settings.samples, 2 * len(findings), only=findings)


def _notes(question: Question, plain: Sequence[Forecast], both: PairedForecasts, differ_by: str) -> list[str]:
    replicas = question.basis.replicas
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


def _by_group(both: PairedForecasts, question: Question) -> pd.DataFrame:
    """In the order of the labels, numbers by their size. Empty without `by`."""
    if (groups := question.groups) is None:
        return pd.DataFrame(columns=["series"])
    included = question.scenario.included.double()[:, None]
    counts = groups.sums(included)
    shares = 1 / counts if question.settings.average else 1
    table = both.arranged(lambda cells: groups.sums(cells * included, 2) * shares).table(
        series=counts[:, 0].long().numpy()
    )
    table = pd.concat([groups.labels, table], axis=1)[table["series"] > 0]

    def ranks(labels: pd.Series) -> pd.Series:
        numbers = pd.to_numeric(labels, errors="coerce")
        return labels if numbers.isna().any() else numbers

    return table.sort_values(list(groups.labels), key=ranks, ignore_index=True)


def _summary(
    both: PairedForecasts, parts: Mapping[str, Tensor], by_dose: pd.DataFrame, figures: Mapping[str, float]
) -> pd.DataFrame:
    """`parts` mark the series [series] of each sum."""
    sizes: dict[str, dict[str, Tensor]] = {}
    for name, rows in parts.items():
        part = both.arranged(lambda cells, rows=rows: cells[:, :, rows].flatten(2))  # type: ignore[misc]
        sizes |= {f"{name}_total": part.effect(), f"{name}_relative": part.relative()}
    cells = int(parts["effect"].sum()) * both.replicas.shape[-1]
    sizes["effect_mean"] = {key: size / cells for key, size in sizes["effect_total"].items()}
    table = [
        {"metric": name} | {key: float(cell) for key, cell in size.items()} for name, size in sizes.items()
    ]
    spread = by_dose.loc[by_dose["dose"] == AS_WRITTEN, "effect_relative"].std()
    table += [
        {"metric": name, "value": value} for name, value in {"effect_spread": spread, **figures}.items()
    ]
    return pd.DataFrame(table).dropna(subset="value", ignore_index=True)


def _history(question: Question, edits: Sequence[Edit], rows: Tensor) -> pd.DataFrame:
    """Two seasons or horizons, and further back to show an edit."""
    query, factor = question.query, question.factor
    first_edit = min((int(edit.step.min()) for edit in edits), default=0)
    wanted = max(2 * query.horizon, 2 * query.history.clock.season, 2 - first_edit)
    steps = min(int(np.clip(wanted, *HISTORY_SHOWN)), query.history.length)

    def amounts(asked: Query) -> np.ndarray:
        line = asked.timeline() * (factor.timeline(asked) if factor else 1)
        return line[:, -steps - query.horizon : -query.horizon].flatten().numpy()

    shown = query.history.select(rows)
    return pd.DataFrame(
        {
            "unique_id": _each(shown.ids, steps),
            "ds": shown.labels(torch.arange(-steps, 0)),
            "plain": amounts(query.select(rows)),
            "intervened": amounts(query.edited(edits).select(rows)),
        }
    )
