"""`cfbench train`: fit the replicas, audit them, and write the run folder."""

from __future__ import annotations

from typing import Any

from cfbench import specs
from cfbench.api.audit import audit
from cfbench.cli import audit_output
from cfbench.cli.arguments import output, training


def run(settings: dict[str, Any]) -> None:
    if settings["study"]:
        from cfbench.cli import study

        return study.run(settings)
    result = audit(
        specs.build(settings["model"]),
        specs.build(settings["dataset"]),
        interventions=specs.build(settings.get("intervention") or {}),
        metrics=specs.build(settings.get("metric") or {}),
        training=training(settings),
        **{
            key: settings[key]
            for key in ("name", "seed", "replicas", "samples", "checks", "correct", "refit")
        },
        out=output(settings, audit_output.show),
    )
    audit_output.say_where(result)
