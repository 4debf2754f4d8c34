"""A study reads only its own settings. What a user sets beside them is passed on to it, or refused."""

from __future__ import annotations

from collections.abc import Sequence

from omegaconf import DictConfig

from cfbench.errors import InputError

AUDIT_KEYS = (
    "model",
    "dataset",
    "intervention",
    "metric",
    "trainer",
    "callbacks",
    "optimizer",
    "scheduler",
    "replicas",
    "samples",
    "correct",
    "refit",
)


def for_the_study(config: DictConfig, lines: Sequence[str]) -> list[str]:
    """Further overrides, which add the model that `lines` name to a study of several."""
    if not config.get("study"):
        return []
    added = []
    for line in lines:
        key = line.partition("=")[0].lstrip("+~").partition(".")[0]
        if key == "model" and "models" in config.study:
            added = [f"++study.models.{config.hydra.runtime.choices.model}=${{model}}"]
        elif key in AUDIT_KEYS:
            settings = ", ".join(f"study.{name}" for name in config.study if name != "_target_")
            raise InputError(
                f"{config.name} is a study, which would ignore {line}. Its settings are {settings}."
            )
    return added
