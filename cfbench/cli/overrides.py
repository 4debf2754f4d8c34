"""Paths and column names as users type them, made acceptable to Hydra's grammar."""

from __future__ import annotations

import os
import re

from hydra.core.override_parser.types import Quote, QuotedString

# Hydra would reject `Zürich.csv` or `~/x`, and read `2024_01` as a number.
TEXT_KEY = re.compile(
    r"\+{0,2}(out|run|runs|scenario|future|name|start|end"
    r"|dataset\.(path|name|time|value|sheet|decimal|timezone|id|columns|known|past|static|categorical)"
    r"|intervention\.\w+\.column)"
)


def quoted(argument: str, sweeping: bool) -> str:
    key, equals, value = argument.partition("=")
    if (
        not equals
        or not TEXT_KEY.fullmatch(key)
        or value in ("", "null")
        or value[0] in "'\""
        or "${" in value
    ):
        return argument
    if os.path.lexists(os.path.expanduser(value)) or value == ",":  # noqa: PTH111
        return f"{key}={_as_text(value)}"
    # In a sweep, commas outside brackets separate the values to try.
    choices = re.split(r",(?![^\[]*\])", value) if sweeping else [value]
    return f"{key}={','.join(map(_as_text_or_list, choices))}"


def _as_text_or_list(value: str) -> str:
    if not (value.startswith("[") and value.endswith("]")):
        return _as_text(value)
    if "'" in value or '"' in value:
        return value
    return f"[{','.join(_as_text(item.strip()) for item in value[1:-1].split(',') if item.strip())}]"


def _as_text(value: str) -> str:
    return QuotedString(value, Quote.single).with_quotes()
