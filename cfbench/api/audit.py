"""`cfbench.audit`: any forecaster, on any data. `cfbench train` calls it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from cfbench import pool, specs
from cfbench.api.audit_job import AuditJob
from cfbench.api.audit_result import Audit
from cfbench.api.output import Out, config_for, output_of
from cfbench.data.loading import as_dataset, named
from cfbench.data.readers.layout import names_in
from cfbench.data.task import Dataset
from cfbench.errors import InputError, require_choice
from cfbench.evaluation.audit import AuditSettings
from cfbench.evaluation.interventions import Intervention, standard_interventions
from cfbench.evaluation.metrics import Metric, standard_metrics
from cfbench.measurement.cross_effects import with_rivals_found
from cfbench.models.corrected.forecaster import Corrected, corrected
from cfbench.models.external.ensemble import as_forecaster, name_of
from cfbench.models.external.leakage import TrainedUntil, unseen
from cfbench.models.interface import CheckpointStore, FitSettings, Replica, Training
from cfbench.runs import saved


def audit(
    forecaster: Any,
    data: Any,
    horizon: int | None = None,
    *,
    windows: int | None = None,
    seed: int = 0,
    replicas: int | None = None,
    samples: int = 100,
    trained_until: TrainedUntil = None,
    interventions: Mapping[str, Intervention] | Sequence[str] | None = None,
    metrics: Mapping[str, Metric] | Sequence[str] | None = None,
    checks: bool = True,
    correct: Sequence[str] | str = (),
    refit: bool = False,
    training: Training | None = None,
    name: str | None = None,
    workers: int | None = None,
    out: Out = None,
    **layout: Any,
) -> Audit:
    """Hold out the last steps of the data, forecast them with and without interventions, and compare.

    Args:
        forecaster: something to train (a cfbench model, a GluonTS estimator or `fit(data, seed)`), something
            fitted (a GluonTS predictor, a `ForecastModule`, `f(history, horizon)` or
            `f(history_df, future_df)`), or a list of these, each of which is then one replica.
        data: a long or wide DataFrame, a Series, a GluonTS dataset, a file's path, a simulator, or a
            dataset's name, such as "m4_hourly".
        horizon, windows: the last `windows` × `horizon` steps are held out. A simulator object has its own.
            With `windows=0` the model trains on everything, and only its effects are checked.
        replicas: how many to train of a single forecaster; by default 2.
        samples: paths for each series, from models that can be told how many to draw.
        trained_until: the last date that the fitted forecasters saw, or "cutoff" if they saw nothing of the
            held-out steps. Accuracy is scored only after it, and not at all without it.
        interventions, metrics: objects by name, or the names of some standard ones; by default all those.
        checks: whether to check the model's response to each lever against the one that the data shows.
        correct: levers whose effect is replaced by the measured one, as `Corrected` does.
        refit: whether to end by training again on all the data, for `forecast` and `whatif`.
        training: the device and, for models that train by gradient steps, Lightning's options.
        name: the model's name in the results.
        workers: threads; by default one for each CPU.
        out: a folder to write while the audit runs. The same call resumes it after an interruption.
        layout: what the data's columns are, such as `known=["price"]` or `instrument="draw"`;
            see `data.readers.Layout`.
    """
    data = named(data, horizon, windows)
    levers = names_in(correct)
    if isinstance(forecaster, Corrected):
        forecaster, levers = forecaster.given, names_in([*forecaster.levers, *levers])
    require_choice("refit", refit, (True, False))
    model = as_forecaster(forecaster, trained_until, not layout.get("id") and _has_integer_ids(data))
    replicas = model.replica_count(replicas, refit)
    audit_settings = AuditSettings(
        by_name("interventions", interventions, standard_interventions(), Intervention),
        by_name("metrics", metrics, standard_metrics(), Metric),
        samples,
        seed,
        checks,
    )
    dataset, output = as_dataset(data, horizon, windows, seed, layout), output_of(out)
    settings = FitSettings(dataset.horizon, 2 if replicas is None else replicas, seed, training or Training())
    audit_settings.check(dataset, settings.replicas)
    unseen(dataset.held_out(0), trained_until)  # refuses a wrong date before any training
    if output:
        output.require_resumable(model.is_described and settings.training.is_described)

    sizes = {"horizon": dataset.horizon, "windows": dataset.windows}
    config = {
        "name": name or name_of(model),
        "model": model.described(),
        "dataset": data if isinstance(data, specs.Described) else sizes | layout,
        **({"rivals": layout["rivals"]} if isinstance(data, specs.Described) and layout else {}),
        "intervention": audit_settings.interventions,
        "metric": audit_settings.metrics,
        "seed": seed,
        "replicas": settings.replicas,
        "samples": samples,
        "checks": checks,
        "correct": levers,
        "refit": refit,
        **settings.training.settings(model.clip_norm),
    }
    with pool.workers(workers):
        dataset, whole = with_rivals_found(dataset), corrected(model, levers)

        def fit(task: Dataset, training: Training, store: CheckpointStore | None = None) -> list[Replica]:
            own = replace(settings, training=training, checkpoints=store, instruments=task.train_instruments)
            return whole.fit(task.train, own)

        return AuditJob(
            config_for(output, specs.describe(config)),
            dataset,
            audit_settings,
            seed,
            model.replicas_differ_by,
            whole,
            fit=partial(fit, dataset, settings.training),
            restore=lambda folder, name: saved.load_replicas(folder, whole, settings.training, name),
            refit=partial(fit, dataset.whole(), settings.training.for_another_fit())
            if refit and dataset.windows
            else None,
        ).run(output)


def _has_integer_ids(data: Any) -> bool:
    if not hasattr(data, "__arrow_c_stream__") or "unique_id" not in getattr(
        data, "column_names", getattr(data, "columns", ())
    ):
        return False
    return pd.api.types.is_integer_dtype(data["unique_id"].to_numpy())


def by_name(what: str, given: Any, standard: dict[str, Any], kind: type) -> dict[str, Any]:
    if given is None:
        return standard
    if isinstance(given, Mapping) and all(isinstance(one, kind) for one in given.values()):
        return {str(name): one for name, one in given.items()}
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{what} must be a list of standard names, or a dict of {kind.__name__}s by name.")
    for name in names:
        require_choice(f"A name in {what}", name, standard)
    return {name: standard[name] for name in names}
