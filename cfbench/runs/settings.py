"""Which settings make two jobs the same job."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

CHOSEN = "chosen"  # the part of a config that holds what a fit chose for the settings left open
# They change where the output goes, who hears of it or how fast it comes, but no number.
SETTINGS_WITHOUT_EFFECT = ("out", "workers", "logger", "report", "trust")


def with_effect(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in (*SETTINGS_WITHOUT_EFFECT, CHOSEN)}


def settings_hash(config: Mapping[str, Any]) -> str:
    """A setting typed as 0 is the same as one of 0.0."""
    return digest(json.loads(json.dumps(with_effect(config)), parse_float=lambda text: _number(float(text))))


def digest(settings: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]


def _number(value: float) -> float:
    return int(value) if value.is_integer() else value


def differences(saved: Any, given: Any, key: str = "") -> list[str]:
    """The dotted keys at which two configs differ."""
    both_dicts = isinstance(saved, dict) and isinstance(given, dict)
    if not both_dicts or saved.get("_target_") != given.get("_target_"):
        return [] if saved == given else [key.lstrip(".")]
    return [
        d for name in saved | given for d in differences(saved.get(name), given.get(name), f"{key}.{name}")
    ]


def model_name(config: Mapping[str, Any]) -> str:
    """In an audit's results, where a corrected model stands beside the plain one."""
    return f"corrected {config['name']}" if config["correct"] else config["name"]


def is_refitted(config: Mapping[str, Any], windows: int) -> bool:
    """Whether a run has a second set of replicas, trained on its test windows too."""
    return bool(config.get("refit") and windows)
