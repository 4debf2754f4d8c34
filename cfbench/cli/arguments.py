"""From a job's settings to the arguments of the Python interface."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from cfbench import specs
from cfbench.api.output import Output
from cfbench.cli import terminal


def output(settings: dict[str, Any], show: Callable[[Any], None] = lambda result: None) -> Output:
    logger, say = specs.build(settings.get("logger")), partial(terminal.say, dim=True)
    return Output(settings["out"], settings, settings.get("report", False), logger, say, show)


def listed(value: Any) -> list[Any]:
    """A single value may be typed without brackets."""
    return value if isinstance(value, list) else [value]
