"""`cfbench evaluate`: audit a saved run again, into a run folder of its own."""

from __future__ import annotations

from typing import Any

from cfbench import specs
from cfbench.api.evaluate import evaluate
from cfbench.cli import audit_output
from cfbench.cli.arguments import listed, output


def run(settings: dict[str, Any]) -> None:
    result = evaluate(
        settings["run"],
        interventions=specs.build(settings.get("intervention")),
        metrics=specs.build(settings.get("metric")),
        trust=listed(settings["trust"]),
        **{key: settings[key] for key in ("samples", "seed", "checks", "accelerator")},
        out=output(settings, audit_output.show),
    )
    audit_output.say_where(result)
