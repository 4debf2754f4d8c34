"""cfbench: can this forecaster be trusted for what-if questions?

Names are imported when first used, so that the command line starts without loading torch.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Anchored": "models.linear.anchored.forecaster",
    "CfbenchError": "errors",
    "Change": "evaluation.interventions",
    "Chronos2": "models.external.chronos",
    "ChronosBolt": "models.external.chronos",
    "Confounded": "data.simulators.confounded",
    "Corrected": "models.corrected.forecaster",
    "DeepAR": "models.neural.deepar",
    "Demand": "data.simulators.demand",
    "ForecastDataModule": "models.neural.training.datamodule",
    "ForecastModule": "models.neural.training.module",
    "Function": "models.external.ensemble",
    "GluonTS": "models.external.gluonts_estimator",
    "HorizonNetwork": "models.neural.network",
    "LightGBM": "models.tabular.regressors",
    "LinearAR": "data.simulators.ar",
    "LinearVAR": "data.simulators.var",
    "Neural": "models.neural.forecaster",
    "NonlinearAR": "data.simulators.nonlinear",
    "Pricing": "data.simulators.pricing",
    "PublishedDeepAR": "models.neural.published.deepar",
    "PublishedTransformer": "models.neural.published.transformer",
    "PublishedWaveNet": "models.neural.published.wavenet",
    "Ridge": "models.tabular.regressors",
    "SSM": "models.ssm.forecaster",
    "SeasonalNaive": "models.naive",
    "Sizes": "models.neural.network",
    "StepNetwork": "models.neural.network",
    "Tabular": "models.tabular.forecaster",
    "TimesFM": "models.external.timesfm",
    "Training": "models.training",
    "Transformer": "models.neural.transformer",
    "Tumour": "data.simulators.tumour",
    "VAR": "models.linear.var.forecaster",
    "WaveNet": "models.neural.wavenet",
    "audit": "api.audit",
    "bench": "api.bench",
    "check_model": "conformance",
    "discover": "api.discover",
    "evaluate": "api.evaluate",
    "forecast": "api.forecast",
    "leaderboard": "api.leaderboard",
    "load": "api.load",
    "planted_truth": "conformance.planted",
    "whatif": "api.whatif",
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
