"""What a chosen change does to the forecasts, and whether the training data can speak for it."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from cfbench.evaluation import support
from cfbench.evaluation.evidence import Evidence
from cfbench.evaluation.interventions import Change
from cfbench.evaluation.metrics import effect_sizes
from cfbench.evaluation.metrics.base import Metric, point_forecasts
from cfbench.evaluation.metrics.moves import ForecastResponse, direction
from cfbench.evaluation.terms import Terms

SIGNS = {"set": "=", "shift": "+", "scale": "×"}


class Effect(Metric):
    """Rows for set, shift and scale. Random interventions push series both ways, and have none."""

    def measure(self, evidence: Evidence) -> dict[str, Terms | float]:
        dataset, change = evidence.dataset, evidence.intervention
        if change is None:
            evidence.notes.extend(
                support.unseen_categories(dataset.train, dataset.query(dataset.windows - 1))
            )
        if not isinstance(change, Change):
            return {}
        return _sizes(evidence, change) | _shares(evidence, change)


def _sizes(evidence: Evidence, change: Change) -> dict[str, Terms | float]:
    plain, ones = point_forecasts(evidence.plain), torch.ones(1)
    by_replica = point_forecasts(evidence.forecasts) - plain  # [replicas, series, windows, horizon]
    effect = by_replica.mean(0, keepdim=True)
    changed = support.touched(plain.shape[1], [edit for edits in evidence.edits for edit in edits])
    summed = effect_sizes.involved(changed, plain, plain + by_replica)
    relative = Terms(effect, plain.abs().mean(0) * summed[:, None, None])
    rows: dict[str, Terms | float] = {
        "effect": Terms(effect, ones),
        "effect_total": Terms(effect.sum(-1, keepdim=True), ones, over="sum"),
        "effect_relative": relative,
    }
    if len(plain) > 1:
        rows["effect_spread"] = float(
            effect_sizes.relative(by_replica[:, summed].flatten(1), plain[:, summed].flatten(1)).std()
        )
    factor = float(change.size) if change.op == "scale" else 1.0
    if (
        change.column
        and change.ahead == "all"
        and 0 < factor != 1
        and plain.min() >= 0
        and relative.value() > -1
    ):
        rows["elasticity"] = math.log1p(relative.value()) / math.log(factor)
    dataset = evidence.dataset
    if evidence.truth is not None and dataset.oracle is not None:
        unedited = torch.stack(
            [dataset.oracle.truth(dataset.query(w), []).mean for w in range(dataset.windows)], 1
        )
        rows["effect_true"] = Terms(
            (evidence.truth.mean - unedited)[None],
            unedited.abs()
            * effect_sizes.involved(changed, unedited[None], evidence.truth.mean[None])[:, None, None],
        )
    return rows


def _shares(evidence: Evidence, change: Change) -> dict[str, Terms | float]:
    """Of the series that were changed."""
    dataset, train, plain = evidence.dataset, evidence.dataset.train, point_forecasts(evidence.plain).mean(0)
    queries = [dataset.query(window) for window in range(dataset.windows)]
    edits = [query.moved(some)[0] for query, some in zip(queries, evidence.edits, strict=True)]
    changed = torch.stack([support.touched(train.series, [edit]) for edit in edits], 1)  # [series, windows]

    def share(flags: Tensor) -> Terms:
        return Terms((flags & changed).double()[..., None], changed[..., None])

    moves = ForecastResponse.of(evidence.plain, evidence.forecasts, train)
    rows: dict[str, Terms | float] = {"unresponsive": share(moves.unresponsive)}
    if change.expected_sign and not (change.column and train.covariates[change.column].categories):
        raised = [direction(q, e, plain[:, w]) for w, (q, e) in enumerate(zip(queries, edits, strict=True))]
        rows["wrong_sign"] = share(moves.against(change.expected_sign * torch.stack(raised, 1)))
    size = change.size if isinstance(change.size, str) else f"{change.size:g}{' sd' * change.deviations}"
    flags = {
        "out_of_range": support.out_of_range(
            train, edits, f"{change.column or train.target} {SIGNS[change.op]} {size}"
        )
    }
    if change.column:
        flags["entangled"] = support.entangled(train, edits)
    for name, flag in flags.items():
        rows[name] = share(flag.series[None, :, None])
        evidence.notes.extend(flag.notes)
    evidence.notes.append(support.causal_caveat(train, edits))
    return rows
