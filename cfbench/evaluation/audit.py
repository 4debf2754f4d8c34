"""An audit: the test windows are forecast under each condition and scored, and the effects are checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd
from torch import Tensor

from cfbench import pool, progress
from cfbench.data.limits import MAX_FORECAST_CELLS, MAX_SAMPLES
from cfbench.data.task import Dataset, Truth
from cfbench.errors import InputError, require_choice, require_count
from cfbench.evaluation.checks.check import OWN_CALLS, Checks, check
from cfbench.evaluation.engine import Condition, across_windows, evaluate
from cfbench.evaluation.evidence import OBSERVATIONAL, Evidence, Outcome, Scales
from cfbench.evaluation.interventions import Intervention, standard_interventions
from cfbench.evaluation.long_tables import LongTables
from cfbench.evaluation.metrics import Metric, standard_metrics
from cfbench.evaluation.metrics.base import point_forecasts
from cfbench.evaluation.results import COLUMNS, Results
from cfbench.evaluation.scoring import Scorer
from cfbench.measurement.sources import Sources
from cfbench.models.ensemble import Ensemble
from cfbench.models.external.leakage import unseen
from cfbench.models.interface import Replica
from cfbench.randomness import Uniforms


@dataclass(frozen=True)
class AuditSettings:
    """What is done to the fitted replicas, and what is measured."""

    interventions: Mapping[str, Intervention] = field(default_factory=standard_interventions)
    metrics: Mapping[str, Metric] = field(default_factory=standard_metrics)
    samples: int = 100
    seed: int = 0
    checks: bool = True
    blind: bool = False  # as in `engine.evaluate`

    def __post_init__(self) -> None:
        require_count("samples", self.samples, least=2, most=MAX_SAMPLES)
        require_count("seed", self.seed, least=0)
        require_choice("checks", self.checks, (True, False))
        if OBSERVATIONAL in self.interventions:
            raise InputError(f"{OBSERVATIONAL!r} is the condition without an intervention; use another name.")

    def conditions(self, dataset: Dataset) -> dict[str, Intervention]:
        """The interventions by condition, with a list of sizes spelt out."""
        families = (one.conditions(name, dataset.panel) for name, one in self.interventions.items())
        return {name: one for family in families for name, one in family.items()}

    def check(self, dataset: Dataset, replicas: int) -> dict[str, str]:
        """Refuse what cannot work, before any training. Returns the conditions that do not apply, and why."""
        cells = dataset.panel.series * max(dataset.windows, 1) * dataset.horizon * replicas
        require_count("Series × windows × horizon × replicas", cells, most=MAX_FORECAST_CELLS)
        conditions = self.conditions(dataset) if dataset.windows else {}
        reasons = {name: one.check(dataset) for name, one in conditions.items()}
        return {name: reason for name, reason in reasons.items() if reason}


def audit(model: str, replicas: Sequence[Replica], dataset: Dataset, settings: AuditSettings) -> Results:
    ensemble, interventions = Ensemble(replicas), settings.conditions(dataset)
    if not dataset.windows:
        return _unscored(ensemble, dataset, settings)
    skipped = settings.check(dataset, len(replicas))
    if not ensemble.takes_forced_values:
        forcing = [name for name, one in interventions.items() if one.forces_target]
        skipped |= dict.fromkeys(
            forcing, "this model takes no forced future values; var, anchored and ssm do"
        )
    interventions = {name: one for name, one in interventions.items() if name not in skipped}
    names, windows = [OBSERVATIONAL, *interventions], range(dataset.windows)
    queries, scales = [dataset.query(window) for window in windows], Scales.of(dataset)
    uniforms = [
        Uniforms.keyed(settings.seed, window, dataset.panel.ids, settings.samples) for window in windows
    ]
    counted, leakage_notes = _counted(replicas, dataset)
    scorer = Scorer(dataset, list(settings.metrics.values()), settings.seed)
    long, asked = LongTables(dataset, names, len(replicas)), dict[int, Tensor]()
    kept: dict[str, object] = {}

    def score(name: str, condition: Condition) -> Sequence[str]:
        intervention, edits, forecasts, plain, notes = condition
        truth = across_windows(list(map(dataset.oracle.truth, queries, edits))) if dataset.oracle else None
        outcome = _outcome(dataset, truth, counted, intervened=intervention is not None)
        evidence = Evidence(
            dataset, scales, replicas, intervention, edits, forecasts, plain, outcome, truth, kept=kept
        )
        scorer.add(name, evidence)
        long.add(name, evidence)
        if intervention is None:
            asked.update(zip(map(dataset.cutoff, windows), point_forecasts(plain).unbind(2), strict=True))
        return notes

    with pool.workers(), progress.task("Forecasting", len(names) * dataset.windows) as advance:
        conditions = evaluate(
            ensemble,
            queries,
            interventions.values(),
            lambda window, _: replace(uniforms[window], paired=settings.blind),
            settings.seed,
            advance,
            settings.blind,
        )
        *_, remarks = map(score, names, conditions)

    # Windows differ in the series that a remark names after its colon, so the latest speaks for all.
    latest = {note.partition(": ")[0]: note for note in remarks if note not in ensemble.notes}
    notes = [*dataset.notes, *ensemble.notes, *latest.values(), *leakage_notes]
    notes += [f"{name} is left out: {reason}." for name, reason in skipped.items()]
    checks = Checks.none()
    if settings.checks:
        calls = len(names) * dataset.windows
        checks = check(ensemble, Sources(dataset), settings.seed, settings.samples, calls, asked)
    return scorer.results(model, long, checks, notes)


def _unscored(ensemble: Ensemble, dataset: Dataset, settings: AuditSettings) -> Results:
    """The check needs no test window."""
    checks = Checks.none()
    if settings.checks and dataset.panel.length > dataset.horizon:
        checks = check(ensemble, Sources(dataset), settings.seed, settings.samples, OWN_CALLS)
    notes = (*dataset.notes, *ensemble.notes, *checks.notes, "Nothing was held out, so nothing is scored.")
    empty = {name: pd.DataFrame(columns=columns) for name, columns in COLUMNS.items()}
    return Results(
        **empty, checks=checks.table, check_details=checks.details, notes=tuple(dict.fromkeys(notes))
    )


def _counted(replicas: Sequence[Replica], dataset: Dataset) -> tuple[Tensor, list[str]]:
    """The test steps [series, windows, horizon] that are observed and that no replica may have trained on."""
    test = dataset.panel.last(dataset.windows * dataset.horizon)
    counted, notes = test.observed, []
    for replica in replicas:
        counted = counted & unseen(test, replica.trained_until)
    if any(replica.trained_until is None for replica in replicas):
        notes.append(
            "There are no accuracy rows: a model that comes fitted may have seen the test windows. Set "
            "trained_until to the last date that it saw, or to 'cutoff' if it saw none of them."
        )
    elif not counted.equal(test.observed):
        kept, total = int(counted.sum()), int(test.observed.sum())
        notes.append(f"Accuracy is scored on the {kept:,} of {total:,} test values after trained_until.")
    return counted.unflatten(1, (dataset.windows, dataset.horizon)), notes


def _outcome(dataset: Dataset, truth: Truth | None, counted: Tensor, intervened: bool) -> Outcome | None:
    if not counted.any():
        return None
    if not intervened:
        return Outcome(dataset.panel.last(dataset.windows * dataset.horizon).values.view_as(counted), counted)
    return None if truth is None else Outcome(truth.outcome, counted)
