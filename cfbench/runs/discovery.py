"""A discovery's folder. It holds data and replicas as a training run does, so `whatif` can read it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from cfbench import specs
from cfbench.discovery.findings import DiscoveryTables
from cfbench.models.ssm.forecaster import SSM
from cfbench.runs import migration
from cfbench.runs.files import read_table, write_table
from cfbench.runs.folder import Folder
from cfbench.runs.saved import SavedRun, save_fit

KIND = "discover"
TABLES = {
    "edges": "edges.csv",
    "candidates": "candidates.csv",
    "paths": "paths.parquet",
    "volatility": "volatility.parquet",
    "responses": "responses.parquet",
}


def config_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings, and the forecaster that reloads the replicas."""
    keys = ("lags", "order", "volatility_order", "noise")
    shared = {key: settings[key] for key in keys if settings[key] is not None}
    return {**settings, "name": "ssm", "model": specs.describe(SSM(graph=True, **shared))}


def save_findings(folder: Folder, findings: DiscoveryTables) -> None:
    for field, name in TABLES.items():
        write_table(folder, name, getattr(findings, field))
    save_fit(folder, findings.dataset, findings.replicas)
    folder.record(
        warnings=list(findings.warnings),
        notes=list(findings.notes),
        replicas_differ_by=findings.replicas_differ_by,
    )
    folder.finish()


def load_findings(folder: Folder) -> DiscoveryTables:
    run, tables = SavedRun(folder), {field: read_table(folder, name) for field, name in TABLES.items()}
    facts = migration.discovery_facts(folder.manifest)
    return DiscoveryTables(
        **tables, warnings=facts["warnings"], notes=facts["notes"], dataset=run.dataset, replicas=run.replicas
    )
