"""Whatever a user hands to `cfbench.audit`, as one forecaster."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from cfbench.data.limits import MAX_REPLICAS
from cfbench.data.panel import Panel
from cfbench.errors import InputError, ModelError, require_choice, require_count
from cfbench.models.external.functions import ArrayReplica, FrameReplica, with_users_ids
from cfbench.models.external.gluonts_estimator import GluonTS
from cfbench.models.external.gluonts_predictor import PredictorReplica, require_reach
from cfbench.models.external.leakage import TrainedUntil
from cfbench.models.external.replica import ExternalReplica, external_code
from cfbench.models.interface import FitSettings, Forecaster, Replica, State, Training
from cfbench.models.neural.trained import TrainedNetworks
from cfbench.randomness import key_to_seed
from cfbench.specs import Spec

KINDS = ("array", "frame", "fit")


class Function:
    """A function with its kind spelt out, where the names of its parameters do not tell.

    `array` is f(history, horizon), `frame` is f(history_df, future_df), and `fit` is fit(data, seed).
    """

    def __init__(self, function: Any, kind: str | None = None, name: str | None = None) -> None:
        if not callable(function) or inspect.isclass(function):
            found = (
                f"the class {function.__name__}; call it first"
                if callable(function)
                else type(function).__name__
            )
            raise InputError(
                "A forecaster is a cfbench model, a GluonTS estimator or predictor, or a function "
                f"f(history, horizon), f(history_df, future_df) or fit(data, seed), not {found}."
            )
        self.function, self.name = function, name or name_of(function)
        self.kind = kind or _kind_of(function, self.name)
        require_choice("kind", self.kind, KINDS)


class ExternalEnsemble(Forecaster):
    """One thing that can be trained gives all the replicas. In a list, each thing gives one."""

    is_described = False

    def __init__(
        self, forecasters: Sequence[Any], trained_until: TrainedUntil = None, integer_ids: bool = False
    ) -> None:
        require_count("The number of forecasters", len(forecasters), most=MAX_REPLICAS)
        self.members = [_recognised(forecaster) for forecaster in forecasters]
        self.trained_until, self.integer_ids = trained_until, integer_ids
        self.names = [name_of(member) for member in self.members]
        self.is_fitted = [not _trains(member) for member in self.members]
        if len(self.members) > 1 or self.is_fitted[0]:
            self.replicas_differ_by = "model"

    def fit(self, train: Panel, settings: FitSettings) -> list[Replica]:
        if len(self.members) == 1:
            count = 1 if self.is_fitted[0] else settings.replicas
            return [self._replica(self.members[0], self.names[0], k, train, settings) for k in range(count)]
        return [
            self._replica(member, f"{name} (forecaster {k + 1} of {len(self.members)})", k, train, settings)
            for k, (member, name) in enumerate(zip(self.members, self.names, strict=True))
        ]

    def restore(self, state: State, training: Training) -> Replica:
        raise InputError(
            "A list of forecasters cannot be reloaded from a run folder. Audit it again in Python."
        )

    def replica_count(self, asked: int | None, refit: bool = False) -> int | None:
        if len(self.members) == 1 and not self.is_fitted[0]:
            return asked
        if asked not in (None, len(self.members)):
            raise InputError(
                f"replicas={asked} needs a single forecaster that can be trained. Here each of the "
                f"{len(self.members)} given is one replica."
            )
        return len(self.members)

    def described(self) -> Spec:
        """A function leaves only its name: its arguments may be data or a secret."""
        members = zip(self.members, self.names, strict=True)
        return {
            "_target_": f"{__name__}.Given",
            "forecasters": [member if isinstance(member, Forecaster) else name for member, name in members],
            "trained_until": None if self.trained_until is None else str(self.trained_until),
        }

    def _replica(self, member: Any, name: str, index: int, train: Panel, settings: FitSettings) -> Replica:
        seed = key_to_seed(settings.seed, "replica", index) % 2**31  # what every library takes as a seed
        if isinstance(member, Forecaster):
            training = settings.training.for_another_fit()
            replica = member.fit(
                train, replace(settings, replicas=1, seed=seed, training=training, checkpoints=None)
            )[0]
            if isinstance(replica, ExternalReplica):
                replica.index = index
            return replica
        if not _trains(member):
            replica = self._fitted(member, name, index, train.without_rivals(), settings)  # as it was fitted
            replica.trained_until = self.trained_until
            return replica
        with external_code(f"{name}, called as fit(data, seed),", seed):
            made = member.function(with_users_ids(train.to_frame(), self.integer_ids), seed)
        if not (_is_gluonts(made, "Predictor") or callable(made) or isinstance(made, Function)):
            raise ModelError(
                f"{name} returned {type(made).__name__}. Return a GluonTS predictor, or a function "
                "f(history, horizon) or f(history_df, future_df)."
            )
        return self._fitted(_recognised(made), f"What {name} returned", index, train, settings)

    def _fitted(
        self, model: Any, name: str, index: int, train: Panel, settings: FitSettings
    ) -> ExternalReplica:
        if not isinstance(model, Function):
            require_reach(model, name, settings.horizon)
            return PredictorReplica.on(train.without_rivals(), model, name, index, settings.training.device)
        if model.kind == "frame":
            return FrameReplica(model.function, name, index, train, self.integer_ids)
        return ArrayReplica(model.function, name, index, train)


def as_forecaster(given: Any, trained_until: TrainedUntil = None, integer_ids: bool = False) -> Forecaster:
    several = ExternalEnsemble(
        given if isinstance(given, list | tuple) else [given], trained_until, integer_ids
    )
    if trained_until is not None and not any(several.is_fitted):
        raise InputError(
            "trained_until is for fitted functions and predictors. These are trained by the audit, or, like "
            "ChronosBolt, take a trained_until of their own."
        )
    first, *others = several.members
    return first if isinstance(first, Forecaster) and not others else several


def name_of(model: Any) -> str:
    if isinstance(model, ExternalEnsemble):
        return "+".join(dict.fromkeys(model.names))
    if isinstance(model, Function | GluonTS | TrainedNetworks):
        return model.name
    if isinstance(model, partial):
        return name_of(model.func)
    return str(getattr(model, "__name__", type(model).__name__))


def _recognised(given: Any) -> Any:
    if hasattr(given, "as_forecaster"):  # a ForecastModule, whose import would load Lightning
        return given.as_forecaster()
    if _is_gluonts(given, "Estimator"):
        return GluonTS(given)
    return (
        given
        if isinstance(given, Forecaster | Function) or _is_gluonts(given, "Predictor")
        else Function(given)
    )


def _trains(member: Any) -> bool:
    return isinstance(member, Forecaster) or (isinstance(member, Function) and member.kind == "fit")


def _is_gluonts(given: Any, kind: str) -> bool:
    """Without importing GluonTS, which a user who holds one of its models has already done."""
    return isinstance(given, getattr(sys.modules.get("gluonts.model"), kind, ()))


def _kind_of(function: Any, name: str) -> str:
    """By the names and annotations of the first two parameters."""
    try:
        signature = inspect.signature(function)
        signature.bind(None, None)
    except ValueError:  # compiled code may have no signature
        return "array"
    except TypeError:
        raise InputError(
            f"{name}{signature} must take two arguments: (history, horizon), (history_df, future_df) or "
            "(data, seed)."
        ) from None
    second = [*signature.parameters.values()][:2][-1]
    if second.name in ("seed", "random_state"):
        return "fit"
    is_frame = "DataFrame" in str(second.annotation) or second.name.startswith(("future", "futr"))
    return "frame" if is_frame or second.name.endswith("df") else "array"
