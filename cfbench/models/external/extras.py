"""Libraries that come with an extra of cfbench."""

from importlib import import_module
from types import ModuleType

from cfbench.errors import InputError


def optional(module: str) -> ModuleType:
    """Each extra has its library's name."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"This model needs {module}. In a clone of cfbench, run: pip install '.[{module}]'"
        ) from error
