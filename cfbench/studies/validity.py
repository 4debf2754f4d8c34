"""Does the audit track the truth? Every model is audited on every simulator, and judged by its true error."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import pandas as pd

from cfbench import pool, progress
from cfbench.data import masked
from cfbench.data.task import Dataset, Source
from cfbench.errors import InputError, require_count
from cfbench.evaluation.audit import AuditSettings
from cfbench.evaluation.interventions import Intervention
from cfbench.evaluation.metrics import Accuracy, CausalError, Disagreement, Width
from cfbench.models.interface import Forecaster, Training
from cfbench.studies import validity_tables
from cfbench.suite.cases import ScoredFit

KEPT = [
    "rmse",
    "coverage80",
    "width80",
    "disagreement",
    "causal_rmse_floor",
    "causal_rmse",
    "causal_rmse_excess",
    "causal_rmse_estimate",
]


class Validity:
    """Each of `simulators` gets those of `sizes` (series, length, horizon, windows) that it leaves unset."""

    def __init__(
        self,
        simulators: Mapping[str, partial[Source]],
        models: Mapping[str, Forecaster],
        interventions: Mapping[str, Intervention],
        sizes: Mapping[str, int],
        replicas: int = 2,
        samples: int = 100,
        max_steps: int | None = None,
    ) -> None:
        for name, group in (("simulators", simulators), ("models", models), ("interventions", interventions)):
            require_count(f"The number of study.{name}", len(group))
        require_count("study.replicas", replicas, least=2)
        self.sources = {name: make(**{**sizes, **make.keywords}) for name, make in simulators.items()}
        self.models, self.interventions = models, interventions
        self.replicas, self.samples, self.training = replicas, samples, Training(max_steps)

    def run(self, seed: int) -> dict[str, pd.DataFrame]:
        metrics = {type(m).__name__: m for m in (Accuracy(), Width(), Disagreement(), CausalError())}
        protocol = AuditSettings(self.interventions, metrics, self.samples, seed, checks=False)
        datasets = {name: source.load(seed) for name, source in self.sources.items()}
        for name, dataset in datasets.items():
            if dataset.oracle is None:
                raise InputError(f"study.simulators.{name} does not know its truth.")
            protocol.check(dataset, self.replicas)
        cases = []
        with pool.workers(), progress.task("Audits", len(datasets) * len(self.models)) as advance:
            for simulator, dataset in datasets.items():
                for model in self.models:
                    cases.append(self._cases(simulator, dataset, model, protocol))
                    advance(1)
        return validity_tables.tables(pd.concat(cases, ignore_index=True))

    def _cases(self, simulator: str, dataset: Dataset, name: str, protocol: AuditSettings) -> pd.DataFrame:
        """One row for each condition."""
        model, train = self.models[name], dataset.train
        table = ScoredFit.run(model, dataset, protocol, self.replicas, self.training).table
        wide = table.pivot(index="condition", columns="metric", values="value")
        wide = wide.reindex(table["condition"].unique(), columns=KEPT).rename_axis(
            index="condition", columns=None
        )
        std = float(masked.moments(train.values, train.observed)[1].square().mean().sqrt())
        facts = {"simulator": simulator, "model": name, "replicas_differ_by": model.replicas_differ_by}
        return pd.DataFrame({**facts, "deviation": std, **wide.reset_index()})
