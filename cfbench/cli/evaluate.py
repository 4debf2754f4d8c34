"""`cfbench evaluate`: audit a saved run again, into a run folder of its own."""

from __future__ import annotations

from typing import Any

from cfbench import specs
from cfbench.cli.audit_output import protocol_of, show
from cfbench.errors import RunError
from cfbench.runs import job, saved
from cfbench.runs.folder import claim, fresh_path

PROTOCOL_KEYS = ("intervention", "metric", "samples", "seed")
CARRIED_FACTS = ("data_seed", "replicas_differ_by")


def run(settings: dict[str, Any]) -> None:
    earlier = saved.SavedRun.open(settings["run"], settings["trust"], settings["accelerator"])
    if earlier.folder.manifest["kind"] != "audit":
        raise RunError(f"{settings['run']} was not written by train, so it has no test windows to audit.")
    given = {key: settings[key] for key in PROTOCOL_KEYS if settings.get(key) is not None}
    config = {**earlier.config, **given, "run": settings["run"], "out": settings["out"]}
    # What the user names now is trusted; what only the saved config names is not.
    protocol = protocol_of(config, [*settings["trust"], *specs.targets(given)])
    replicas, dataset = earlier.replicas, earlier.dataset_with_truth()
    protocol.check(dataset, len(replicas))
    out = settings["out"] or fresh_path(config["name"], dataset.name)
    with claim(out, "audit", config, saved.fingerprint(dataset.panel)) as folder:
        if folder.finished:
            results = saved.load_results(folder)
        else:
            saved.save_fit(folder, dataset, replicas)
            folder.record(**{fact: earlier.folder.manifest[fact] for fact in CARRIED_FACTS})
            results = job.audit_and_save(folder, config["name"], replicas, dataset, protocol)
            folder.finish()
    show(results, folder)
