"""What `train` and `evaluate` share: the audit of some replicas, into a folder, a logger and the terminal."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from typing import Any

from cfbench import specs
from cfbench.auditing.engine import Protocol
from cfbench.auditing.evidence import OBSERVATIONAL
from cfbench.auditing.findings import findings
from cfbench.auditing.results import Results
from cfbench.cli import terminal
from cfbench.data.dataset import Dataset
from cfbench.models.interface import Replica
from cfbench.report.summary import ACCURACY, summary
from cfbench.runs import job, saved
from cfbench.runs.folder import PAGE, Folder, claim, fresh_path

ReplicasFor = Callable[[Folder, job.OnLosses | None], Sequence[Replica]]
NOT_PRINTED = ("dose", "causal_rmse_floor")


def protocol_of(settings: dict[str, Any], trusted: Collection[Any] | None = None) -> Protocol:
    interventions, metrics = (
        specs.build(settings.get(group) or {}, trusted) for group in ("intervention", "metric")
    )
    return Protocol(interventions, metrics, settings["samples"], settings["seed"])


def run_audit(
    config: dict[str, Any], dataset: Dataset, protocol: Protocol, replicas_for: ReplicasFor
) -> None:
    """Whatever an earlier process finished in the folder is not done again."""
    logger = specs.build(config["logger"])
    terminal.paragraphs(*dataset.notes, dim=True)
    out = config["out"] or fresh_path(config["name"], dataset.name)
    with (
        claim(out, "audit", config, saved.fingerprint(dataset.panel)) as folder,
        logger.logging(folder, dataset.name) if logger else nullcontext() as log,
    ):
        if folder.finished:
            terminal.say("This run is already finished.", dim=True)
            results = saved.load_results(folder)
        else:
            resumed = folder.has(job.CHECKPOINT) or folder.has(saved.REPLICAS)
            terminal.say(f"{'Resuming' if resumed else 'Writing to'} {folder.path}", dim=True)
            replicas = replicas_for(folder, log and log.losses)
            results = job.audit_and_save(folder, config["name"], replicas, dataset, protocol)
            folder.finish()
        show(results, folder, dataset.notes)
        if len(results.table) and config["report"] and not folder.has(PAGE):
            from cfbench.report.audit_page import write_report  # matplotlib is slow to import

            write_report(folder, results, dataset)
        if len(results.table) and log:
            log.results(results, dataset)
    terminal.say(f"Saved in {folder.path}" + f"; the report is {PAGE}" * folder.has(PAGE))


def show(results: Results, folder: Folder, already_said: Collection[str] = ()) -> None:
    table = results.table[~results.table["metric"].isin(NOT_PRINTED)]
    if len(table):
        terminal.heading(f"{table['model'].iloc[0]} on {table['dataset'].iloc[0]}\n")
    accuracy = table["metric"].isin(ACCURACY)
    for rows in (table[accuracy & (table["condition"] == OBSERVATIONAL)], table[~accuracy]):
        if (cells := summary(rows).T).size:
            terminal.show_table("", ["", *cells], cells.itertuples())
    terminal.paragraphs(*(note for note in results.notes if note not in already_said), dim=True)
    if sentences := findings(results, folder.manifest["replicas_differ_by"]):
        terminal.heading("Finding")
        terminal.paragraphs(sentences[0], " ".join(sentences[1:]), "")
