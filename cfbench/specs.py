"""Objects as plain settings, and back: ``{"_target_": "package.Class", "argument": value}``."""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, Self

import cfbench
from cfbench.errors import InputError, RunError

Spec = dict[str, Any]


class Described:
    """Remembers its constructor's arguments, so that a run made in Python can save its config too.

    The constructor must only check and store them: loading a run calls it with what the folder says.
    """

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        object.__setattr__(instance, "_arguments", (args, kwargs))  # a subclass may be frozen
        return instance


def name_of(target: Any) -> str:
    """The public name where there is one, so that a saved config outlasts a move of the class."""
    is_public = target.__module__.startswith("cfbench.") and target.__qualname__ in cfbench.__all__
    return f"{'cfbench' if is_public else target.__module__}.{target.__qualname__}"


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
    """Hydra's `instantiate` of settings whose interpolations are already resolved.

    For a saved config, pass `trusted`: then only cfbench's own described classes, and the classes or
    names listed, are imported or called.
    """
    from hydra.errors import InstantiationException
    from hydra.utils import instantiate
    from omegaconf import OmegaConf

    config = OmegaConf.create({"value": _allowed(spec, trusted)}, flags={"allow_objects": True})
    try:
        return instantiate(config, _convert_="all")["value"]
    except InstantiationException as error:
        raise error.__cause__ or InputError(str(error)) from None


def _allowed(spec: Any, trusted: Collection[Any] | None) -> Any:
    """The settings with each `_target_` checked and resolved, and with nothing left to interpolate."""
    if isinstance(spec, list):
        return [_allowed(item, trusted) for item in spec]
    if not isinstance(spec, dict):
        is_special = isinstance(spec, str) and ("${" in spec or "???" in spec)
        is_plain = spec is None or type(spec) in (str, int, float, bool)
        return spec if is_plain and not is_special else {"_target_": lambda: spec}
    checked = {
        key: _allowed(value, trusted) for key, value in spec.items() if key not in ("_target_", "_partial_")
    }
    if "_target_" not in spec:
        return checked
    target = _resolve(spec["_target_"], trusted)

    def call(*args: Any, **arguments: Any) -> Any:
        function, own = (target.__init__, [None]) if inspect.isclass(target) else (target, [])
        signature = inspect.signature(function)
        try:
            (signature.bind_partial if spec.get("_partial_") else signature.bind)(*own, *args, **arguments)
        except TypeError as error:
            raise InputError(f"The settings do not fit {spec['_target_']}: {error}.") from error
        if spec.get("_partial_"):
            return partial(target, *args, **arguments)  # Hydra's own would hide the target from `describe`
        return target(*args, **arguments)

    return checked | {"_target_": call}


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
