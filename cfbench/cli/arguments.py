"""From a job's settings to the arguments of the Python interface."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from cfbench import specs
from cfbench.api.output import Output
from cfbench.cli import terminal
from cfbench.errors import InputError
from cfbench.models.training import Training


def output(settings: dict[str, Any], show: Callable[[Any], None] = lambda result: None) -> Output:
    logger = None if _is_lightnings(settings.get("logger")) else specs.build(settings.get("logger"))
    say = partial(terminal.say, dim=True)
    return Output(settings["out"], settings, settings.get("report", False), logger, say, show)


def training(settings: dict[str, Any]) -> Training:
    """`trainer.*` and the groups beside it. Their objects are made anew for each fit."""

    def maker(spec: dict[str, Any] | None) -> Any:
        return specs.build({**spec, "_partial_": True}) if spec else None

    groups = {name: maker(settings.get(name)) for name in ("optimizer", "scheduler")}
    groups["callbacks"] = [maker(spec) for spec in (settings.get("callbacks") or {}).values() if spec]
    groups["logger"] = maker(settings["logger"]) if _is_lightnings(settings.get("logger")) else None
    for name in groups.keys() & settings["trainer"].keys():
        raise InputError(f"Choose {name}= instead of trainer.{name}.")
    return Training(**specs.build(settings["trainer"]), **groups)


def _is_lightnings(logger: dict[str, Any] | None) -> bool:
    """cfbench's own loggers hear of a whole job, and Lightning's of a network's training."""
    return (
        logger is not None
        and "_target_" in logger
        and not hasattr(specs.build({"_target_": logger["_target_"], "_partial_": True}).func, "logging")
    )


def listed(value: Any) -> list[Any]:
    """A single value may be typed without brackets."""
    return value if isinstance(value, list) else [value]
