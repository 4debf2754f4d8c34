"""`cfbench COMMAND key=value ...`: dispatch and help. Heavy imports wait until a command needs them."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Sequence
from importlib import metadata, resources

from cfbench.errors import CfbenchError, InputError

COMMANDS = {
    "train": "train replicas of a model, audit them under interventions, write a run folder",
    "evaluate": "audit a saved run again, without training: run=DIR",
    "report": "one report over all the runs under a folder: runs=DIR",
    "whatif": "forecasts with chosen values set, beside the plain ones: run=DIR scenario=FILE",
    "discover": "a causal graph and its coefficient paths, from the state-space model",
    "bounds": "the simulation study of causal risks and their bounds",
}
LISTED_GROUPS = ("model", "dataset", "intervention", "experiment", "logger")
INTERRUPTED = 130


def options(group: str) -> list[str]:
    folder = resources.files("cfbench.conf") / group
    files = folder.iterdir() if folder.is_dir() else ()
    return sorted(file.name.removesuffix(".yaml") for file in files if file.name.endswith(".yaml"))


def usage() -> str:
    lines = ["cfbench: can this forecaster be trusted for what-if questions?", ""]
    lines += ["usage: cfbench COMMAND [-m] [key=value ...]", ""]
    lines += [f"  {name:10}{job}" for name, job in COMMANDS.items()] + [""]
    for group in LISTED_GROUPS:
        label = f"  {group + '=':15}"
        lines += textwrap.wrap(
            ", ".join(options(group)), 100, initial_indent=label, subsequent_indent=" " * len(label)
        )
    lines += ["", "example: cfbench train model=var dataset=file dataset.path=sales.csv dataset.horizon=14"]
    return "\n".join(
        [*lines, "`cfbench COMMAND --help` lists a command's settings; -m sweeps over a,b,c values."]
    )


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help", "--version"):
        print(f"cfbench {metadata.version('cfbench')}" if command == "--version" else usage())
        return 0
    try:
        if command not in COMMANDS:
            raise InputError(f"Unknown command {command!r}. Choose from {', '.join(COMMANDS)}.")
        from cfbench.cli.launch import launch

        launch(command, rest)
    except CfbenchError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(
            "Interrupted. The same command, with out= set to its folder, continues from here.",
            file=sys.stderr,
        )
        return INTERRUPTED
    return 0
