"""`cfbench COMMAND key=value ...`: dispatch and help. Heavy imports wait until a command needs them."""

from __future__ import annotations

import re
import sys
import textwrap
from collections.abc import Iterable, Sequence
from importlib import metadata, resources

from cfbench.errors import CfbenchError, InputError

COMMANDS = {
    "train": "train replicas of a model and audit them under interventions",
    "evaluate": "audit a saved run again, without training: run=DIR",
    "bench": "score a model's what-if answers on a suite of tasks with a known truth",
    "report": "one report over all the runs under a folder: runs=DIR",
    "forecast": "forecasts from a saved run: run=DIR, and data=FILE for newer rows",
    "whatif": "forecasts with chosen values set: run=DIR scenario=FILE",
    "discover": "a causal graph and its coefficient paths",
    "bounds": "the simulation study of causal risks and their bounds",
}
LISTED_GROUPS = ("model", "dataset", "intervention", "experiment", "logger")
FLAGS = """\
  -m                 sweep: run every combination of values, as in seed=0,1,2
  --config-dir DIR   also take YAML files from DIR
  --cfg job          print the composed settings, and run nothing
"""
# A block that only Hydra reads, with the comment above it.
INTERNAL_SETTINGS = re.compile(r"(^#.*\n)?^(defaults|hydra):\n(  .*\n)*|^_target_.*\n", re.MULTILINE)
HELP_WIDTH = 80
INTERRUPTED = 130


def options(group: str) -> list[str]:
    folder = resources.files("cfbench.conf") / group
    files = folder.iterdir() if folder.is_dir() else ()
    return sorted(file.name.removesuffix(".yaml") for file in files if file.name.endswith(".yaml"))


def _choices(groups: Iterable[str]) -> list[str]:
    return [
        textwrap.fill(
            ", ".join(names), HELP_WIDTH, initial_indent=f"  {group + '=':15}", subsequent_indent=" " * 17
        )
        for group in groups
        if (names := options(group))
    ]


def usage() -> str:
    return "\n".join(
        [
            "cfbench: can this forecaster be trusted for what-if questions?\n",
            "usage: cfbench COMMAND [-m] [key=value ...]\n",
            *(f"  {name:10}{job}" for name, job in COMMANDS.items()),
            "",
            *_choices(LISTED_GROUPS),
            "\nexample: cfbench train dataset=file dataset.path=sales.csv dataset.horizon=14",
            "`cfbench COMMAND --help` lists a command's settings.",
        ]
    )


def command_help(command: str, arguments: Sequence[str]) -> str:
    """The command's YAML files as they are, because their comments explain the settings."""
    conf = resources.files("cfbench.conf")
    text = (conf / f"{command}.yaml").read_text("utf-8")
    groups = re.findall(r"^  - (\w+):", text, re.MULTILINE)
    lines = [
        f"cfbench {command}: {COMMANDS[command]}\n",
        f"usage: cfbench {command} [options] [key=value ...]\n",
    ]
    lines += [FLAGS, *_choices(groups), "\nSettings:\n"]
    shown = [text, (conf / "common.yaml").read_text("utf-8")]
    for group, _, name in (argument.partition("=") for argument in arguments):
        if group in groups and name in options(group):
            own = (conf / group / f"{name}.yaml").read_text("utf-8")
            shown.append(f"# {group}={name}\n" + re.sub(r"(?m)^(?=[a-zA-Z])", f"{group}.", own))
    lines += [textwrap.indent(INTERNAL_SETTINGS.sub("", part).strip(), "  ") + "\n" for part in shown]
    return "\n".join([*lines, "After a choice, as in `dataset=file --help`, its settings are listed too."])


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help", "--version"):
        print(f"cfbench {metadata.version('cfbench')}" if command == "--version" else usage())
        return 0
    try:
        if command not in COMMANDS:
            raise InputError(f"Unknown command {command!r}. Choose from {', '.join(COMMANDS)}.")
        if {"-h", "--help"} & set(rest):
            print(command_help(command, rest))
            return 0
        from cfbench.cli.launch import launch

        launch(command, rest)
    except CfbenchError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print("Interrupted.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
        return INTERRUPTED
    return 0
