"""What-if questions put to a run, and the folders that hold their answers."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from cfbench.data.readers import Layout
from cfbench.errors import RunError
from cfbench.evaluation.answer import Answer
from cfbench.runs import migration
from cfbench.runs.files import read_table, write_table
from cfbench.runs.folder import Folder
from cfbench.runs.saved import CHECKS, load_checks

KIND = "whatif"
TABLES = {
    "table": "whatif.csv",
    "totals": "totals.csv",
    "by_step": "by_step.csv",
    "by_group": "by_group.csv",
    "summary": "summary.csv",
    "by_dose": "by_dose.csv",
    "history": "history.parquet",
}
FACTS = ("target", "summed", "changed", "averaged", "best_change", "has_confidence", "warnings", "notes")
# Scenarios and plans name series and dates as the data did. They are other files, with their own encoding.
CARRIED_LAYOUT = ("id", "freq", "dayfirst", "decimal", "timezone")
# Newer data is another export of the same kind.
DATA_LAYOUT = (*CARRIED_LAYOUT, "time", "columns", "missing", "flagged", "sheet", "encoding")


def layout_of(config: Mapping[str, Any], keys: Sequence[str] = CARRIED_LAYOUT) -> Layout | None:
    """How a run's data was read, if it came from the user."""
    dataset = config.get("dataset")
    if not isinstance(dataset, dict) or ("_target_" in dataset and "path" not in dataset):
        return None
    return Layout(**{key: dataset[key] for key in keys if key in dataset})


def write_once(folder: Folder, table: pd.DataFrame, write: Callable[[Folder], None]) -> None:
    """The answer's own `table` tells it from another: an input file may have been edited since."""
    fingerprint = hashlib.sha256(pd.util.hash_pandas_object(table).to_numpy().data).hexdigest()
    if not folder.finished:
        write(folder)
        folder.record(answer=fingerprint)
        folder.finish()
    elif folder.manifest["answer"] != fingerprint:
        raise RunError(
            f"{folder.path} holds the answer to another scenario, or from other data. "
            "Nothing was overwritten; choose another out=."
        )


def save_answer(folder: Folder, answer: Answer) -> None:
    for table, name in (TABLES | CHECKS).items():
        if table != "by_group" or len(answer.by_group):
            write_table(folder, name, getattr(answer, table))
    folder.record(**{fact: getattr(answer, fact) for fact in FACTS})


def load_answer(folder: Folder) -> Answer:
    written = {table: name for table, name in TABLES.items() if table != "by_group" or folder.has(name)}
    tables = {"by_group": pd.DataFrame(columns=["series"])}
    tables |= {table: read_table(folder, name) for table, name in written.items()}
    # CSV keeps no types: the history, which is Parquet, knows the kind of dates.
    kind = tables["history"]["ds"].dtype
    if pd.api.types.is_datetime64_any_dtype(kind):
        # pandas parses to nanoseconds, which start in 1677.
        dates = pa.array(tables["table"]["ds"]).cast(
            pa.timestamp("us", "UTC" if hasattr(kind, "tz") else None)
        )
        tables["table"]["ds"] = dates.to_pandas().astype(kind)
    tables["checks"], tables["check_details"], _ = load_checks(folder)
    facts = migration.answer_facts(folder.manifest)
    return Answer(**tables, **{fact: facts[fact] for fact in FACTS})
