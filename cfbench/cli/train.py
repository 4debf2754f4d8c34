"""`cfbench train`: fit the replicas, audit them, and write the run folder."""

from __future__ import annotations

from typing import Any

from cfbench import specs
from cfbench.cli.audit_output import protocol_of, run_audit
from cfbench.models.interface import Plan, Training
from cfbench.runs import job


def run(settings: dict[str, Any]) -> None:
    if settings["study"]:
        from cfbench.cli import study

        return study.run(settings)
    model, protocol = specs.build(settings["model"]), protocol_of(settings)
    training = specs.build({"_target_": specs.name_of(Training), **settings["trainer"]})
    dataset = specs.build(settings["dataset"]).load(protocol.seed)
    plan = Plan(dataset.horizon, settings["replicas"], protocol.seed, training)
    protocol.check(dataset, plan.replicas)
    run_audit(settings, dataset, protocol, lambda folder, heard: job.fit(folder, dataset, model, plan, heard))
