"""`cfbench forecast`: a saved run's forecasts from the end of its data, or of newer data."""

from __future__ import annotations

from typing import Any

from cfbench.api.forecast import TABLE, forecast
from cfbench.cli import terminal
from cfbench.cli.arguments import listed, output
from cfbench.report import forecast_text

PASSED_ON = ("run", "data", "future", "horizon", "origin", "samples", "seed", "accelerator")


def run(settings: dict[str, Any]) -> None:
    result = forecast(
        **{key: settings[key] for key in PASSED_ON}, trust=listed(settings["trust"]), out=output(settings)
    )
    terminal.paragraphs("", forecast_text.headline(result.table, result.target), "")
    rows = forecast_text.first_rows(result.table)
    terminal.show_table("", list(rows), rows.itertuples(index=False))
    terminal.paragraphs(*result.notes, "", dim=True)
    terminal.say(f"Saved in {result.path}; all {len(result.table):,} rows are in {TABLE}")
