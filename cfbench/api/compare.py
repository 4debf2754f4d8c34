"""One report over all the runs under a folder."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from cfbench.errors import InputError
from cfbench.report import style
from cfbench.report.comparison_page import comparison_report
from cfbench.report.page import Report
from cfbench.runs.collection import collect
from cfbench.runs.folder import claim

DEFAULT_FOLDER = "report"


def compare(
    runs: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, formats: Sequence[str] = ("pdf",)
) -> tuple[Report, Path]:
    """The report, and the folder that it was written to."""
    root = Path(runs).expanduser()
    path = Path(out).expanduser() if out else root / DEFAULT_FOLDER
    style.require_formats(formats)
    found, left_out = collect(root)
    if not found:
        raise InputError("\n  ".join([f"{root} holds no finished run of train or evaluate.", *left_out]))
    # A report is made from the runs alone, so a later one over the same folder replaces it.
    with claim(path, "report", {"runs": os.path.relpath(root, path)}) as folder:
        report = comparison_report(found, left_out, path)
        folder.replace_outputs(report.files(formats))
        folder.finish()
    return report, path
