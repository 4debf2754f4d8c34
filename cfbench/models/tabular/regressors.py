"""`model=ridge` and `model=lightgbm`: tabular forecasters whose weights are saved with a run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cfbench.errors import require_count, require_number
from cfbench.models.external.extras import optional
from cfbench.models.tabular.forecaster import Tabular
from cfbench.preprocessing.direct import linear, ridge
from cfbench.preprocessing.target import ADJUSTMENTS


class Ridge(Tabular):
    """A ridge regression for each step ahead, pooled over the series."""

    is_described = runs_in_pool = True

    def __init__(
        self, rows: int = 400_000, log: bool | None = None, adjust: Sequence[str] = ADJUSTMENTS
    ) -> None:
        self.configure(False, rows, log, adjust)

    def trained(self, features: Tensor, outcomes: Tensor, sparse: Tensor, seed: int) -> Tensor:
        return ridge(features, outcomes)

    def predicted(self, model: Tensor, features: Tensor) -> Tensor:
        return linear(features, model)

    def saved(self, model: Tensor) -> Tensor:
        return model


class LightGBM(Tabular):
    """Boosted trees (Ke et al. 2017) under Huber's loss, which is linear beyond the outcomes' deviation."""

    is_described = runs_in_pool = True

    def __init__(
        self,
        trees: int = 150,
        leaves: int = 31,
        learning_rate: float = 0.1,
        stacked: bool = True,
        rows: int = 200_000,
        log: bool | None = None,
        adjust: Sequence[str] = ADJUSTMENTS,
    ) -> None:
        require_count("model.trees", trees, most=100_000)
        require_count("model.leaves", leaves, least=2, most=131_072)
        require_number("model.learning_rate", learning_rate, positive=True)
        self.trees, self.leaves, self.learning_rate = trees, leaves, learning_rate
        self.configure(stacked, rows, log, adjust)

    def trained(self, features: Tensor, outcomes: Tensor, sparse: Tensor, seed: int) -> Any:
        lightgbm = optional("lightgbm")
        limits, targets = torch.where(sparse, torch.inf, outcomes.std()).numpy(), outcomes.numpy()

        def huber(predicted: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
            """Its gradient and Hessian. LightGBM's own has one limit for all rows."""
            return (predicted - targets).clip(-limits, limits), np.ones_like(targets)

        parameters = {
            "objective": huber,
            "num_leaves": self.leaves,
            "learning_rate": self.learning_rate,
            "feature_fraction": 0.5,
            "max_bin": 63,
            "seed": seed,
            "num_threads": 1,  # the pool runs replicas side by side
            "force_col_wise": True,  # otherwise a timing test picks the method, and the digits
            "verbosity": -1,
        }
        return lightgbm.train(parameters, lightgbm.Dataset(features.numpy(), targets), self.trees)

    def predicted(self, model: Any, features: Tensor) -> Tensor:
        return torch.from_numpy(model.predict(features.numpy(), num_threads=1))

    def saved(self, model: Any) -> str:
        return model.model_to_string()

    def loaded(self, saved: str) -> Any:
        return optional("lightgbm").Booster(model_str=saved)
