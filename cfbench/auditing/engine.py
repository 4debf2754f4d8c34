"""The audit: the one place where forecasters, interventions and metrics meet."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import Tensor

from cfbench import pool, progress
from cfbench.auditing.evidence import OBSERVATIONAL, Evidence, Outcome, Scales
from cfbench.auditing.interventions import Intervention, standard_interventions
from cfbench.auditing.long_tables import LongTables
from cfbench.auditing.metrics import Metric, standard_metrics
from cfbench.auditing.results import Results
from cfbench.auditing.scoring import Scorer
from cfbench.data.dataset import Dataset, Truth
from cfbench.data.edits import Query
from cfbench.data.limits import MAX_FORECAST_CELLS, MAX_SAMPLES
from cfbench.errors import InputError, ModelError, require_count, some_of
from cfbench.models.adapters.outside import ExternalReplica
from cfbench.models.adapters.seen import unseen
from cfbench.models.interface import Forecast, Replica
from cfbench.models.transformed import observing
from cfbench.randomness import Uniforms

Summary = TypeVar("Summary", Forecast, Truth)


@dataclass(frozen=True)
class Protocol:
    """What is done to the fitted replicas, and what is measured."""

    interventions: Mapping[str, Intervention] = field(default_factory=standard_interventions)
    metrics: Mapping[str, Metric] = field(default_factory=standard_metrics)
    samples: int = 100
    seed: int = 0

    def __post_init__(self) -> None:
        require_count("samples", self.samples, least=2, most=MAX_SAMPLES)
        require_count("seed", self.seed, least=0)
        if OBSERVATIONAL in self.interventions:
            raise InputError(f"{OBSERVATIONAL!r} is the condition without an intervention; use another name.")

    def conditions(self, dataset: Dataset) -> dict[str, Intervention]:
        """The interventions by condition, with a list of sizes spelt out."""
        families = (one.conditions(name, dataset.panel) for name, one in self.interventions.items())
        return {name: one for family in families for name, one in family.items()}

    def check(self, dataset: Dataset, replicas: int) -> dict[str, str]:
        """Refuse what cannot work, before any training. Returns the conditions that do not apply, and why."""
        cells = dataset.panel.series * dataset.windows * dataset.horizon * replicas
        require_count("Series × windows × horizon × replicas", cells, most=MAX_FORECAST_CELLS)
        reasons = {name: one.check(dataset) for name, one in self.conditions(dataset).items()}
        return {name: reason for name, reason in reasons.items() if reason}


def audit(model: str, replicas: Sequence[Replica], dataset: Dataset, protocol: Protocol) -> Results:
    """Forecast every test window under every condition, and score the forecasts."""
    skipped, interventions = protocol.check(dataset, len(replicas)), protocol.conditions(dataset)
    if not all(replica.takes_forced_values for replica in replicas):
        forcing = [name for name, one in interventions.items() if one.forces_target]
        skipped |= dict.fromkeys(
            forcing, "this model takes no forced future values; var, anchored and ssm do"
        )
    conditions = {OBSERVATIONAL: None} | {n: i for n, i in interventions.items() if n not in skipped}
    counted, unseen_notes = _counted(replicas, dataset)
    scorer = Scorer(dataset, list(protocol.metrics.values()), protocol.seed)
    long = LongTables(dataset, list(conditions), len(replicas))
    total = len(conditions) * dataset.windows * len(replicas)
    with pool.workers(), progress.task("Forecasting", total) as advance:
        gatherer = _Gatherer(replicas, dataset, protocol, counted, advance)
        for name, intervention in conditions.items():
            evidence = gatherer.under(intervention)
            scorer.add(name, evidence)
            long.add(name, evidence)
            del evidence  # before the next condition's forecasts take up memory
    # Windows differ in the series that a remark names after its colon, so the latest speaks for all.
    fitted = [note for replica in replicas for note in replica.notes]
    found = (
        note for window in gatherer.observers for one in window for note in one.notes if note not in fitted
    )
    notes = [
        *dataset.notes,
        *fitted,
        *{note.partition(": ")[0]: note for note in found}.values(),
        *unseen_notes,
    ]
    notes += [f"{name} is left out: {reason}." for name, reason in skipped.items()]
    return scorer.results(model, long, notes)


class _Gatherer:
    """Each condition's evidence, from the same queries and random numbers. The observational comes first."""

    def __init__(
        self,
        replicas: Sequence[Replica],
        dataset: Dataset,
        protocol: Protocol,
        counted: Tensor,
        advance: progress.Advance,
    ) -> None:
        self.replicas, self.dataset, self.seed = replicas, dataset, protocol.seed
        self.counted, self.advance, self.scales = counted, advance, Scales.of(dataset)
        windows = range(dataset.windows)
        self.queries = [dataset.query(window) for window in windows]
        self.uniforms = [Uniforms.keyed(self.seed, w, dataset.panel.ids, protocol.samples) for w in windows]
        self.observers = [observing(replicas, query.history) for query in self.queries]
        self.plain: list[Forecast] = []

    def under(self, intervention: Intervention | None) -> Evidence:
        dataset, queries = self.dataset, self.queries
        edits = [intervention.edits(q, self.seed, w) if intervention else [] for w, q in enumerate(queries)]
        by_window = []
        for replicas, query, window_edits, numbers in zip(
            self.observers, queries, edits, self.uniforms, strict=True
        ):
            by_window.append(forecast_all(replicas, query.edited(window_edits), numbers))
            self.advance(len(self.replicas))
        forecasts = [_across_windows(windows) for windows in zip(*by_window, strict=True)]
        if intervention is None:
            self.plain = [f._replace(mean=f.centre.contiguous(), quantiles=None) for f in forecasts]
        truth = _across_windows(list(map(dataset.oracle.truth, queries, edits))) if dataset.oracle else None
        outcome = _outcome(dataset, truth, self.counted, intervened=intervention is not None)
        return Evidence(
            dataset, self.scales, self.replicas, intervention, edits, forecasts, self.plain, outcome, truth
        )


def forecast_all(replicas: Sequence[Replica], query: Query, uniforms: Uniforms) -> list[Forecast]:
    """Each replica's forecast of one query, from the same random numbers."""
    if query.forced is not None and not all(replica.takes_forced_values for replica in replicas):
        raise InputError(
            "This model takes edits to the history only. To force future values, use var, anchored or ssm."
        )
    forecasts = [replica.forecast(query, uniforms) for replica in replicas]
    for index, (replica, forecast) in enumerate(zip(replicas, forecasts, strict=True)):
        finite = torch.stack([p.flatten(1).sum(1) for p in forecast if p is not None]).isfinite().all(0)
        if not finite.all():
            names = [query.history.ids[row] for row in (~finite).nonzero()[:, 0].tolist()]
            who = replica.name if isinstance(replica, ExternalReplica) else f"Replica {index}"
            has_gaps = isinstance(replica, ExternalReplica) and not query.history.observed[~finite].all()
            hint = " A history holds NaN in its gaps, and before the series starts." * has_gaps
            raise ModelError(f"{who} forecast NaN or infinity for the series {some_of(names)}.{hint}")
    return forecasts


def _across_windows(parts: Sequence[Summary]) -> Summary:
    def stacked(field: tuple[Tensor, ...]) -> Tensor:
        return field[0][:, None] if len(field) == 1 else torch.stack(field, 1)  # one window needs no copy

    fields: list = [None if field[0] is None else stacked(field) for field in zip(*parts, strict=True)]
    return type(parts[0])(*fields)


def _counted(replicas: Sequence[Replica], dataset: Dataset) -> tuple[Tensor, list[str]]:
    """The test steps [series, windows, horizon] that are observed and that no replica may have trained on."""
    test = dataset.panel.last(dataset.windows * dataset.horizon)
    counted, notes = test.observed, []
    for replica in replicas:
        if isinstance(replica, ExternalReplica):
            counted = counted & unseen(test, replica.trained_until)
    if any(isinstance(replica, ExternalReplica) and replica.trained_until is None for replica in replicas):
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
