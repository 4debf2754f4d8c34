"""Paths and column names as users type them, made acceptable to Hydra's grammar."""

from __future__ import annotations

import os
import re

from hydra.core.override_parser.types import Quote, QuotedString

# Hydra would reject `Zürich.csv` or `~/x`, and read `2024_01` as a number.
TEXT_KEY = re.compile(
    r"\+{0,2}(out|run|runs|suite|scenario|future|name|start|end"
    r"|dataset\.(path|name|time|value|sheet|decimal|timezone|id|columns|known|past|static|categorical)"
    r"|dataset\.(instrument|rivals)|correct|data|origin|by|times"
    r"|model\.(estimator|weights)|logger\.(project|entity|group|tags)"
    r"|hydra\.(run|sweep)\.dir|columns|required|forbidden|responses_at"
    r"|intervention\.\w+\.column)"
)
OWN_TRAINER_KEYS = ("max_steps", "batch_size", "learning_rate", "clip_norm", "accelerator")
FLAGS = re.compile(r"correct=(true|false)(,(true|false))*", re.IGNORECASE)  # as `bench` takes it
INTERPOLATION = re.compile(r"\$\{.+\}")


def quoted(argument: str, sweeping: bool) -> str:
    key, equals, value = argument.partition("=")
    if key.startswith("trainer.") and key.removeprefix("trainer.") not in OWN_TRAINER_KEYS:
        return f"++{argument}"  # one of Lightning's many options, which no YAML file lists
    if not equals or not TEXT_KEY.fullmatch(key) or value in ("", "null") or FLAGS.fullmatch(argument):
        return argument
    if os.path.lexists(os.path.expanduser(value)) or value == ",":  # noqa: PTH111
        return f"{key}={literal(value)}"
    if value[0] in "'\"" or INTERPOLATION.search(value):
        return argument
    # In a sweep, commas outside brackets separate the values to try.
    choices = re.split(r",(?![^\[]*\])", value) if sweeping else [value]
    return f"{key}={','.join(map(_as_text_or_list, choices))}"


def _as_text_or_list(value: str) -> str:
    if not (value.startswith("[") and value.endswith("]")):
        return literal(value)
    if "'" in value or '"' in value:
        return value
    return f"[{','.join(literal(item.strip()) for item in value[1:-1].split(',') if item.strip())}]"


def literal(text: str) -> str:
    """A value that Hydra takes as it is, even where it looks like the start of an interpolation."""
    return QuotedString(re.sub(r"(\\*)\$\{", r"\1\1\\${", text), Quote.single).with_quotes()
