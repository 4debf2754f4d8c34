"""cfbench: can this forecaster be trusted for what-if questions?

Names are imported when first used, so that the command line starts without loading torch.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "CfbenchError": "errors",
    "DeepAR": "models.neural.deepar",
    "HorizonNetwork": "models.neural.network",
    "Neural": "models.neural.forecaster",
    "SeasonalNaive": "models.naive",
    "Sizes": "models.neural.network",
    "StepNetwork": "models.neural.network",
    "Training": "models.interface",
    "Transformer": "models.neural.transformer",
    "VAR": "models.var",
    "WaveNet": "models.neural.wavenet",
}
__all__ = ["theory"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "theory":
        return import_module("cfbench.theory")
    if name in _HOMES:
        return getattr(import_module(f"cfbench.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'cfbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
