"""The errors that a user can act on. The command line prints them without a traceback."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real


class CfbenchError(Exception):
    """A short message that names the cause and what to do about it."""


class InputError(CfbenchError, ValueError):
    """Data or settings that cannot be used."""


class ModelError(CfbenchError, RuntimeError):
    """A forecaster failed to train or to forecast."""


class RunError(CfbenchError, RuntimeError):
    """A run folder cannot be written or read."""


def require_count(name: str, value: object, least: int = 1, most: int | None = None) -> None:
    """Refuse a setting that is not a whole number within its limits."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if most is not None and int(value) > most:
        raise InputError(f"{name} is {value:,}, above the limit of {most:,}.")


def require_number(name: str, value: object, positive: bool = False) -> None:
    if not isinstance(value, Real) or not math.isfinite(value) or (positive and float(value) <= 0):
        raise InputError(f"{name} must be a {'positive' if positive else 'finite'} number, not {value!r}.")


def require_share(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise InputError(f"{name} must be at least 0 and below 1, not {value!r}.")


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")


def require_flags(**flags: object) -> None:
    """Refuse a model's setting that is neither true nor false."""
    for name, value in flags.items():
        require_choice(f"model.{name}", value, (True, False))


def some_of(names: Sequence[object], shown: int = 5) -> str:
    """A list short enough for a message."""
    listed = ", ".join(repr(name) for name in names[:shown])
    return listed if len(names) <= shown else f"{listed} and {len(names) - shown:,} more"
