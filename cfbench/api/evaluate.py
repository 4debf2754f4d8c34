"""`cfbench.evaluate`: audit a saved run again, without training."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from cfbench import pool, specs
from cfbench.api.audit import by_name
from cfbench.api.audit_job import AuditJob
from cfbench.api.audit_result import Audit
from cfbench.api.output import Out, output_of
from cfbench.errors import RunError
from cfbench.evaluation.audit import AuditSettings
from cfbench.evaluation.interventions import Intervention, standard_interventions
from cfbench.evaluation.metrics import Metric, standard_metrics
from cfbench.runs import saved
from cfbench.runs.saved import SavedRun
from cfbench.runs.settings import SETTINGS_WITHOUT_EFFECT


def evaluate(
    run: str | os.PathLike[str],
    *,
    interventions: Mapping[str, Intervention] | Sequence[str] | None = None,
    metrics: Mapping[str, Metric] | Sequence[str] | None = None,
    samples: int | None = None,
    seed: int | None = None,
    checks: bool | None = None,
    trust: Collection[Any] = (),
    accelerator: str = "auto",
    workers: int | None = None,
    out: Out = None,
) -> Audit:
    """What is left at None stays as in the folder `run`. `cfbench.audit` and `load` explain the rest."""
    earlier, output = SavedRun.open(run, trust, accelerator), output_of(out)
    manifest = earlier.folder.manifest
    if manifest["kind"] != "audit":
        raise RunError(f"{run} was not written by train, so it has no test windows to audit.")
    given: dict[str, Any] = {
        key: value
        for key, value in (("samples", samples), ("seed", seed), ("checks", checks))
        if value is not None
    }
    if interventions is not None:
        given["intervention"] = by_name(
            "interventions", interventions, standard_interventions(), Intervention
        )
    if metrics is not None:
        given["metric"] = by_name("metrics", metrics, standard_metrics(), Metric)
    typed = output.config if output and output.config else {}
    # A saved config never chooses where output goes, or who hears of it.
    config = {key: value for key, value in earlier.config.items() if key not in SETTINGS_WITHOUT_EFFECT}
    config |= specs.describe(given) | {"run": os.fspath(run)}
    config |= {key: typed[key] for key in (*given, *SETTINGS_WITHOUT_EFFECT) if key in typed}
    interventions, metrics = (
        given[group] if group in given else specs.build(config.get(group) or {}, trust)
        for group in ("intervention", "metric")
    )
    assert isinstance(interventions, Mapping) and isinstance(metrics, Mapping)
    settings = AuditSettings(interventions, metrics, config["samples"], config["seed"], config["checks"])
    with pool.workers(workers):
        replicas, dataset = earlier.replicas, earlier.dataset_with_truth()
        settings.check(dataset, len(replicas))
        facts = (manifest["data_seed"], manifest["replicas_differ_by"], earlier.model)
        fits = {saved.REPLICAS: replicas, saved.REFITS: earlier.refits}
        job = AuditJob(
            config,
            dataset,
            settings,
            *facts,
            lambda _: replicas,
            lambda _, name: fits[name],
            lambda: earlier.refits,
        )
        return job.run(output)
