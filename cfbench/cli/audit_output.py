"""An audit in the terminal."""

from __future__ import annotations

from cfbench.api.audit_result import Audit
from cfbench.cli import terminal
from cfbench.evaluation.evidence import OBSERVATIONAL
from cfbench.report.findings import findings
from cfbench.report.summary import ACCURACY, summary
from cfbench.runs.folder import PAGE

NOT_PRINTED = ("dose", "causal_rmse_floor")


def show(audit: Audit) -> None:
    table = audit.table[~audit.table["metric"].isin(NOT_PRINTED)]
    if len(table):
        terminal.heading(f"{table['model'].iloc[0]} on {table['dataset'].iloc[0]}\n")
    for paragraph in audit.verdict:
        terminal.paragraphs(paragraph, "")
    accuracy = table["metric"].isin(ACCURACY)
    for rows in (table[accuracy & (table["condition"] == OBSERVATIONAL)], table[~accuracy]):
        if (cells := summary(rows).T).size:
            terminal.show_table("", ["", *cells], cells.itertuples())
    if sentences := findings(audit, audit.replicas_differ_by):
        terminal.paragraphs(sentences[0], " ".join(sentences[1:]), "")
    terminal.paragraphs(*(note for note in audit.notes if note not in audit.dataset.notes), "", dim=True)


def say_where(audit: Audit) -> None:
    assert audit.path is not None
    terminal.say(f"Saved in {audit.path}" + f"; the report is {PAGE}" * (audit.path / PAGE).is_file())
