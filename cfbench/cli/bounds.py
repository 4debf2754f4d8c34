"""`cfbench bounds`: the simulation study of causal risks and their bounds."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

import pandas as pd

from cfbench import specs
from cfbench.api.studies import run_bounds
from cfbench.cli import terminal
from cfbench.cli.arguments import listed, output
from cfbench.errors import InputError
from cfbench.report.summary import number
from cfbench.runs.files import read_table
from cfbench.studies import bounds_tables
from cfbench.studies.bounds_design import Design, Theorem
from cfbench.theory import Search

SHARED_WITH_APPENDIX = ("processes", "seed", "search", "theorem")
SHOWN = {
    "statistical_median": "median S",
    "causal_median": "median G",
    "gap_q90": "90% |G−S|",
    "gap_max": "max |G−S|",
    "paper_over_sharp_median": "Prop. 1 ÷ sharp",
}


def run(settings: dict[str, Any]) -> None:
    designs = _designs(settings)
    folder = run_bounds(designs, listed(settings["formats"]), output(settings), settings["accelerator"])
    _show(read_table(folder, "summary.csv"), designs["main"].theorem)
    terminal.say(f"Saved in {folder.path}")


def _designs(settings: dict[str, Any]) -> dict[str, Design]:
    def built(kind: type, arguments: Any) -> Any:
        if not isinstance(arguments, dict):
            raise InputError(f"Expected the settings of a {kind.__name__.lower()}, not {arguments!r}.")
        return specs.build({"_target_": specs.name_of(kind), **arguments})

    main = {field.name: settings[field.name] for field in fields(Design)}
    main |= {"search": built(Search, main["search"]), "theorem": built(Theorem, main["theorem"])}
    designs = {"main": Design(**main)}
    for name, own in settings["appendix"].items():
        try:
            designs[name] = built(Design, {key: main[key] for key in SHARED_WITH_APPENDIX} | own)
        except InputError as error:
            raise InputError(f"In appendix.{name}: {error} appendix=none leaves it out.") from error
    return designs


def _show(summary: pd.DataFrame, theorem: Theorem) -> None:
    for name, table in summary.groupby("study", sort=False):
        keys = [key for key in bounds_tables.KEYS if table[key].nunique() > 1 or key == "estimator"]
        keys = [key for key in keys if key != "fitted_order"]
        cells = table[keys].astype(str).join(table[list(SHOWN)].map(number))
        cells["violations"] = [
            f"{row.paper_violations:,} / {row.sharp_violations:,}" for row in table.itertuples()
        ]
        header = [*keys, *SHOWN.values(), "violations"]
        title = f"{name}: {table['processes'].iloc[0]:,} processes a row"
        terminal.show_table(title, header, cells.itertuples(index=False))
    notes = [
        "S is the statistical risk, G the causal one. Violations are of Proposition 1 / the sharp bound."
    ]
    if summary["hidden"].any():
        notes.append("With a hidden variable the bounds use only what is observed, so they can fail.")
    if theorem.constants == "authors":
        notes.append("Theorem 1 is drawn with the authors' plotting constants, which guarantee nothing.")
    else:
        missing = 1 - summary.loc[summary["study"] == "main", "theorem_finite"].mean()
        notes.append(f"Theorem 1 gives no guarantee for {missing:.0%} of the main study's fits.")
    terminal.say(*notes, dim=True)
