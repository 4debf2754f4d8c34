"""Objects as plain settings, and back: ``{"_target_": "package.Class", "argument": value}``."""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, Self

from cfbench.errors import InputError, RunError

Spec = dict[str, Any]


class Described:
    """Remembers its constructor's arguments, so that a run made in Python can save its config too.

    The constructor must only check and store them: loading a run calls it with what the folder says.
    """

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        instance._arguments = (args, kwargs)
        return instance


def name_of(target: Any) -> str:
    return f"{target.__module__}.{target.__qualname__}"


def describe(value: Any) -> Any:
    """The settings that `build` turns back into `value`. Other objects leave only the name of their type."""
    if isinstance(value, Described):
        args, kwargs = value._arguments
        bound = inspect.signature(value.__init__).bind(*args, **kwargs)  # type: ignore[misc]
        bound.apply_defaults()
        parameters = bound.signature.parameters.values()
        named = {
            p.name: bound.arguments[p.name]
            for p in parameters
            if p.kind < p.VAR_POSITIONAL or p.kind is p.KEYWORD_ONLY
        }
        return {"_target_": name_of(type(value)), **describe({**named, **kwargs})}
    if isinstance(value, partial):
        return {**describe(value.func), **describe(value.keywords)}
    if inspect.isclass(value) or inspect.isfunction(value):
        return {"_target_": name_of(value), "_partial_": True}
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    return value if value is None or isinstance(value, str | int | float) else name_of(type(value))


def build(spec: Any, trusted: Collection[Any] | None = None) -> Any:
    """Call each `_target_`, innermost first; with `_partial_`, bind its arguments instead.

    For a saved config, pass `trusted`: then only cfbench's own described classes, and the classes or
    names listed, are imported or called.
    """
    if isinstance(spec, list):
        return [build(item, trusted) for item in spec]
    if not isinstance(spec, dict):
        return spec
    target = _resolve(spec["_target_"], trusted) if "_target_" in spec else dict
    arguments = {
        key: build(value, trusted) for key, value in spec.items() if key not in ("_target_", "_partial_")
    }
    if target is dict:
        return arguments
    if spec.get("_partial_"):
        return partial(target, **arguments)
    try:
        inspect.signature(target.__init__ if inspect.isclass(target) else target).bind(
            *[None] * inspect.isclass(target), **arguments
        )
    except TypeError as error:
        raise InputError(f"The settings do not fit {spec['_target_']}: {error}.") from error
    return target(**arguments)


def targets(spec: Any) -> list[str]:
    """Every `_target_` in some settings."""
    if isinstance(spec, dict):
        return [value for key, value in spec.items() if key == "_target_"] + targets(list(spec.values()))
    return [name for item in spec for name in targets(item)] if isinstance(spec, list) else []


def _resolve(name: str, trusted: Collection[Any] | None) -> Any:
    if trusted is None or name in trusted:
        return _imported(name)
    for given in trusted:
        if not isinstance(given, str) and name_of(given) == name:
            return given
    if name.startswith("cfbench.") and "__" not in name:
        target = _imported(name)
        if (
            inspect.isclass(target)
            and issubclass(target, Described)
            and name_of(target).startswith("cfbench.")
        ):
            return target
    raise RunError(
        f"This run was made with {name}, and loading a run executes no code that you have not named. "
        f"If you trust it, add 'trust=[{name}]'."
    )


def _imported(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import {name}: {error}. Install it, or put its folder on PYTHONPATH."
        ) from error
