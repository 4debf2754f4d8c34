"""`cfbench train`: fit the replicas, audit them, and write the run folder."""

from __future__ import annotations

from typing import Any

from cfbench import specs
from cfbench.cli import terminal
from cfbench.cli.audit_output import protocol_of, show
from cfbench.models.interface import Plan, Training
from cfbench.runs import job, saved
from cfbench.runs.folder import claim, fresh_path


def run(settings: dict[str, Any]) -> None:
    if settings["study"]:
        from cfbench.cli import study

        return study.run(settings)
    model, protocol = specs.build(settings["model"]), protocol_of(settings)
    training = specs.build({"_target_": specs.name_of(Training), **settings["trainer"]})
    dataset = specs.build(settings["dataset"]).load(protocol.seed)
    plan = Plan(dataset.horizon, settings["replicas"], protocol.seed, training)
    protocol.check(dataset, plan.replicas)
    terminal.say(*dataset.notes, dim=True)
    out = settings["out"] or fresh_path(settings["name"], dataset.name)
    with claim(out, "audit", settings, saved.fingerprint(dataset.panel)) as folder:
        if folder.finished:
            terminal.say("This run is already finished.")
            results = saved.load_results(folder)
        else:
            terminal.say(f"Writing to {folder.path}", dim=True)
            replicas = job.fit(folder, dataset, model, plan)
            results = job.audit_and_save(folder, settings["name"], replicas, dataset, protocol)
            folder.finish()
    show(results, folder, dataset.notes)
