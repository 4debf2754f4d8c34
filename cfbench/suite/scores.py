"""One model's scores on one task."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cfbench.data.limits import MAX_REPLICAS, MAX_SAMPLES
from cfbench.errors import CfbenchError, InputError, require_choice, require_count
from cfbench.evaluation.audit import AuditSettings
from cfbench.evaluation.checks.check import check
from cfbench.evaluation.checks.verdicts import DECIDING_STEPS, PRECEDENCE
from cfbench.evaluation.evidence import OBSERVATIONAL
from cfbench.evaluation.metrics import Accuracy, Disagreement
from cfbench.evaluation.metrics.effect_error import EffectError
from cfbench.models.corrected.forecaster import corrected
from cfbench.models.ensemble import Ensemble
from cfbench.models.interface import Forecaster, Training
from cfbench.models.naive import SeasonalNaive
from cfbench.suite.cases import ScoredFit
from cfbench.suite.tasks import DrawnTask, Task

INTERVENED = "intervened"
# Each score's row in an audit.
METRICS = {
    "effect_error": (INTERVENED, "effect_error"),
    "mase": (OBSERVATIONAL, "mase"),
    "coverage80": (OBSERVATIONAL, "coverage80"),
    "mase_intervened": (INTERVENED, "mase"),
    "coverage80_intervened": (INTERVENED, "coverage80"),
    "disagreement": (INTERVENED, "disagreement_scaled"),
}
CHECK_CALLS = 2


@dataclass(frozen=True)
class Entry:
    """A model as it enters the benchmark. With `correct`, each task's levers are corrected."""

    model: Forecaster
    correct: bool
    replicas: int
    samples: int
    checks: bool
    training: Training

    def __post_init__(self) -> None:
        require_count("replicas", self.replicas, most=MAX_REPLICAS)
        require_count("samples", self.samples, least=2, most=MAX_SAMPLES)
        require_choice("checks", self.checks, (True, False))
        if self.training.logger:
            raise InputError(
                "A logger of Lightning's follows one training, and bench has many. Use logger=wandb."
            )
        if not isinstance(self.correct, bool):
            raise InputError("Tasks differ in their levers, so correct is true or false here.")

    def protocol(self, task: Task, drawn: DrawnTask) -> AuditSettings:
        metrics = {
            "accuracy": Accuracy(),
            "disagreement": Disagreement(),
            "effect": EffectError(task.relative),
        }
        interventions = {INTERVENED: drawn.intervention}
        return AuditSettings(interventions, metrics, self.samples, drawn.seed, checks=False, blind=True)

    def scores(self, task: Task, seed: int) -> dict[str, Any]:
        """A row of scores.csv: each metric with its interval over series, and what the task was."""
        drawn = task.drawn(seed)
        dataset, protocol = drawn.dataset, self.protocol(task, drawn)
        model = corrected(self.model, [column for column in drawn.columns if column and self.correct])
        start = time.perf_counter()
        try:
            case = ScoredFit.run(model, dataset, protocol, self.replicas, self.training)
        except CfbenchError as error:
            raise type(error)(f"On the task {task.name}: {error}") from error
        figures = _figures(case.table, list(METRICS))
        if math.isnan(figures["effect_error"]):
            raise InputError(f"This model cannot take the intervention of the task {task.name}.")
        facts = {
            "seconds": time.perf_counter() - start,
            "pretrained": case.pretrained,
            "replicas_differ_by": model.replicas_differ_by,
        }
        naive = ScoredFit.run(SeasonalNaive(), dataset, protocol, 1, self.training)
        return {
            **{"task": task.name, "seed": seed, "family": task.family, "half": task.half},
            "hidden_cause": task.hidden_cause,
            **figures,
            "naive_mase": _figures(naive.table, ["mase"])["mase"],
            "verdict": _verdict(case.ensemble, drawn, self.samples) if self.checks else None,
            **facts,
        }


def _figures(table: pd.DataFrame, metrics: Sequence[str]) -> dict[str, float]:
    rows = table.set_index(["condition", "metric"]).reindex([METRICS[name] for name in metrics])
    return {
        name + ending: float(value)
        for name, row in zip(metrics, rows[["value", "low", "high"]].to_numpy(), strict=True)
        for ending, value in zip(("", "_low", "_high"), row, strict=True)
    }


def _verdict(ensemble: Ensemble, drawn: DrawnTask, samples: int) -> str | None:
    """The audit's own, on the columns that the task changes. It knows nothing of the truth."""
    sources = drawn.sources
    findings = [sources.best(one) for one in (sources.target, *sources.known) if one.column in drawn.columns]
    table = check(ensemble, sources, drawn.seed, samples, CHECK_CALLS, only=findings).table
    found = set(table.loc[table["step"].isin(DECIDING_STEPS), "verdict"])
    return next((verdict for verdict in PRECEDENCE if verdict in found), None)
