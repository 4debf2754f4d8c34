"""`cfbench evaluate`: audit a saved run again, into a run folder of its own."""

from __future__ import annotations

from typing import Any

from cfbench import specs
from cfbench.cli.audit_output import protocol_of, run_audit
from cfbench.errors import RunError
from cfbench.models.interface import Replica
from cfbench.runs import saved
from cfbench.runs.folder import SETTINGS_WITHOUT_EFFECT, Folder

PROTOCOL_KEYS = ("intervention", "metric", "samples", "seed")
CARRIED_FACTS = ("data_seed", "replicas_differ_by")


def run(settings: dict[str, Any]) -> None:
    trust = settings["trust"] if isinstance(settings["trust"], list) else [settings["trust"]]
    earlier = saved.SavedRun.open(settings["run"], trust, settings["accelerator"])
    if earlier.folder.manifest["kind"] != "audit":
        raise RunError(f"{settings['run']} was not written by train, so it has no test windows to audit.")
    given = {key: settings[key] for key in PROTOCOL_KEYS if settings.get(key) is not None}
    # A saved config never chooses where output goes, or who hears of it.
    config = earlier.config | given | {key: settings[key] for key in ("run", *SETTINGS_WITHOUT_EFFECT)}
    # What the user names now is trusted; what only the saved config names is not.
    protocol = protocol_of(config, [*trust, *specs.targets(given)])
    replicas, dataset = earlier.replicas, earlier.dataset_with_truth()
    protocol.check(dataset, len(replicas))

    def copied_into(folder: Folder, _on_losses: object) -> list[Replica]:
        saved.save_fit(folder, dataset, replicas)
        folder.record(**{fact: earlier.folder.manifest[fact] for fact in CARRIED_FACTS})
        return replicas

    run_audit(config, dataset, protocol, copied_into)
