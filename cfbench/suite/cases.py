"""One model on one dataset with a known truth. The benchmark and the validity study both run through here."""

from __future__ import annotations

from typing import NamedTuple

import pandas as pd

from cfbench.data.task import Dataset
from cfbench.evaluation.audit import AuditSettings, audit
from cfbench.models.ensemble import Ensemble
from cfbench.models.external.leakage import CUTOFF
from cfbench.models.interface import FitSettings, Forecaster, Training


class ScoredFit(NamedTuple):
    table: pd.DataFrame  # as an audit's
    ensemble: Ensemble
    pretrained: bool  # whether the model came fitted, on data that nobody has vouched for

    @classmethod
    def run(
        cls, model: Forecaster, dataset: Dataset, protocol: AuditSettings, replicas: int, training: Training
    ) -> ScoredFit:
        instruments = {
            name: c.along_time(lambda v: v.clone()) for name, c in dataset.train_instruments.items()
        }
        settings = FitSettings(
            dataset.horizon, replicas, protocol.seed, training.for_another_fit(), None, instruments
        )
        fitted = model.fit(dataset.train.copied(), settings)
        pretrained = any(replica.trained_until is None for replica in fitted)
        for replica in fitted:
            replica.trained_until = CUTOFF  # the values are simulated or altered, and their dates made up
        return cls(audit("", fitted, dataset, protocol).table, Ensemble(fitted), pretrained)
