"""The studies as jobs: each writes its tables and figures to a folder, and returns that."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from cfbench import progress
from cfbench.api.output import Output, config_for
from cfbench.errors import require_choice
from cfbench.models.training import ACCELERATORS, Training
from cfbench.report import bounds_figures, style
from cfbench.runs.files import write_table
from cfbench.runs.folder import Folder
from cfbench.studies import bounds, bounds_tables
from cfbench.studies.bounds_design import Design


def run_study(name: str, study: Any, draw: Callable[..., Any] | None, seed: int, out: Output) -> Folder:
    """`study.run(seed)` gives tables by file name, and `draw(tables)` gives figures by name."""
    with out.claim("study", config_for(out, {"name": name, "seed": seed}), (name,)) as folder:
        if not folder.finished:
            tables = study.run(seed)
            for file, table in tables.items():
                write_table(folder, file, table)
            for title, figure in draw(tables).items() if draw else ():
                _write_figure(folder, title, figure, ("png", "pdf"))
            folder.finish()
    return folder


def run_bounds(
    designs: Mapping[str, Design], formats: Sequence[str], out: Output, accelerator: str = "auto"
) -> Folder:
    require_choice("accelerator", accelerator, ACCELERATORS)
    device = Training(accelerator=accelerator).named_device
    style.require_formats(formats)
    with out.claim(
        "bounds", config_for(out, {name: repr(design) for name, design in designs.items()})
    ) as folder:
        if folder.finished:
            out.say("This study is already finished.")
            return folder
        summaries, buckets = {}, {}
        for name, design in designs.items():
            rows = bounds.run(design, f"Fitting ({name})", device)
            summaries[name], buckets[name] = bounds_tables.summary(rows), bounds_tables.buckets(rows)
            write_table(folder, f"processes/{name}.parquet", rows)
            drawings = bounds_figures.of_study(
                name, rows, buckets[name], design.theorem.constants == "authors"
            )
            with progress.task(f"Drawing ({name})", len(drawings)) as advance:
                for title, draw in drawings.items() if formats else ():
                    _write_figure(folder, title, draw(), formats)
                    advance(1)
        for name, tables in (("summary.csv", summaries), ("buckets.csv", buckets)):
            write_table(folder, name, pd.concat(tables, names=["study"]).reset_index("study"))
        folder.finish()
    return folder


def _write_figure(folder: Folder, title: str, figure: Any, formats: Sequence[str]) -> None:
    for format in formats:
        folder.write(f"figures/{title}.{format}", style.render(figure, format))
