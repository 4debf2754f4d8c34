"""Networks that a user's own Trainer has trained, as a forecaster."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from cfbench.data.panel import Panel
from cfbench.errors import InputError
from cfbench.models.interface import FitSettings, Forecaster, Replica, State, Training, with_choices


class TrainedNetworks(Forecaster):
    """`fit` only checks that it is given the data that they were trained on, so no test value was in it."""

    is_described = False

    def __init__(self, base: Forecaster, train: Panel, horizon: int, replicas: list[Replica]) -> None:
        self.base, self.train, self.horizon, self.replicas = base, train, horizon, replicas
        self.name = type(base).__name__

    def fit(self, train: Panel, settings: FitSettings) -> list[Replica]:
        own = self.train
        is_same = (
            settings.horizon == self.horizon
            and (train.ids, list(train.covariates)) == (own.ids, list(own.covariates))
            and torch.equal(train.ends, own.ends)
            and torch.equal(train.values, own.values)
        )
        if not is_same:
            raise InputError(
                "The module was trained on other data, or with another horizon or number of windows. "
                "Audit it on its own ForecastDataModule."
            )
        on_its_device = (self.restore(one.state() or {}, settings.training) for one in self.replicas)
        return with_choices(on_its_device, **self.replicas[0].chosen)

    def extended(self, replicas: Sequence[Replica], panel: Panel, settings: FitSettings) -> list[Replica]:
        return self.base.extended(replicas, panel, settings)

    def restore(self, state: State, training: Training) -> Replica:
        return self.base.restore(state, training)

    def replica_count(self, asked: int | None, refit: bool = False) -> int | None:
        if refit or asked not in (None, len(self.replicas)):
            raise InputError("A trained ForecastModule has its replicas. Drop replicas= and refit=.")
        return len(self.replicas)

    def described(self) -> Forecaster:
        return self.base
