"""GluonTS's estimators, trained by GluonTS itself once for each replica."""

from __future__ import annotations

import copy
import inspect
from importlib import import_module
from typing import Any

import torch

from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import InputError, require_choice, some_of
from cfbench.models.external.gluonts_fields import Codes, entries, features, frequency_of
from cfbench.models.external.gluonts_predictor import PredictorReplica, require_reach
from cfbench.models.external.replica import external_code
from cfbench.models.interface import FitSettings, Forecaster, Replica, State, Training
from cfbench.preprocessing.covariates import ColumnCode

# The only classes that a config can name, so that loading one imports nothing else.
ESTIMATORS = (
    "DeepAR",
    "DeepNPTS",
    "DLinear",
    "LagTST",
    "PatchTST",
    "SimpleFeedForward",
    "TemporalFusionTransformer",
    "TiDE",
    "WaveNet",
)


class GluonTS(Forecaster):
    """`estimator` is an estimator object, which gets covariates as they are, or a name from `gluonts.torch`.

    A named one keeps GluonTS's defaults, apart from `settings` and what follows from the data. Its covariates
    are standardised, since GluonTS does not scale them, and its weights are saved with a run.
    """

    def __init__(self, estimator: Any, **settings: Any) -> None:
        self.named = isinstance(estimator, str)
        if settings and not self.named:
            raise InputError("Settings go with an estimator's name. An estimator object has its own.")
        self.estimator, self.settings = estimator, settings
        self.name = f"GluonTS's {estimator}" if self.named else type(estimator).__name__

    def fit(self, train: Panel, settings: FitSettings) -> list[Replica]:
        from cfbench.models.external import gluonts_training  # Lightning takes seconds to import

        train = train if self.named else train.without_rivals()  # an object has its number of inputs
        codes = _codes(train) if self.named else {}
        arguments = self._arguments_for(train, settings, codes) if self.named else {}
        checkpoint = (settings.checkpoints and settings.checkpoints.latest_checkpoint()) or {
            "states": [],
            "losses": [],
        }
        replicas = [self.restore(state, settings.training) for state in checkpoint["states"]]
        for index in range(len(replicas), settings.replicas):
            with external_code(self.name, settings.seed, index, "training"):
                estimator = self._built(arguments) if self.named else copy.deepcopy(self.estimator)
                require_reach(estimator, self.name, settings.horizon)
                label = f"Training replica {index + 1} of {settings.replicas}"
                dataset = entries(Query(train, 0), codes)
                predictor, losses = gluonts_training.train(estimator, dataset, settings.training, label)
            replica = PredictorReplica.on(train, predictor, self.name, index, settings.training.device, codes)
            replicas.append(replica)
            if self.named and losses:  # only an estimator built on Lightning can be rebuilt from weights
                replica.saved = _state_of(replica, arguments)
                checkpoint["states"].append(replica.saved)
                checkpoint["losses"].append(torch.tensor(losses))
                if settings.checkpoints:
                    settings.checkpoints.save_checkpoint(checkpoint)
        if settings.checkpoints and checkpoint["losses"]:
            curves = torch.nn.utils.rnn.pad_sequence(checkpoint["losses"], padding_value=torch.nan)
            settings.checkpoints.record_losses(curves)
        return replicas

    def restore(self, state: State, training: Training) -> Replica:
        with external_code(self.name, "restore"):
            estimator = self._built(state["arguments"])
            module = estimator.create_lightning_module()
            module.load_state_dict(state["weights"])
            predictor = estimator.create_predictor(estimator.create_transformation(), module)
        codes = {name: ColumnCode(**code) for name, code in state["codes"].items()}
        replica = PredictorReplica(
            predictor.to(training.device), self.name, state["index"], state["read"], codes
        )
        replica.saved, replica.notes = state, state["notes"]
        return replica

    def _class(self) -> Any:
        name = self.estimator.removesuffix("Estimator")
        require_choice("model.estimator", name, ESTIMATORS)
        return getattr(import_module("gluonts.torch"), f"{name}Estimator")

    def _built(self, arguments: dict[str, Any]) -> Any:
        return self._class()(**{**arguments, **copy.deepcopy(self.settings)})

    def _arguments_for(self, train: Panel, settings: FitSettings, codes: Codes) -> dict[str, Any]:
        """What follows from the data and the settings, under each name that some estimator has for it."""
        widths = {field: values.shape[1] for field, values in features(Query(train, 0), codes).items()}
        cardinalities = [
            len(c.categories) + int(c.values.isnan().any())
            for c in train.covariates.values()
            if c.role == "static" and c.categories is not None
        ]
        known, past = widths.get("feat_dynamic_real", 0), widths.get("past_feat_dynamic_real", 0)
        static, training = widths.get("feat_static_real", 0), settings.training
        parameters = inspect.signature(self._class().__init__).parameters
        offered = {
            "freq": frequency_of(train.clock),
            "prediction_length": settings.horizon,
            "batch_size": training.batch_size,
            "lr": training.learning_rate,
            "negative_data": not train.never_negative(),
            "num_feat_dynamic_real": known,
            "dynamic_dims": [1] * known,
            "past_dynamic_dims": [1] * past,
            "num_feat_static_real": static,
            "static_dims": [1] * static,
            "num_feat_static_cat": len(cardinalities),
            "use_feat_static_cat": bool(cardinalities),
            "cardinality": cardinalities,
            "static_cardinalities": cardinalities,
        }
        if "epochs" in parameters and training.max_steps:
            offered |= {"epochs": 1, "num_batches_per_epoch": training.max_steps}
        arguments = {key: value for key, value in offered.items() if value and key in parameters}
        if unknown := [key for key in self.settings if key not in parameters]:
            raise InputError(f"{self.name} has no setting {some_of(unknown)}.")
        given = {"self", *arguments, *self.settings}
        if missing := [key for key, p in parameters.items() if p.default is p.empty and key not in given]:
            raise InputError(f"{self.name} needs {' and '.join(f'+model.{key}=' for key in missing)}.")
        return arguments


def _codes(train: Panel) -> Codes:
    """Static categories stay codes, which GluonTS embeds."""
    return {
        name: ColumnCode.learn(name, train, one_slope=True)
        for name, c in train.covariates.items()
        if c.role != "static" or c.categories is None
    }


def _state_of(replica: PredictorReplica, arguments: dict[str, Any]) -> State:
    return {
        "arguments": arguments,
        "weights": {key: value.cpu() for key, value in replica.predictor.network.state_dict().items()},
        "codes": {name: dict(vars(code)) for name, code in replica.codes.items()},
        "read": list(replica.covariates),
        "index": replica.index,
        "notes": replica.notes,
    }
