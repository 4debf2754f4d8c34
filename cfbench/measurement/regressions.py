"""Ê[· | W], cross-fitted: no row is predicted by a regression that saw its block of dates.

Chernozhukov et al. (2018). One ridge regression serves all outcomes. Where boosted trees predict the surprise
better, their predictions join its regressors, so that every outcome is still partialled on the same ones.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from torch import Tensor

from cfbench import pool

FOLDS = 4
TREES, SCREENING_TREES = 100, 15
TREE_VISITS = 1.5e8  # rows × trees that a prediction may take
FEWEST_FOR_TREES, SCREENING_ROWS = 2_000, 8_000
LEAST_GAIN = 0.02  # of the surprise's variance, on held-out dates


@dataclass(frozen=True)
class CrossFit:
    loc: Tensor  # [features]
    weights: Tensor  # [FOLDS, features, outcomes]
    intercepts: Tensor  # [FOLDS, outcomes]
    trees: tuple[list[Any], ...] = ()  # for the even and the odd folds

    @classmethod
    def fit(
        cls, controls: Tensor, outcomes: Tensor, folds: Tensor, all_rows: int, trees: bool = True
    ) -> CrossFit:
        """From a sample [rows, ·] of `all_rows`. Outcome 0 is the surprising column, and 1 the target."""
        linear = cls._ridge(controls, outcomes, folds)
        if not trees or len(controls) < FEWEST_FOR_TREES:
            return linear
        surprise, target = (outcomes - linear.predict(controls, folds))[:, :2].T
        if not _gain(controls, surprise, folds) >= LEAST_GAIN:
            return linear
        # Less its share of the surprise, the target's trees learn what W does to it directly.
        direct = target - surprise * (target @ surprise) / (surprise @ surprise)
        count = int(min(TREES, max(TREE_VISITS / all_rows, SCREENING_TREES)))

        def grown(job: tuple[int, Tensor]) -> Any:
            others = folds % 2 != job[0]
            return _boosted(controls[others], job[1][others], count)

        models = pool.run(grown, [(half, residual) for half in (0, 1) for residual in (surprise, direct)])
        halves = (models[:2], models[2:])
        return replace(cls._ridge(_stacked(halves, controls, folds), outcomes, folds), trees=halves)

    @classmethod
    def _ridge(cls, controls: Tensor, outcomes: Tensor, folds: Tensor) -> CrossFit:
        from sklearn.linear_model import Ridge

        std, loc = torch.std_mean(controls, 0)
        std = std.where(std > 1e-6, torch.inf)
        scores, outcomes = ((controls - loc) / std).double(), outcomes.double()

        def without(fold: int) -> tuple[Tensor, Tensor]:
            others = folds != fold
            ridge = Ridge(1.0, copy_X=False).fit(scores[others].numpy(), outcomes[others].numpy())
            return torch.tensor(ridge.coef_).T / std[:, None], torch.tensor(ridge.intercept_)

        with _thread_pools().limit(limits=1, user_api="blas"):
            fits = pool.run(without, range(FOLDS))
        weights, intercepts = (torch.stack(part).float() for part in zip(*fits, strict=True))
        return cls(loc, weights, intercepts)

    def predict(self, controls: Tensor, folds: Tensor) -> Tensor:
        """[rows, outcomes]"""
        controls = (_stacked(self.trees, controls, folds) if self.trees else controls) - self.loc
        predicted = self.intercepts[folds]
        for fold, weights in enumerate(self.weights):
            rows = (folds == fold).nonzero()[:, 0]
            predicted.index_add_(0, rows, controls[rows] @ weights)
        return predicted


def _gain(controls: Tensor, residual: Tensor, folds: Tensor) -> float:
    """The share of the residual's variance that a few trees explain on the other half of the dates."""
    halves = [(folds % 2 == half).nonzero()[:, 0] for half in (0, 1)]
    train, test = (rows[:: len(rows) // SCREENING_ROWS + 1] for rows in halves)
    predicted = _predicted(_boosted(controls[train], residual[train], SCREENING_TREES), controls[test])
    return float(1 - (residual[test] - predicted).var() / residual[test].var())


def _boosted(controls: Tensor, residual: Tensor, trees: int) -> Any:
    from sklearn.ensemble import HistGradientBoostingRegressor

    model = HistGradientBoostingRegressor(
        learning_rate=max(0.1, 3 / trees),
        max_iter=trees,
        max_leaf_nodes=8,
        min_samples_leaf=40,
        max_bins=63,
        early_stopping=False,
        random_state=0,
    )
    with _thread_pools().limit(limits=1, user_api="openmp"):
        return model.fit(controls.numpy(), residual.numpy())


def _predicted(model: Any, controls: Tensor) -> Tensor:
    with _thread_pools().limit(limits=1, user_api="openmp"):
        return torch.from_numpy(model.predict(controls.numpy())).float()


def _stacked(trees: tuple[list[Any], ...], controls: Tensor, folds: Tensor) -> Tensor:
    predicted = controls.new_zeros(len(controls), len(trees[0]))
    for half, models in enumerate(trees):
        if (rows := folds % 2 == half).any():
            own = controls[rows].double()
            predicted[rows] = torch.stack([_predicted(model, own) for model in models], 1)
    return torch.cat([controls, predicted], 1)


@cache
def _thread_pools() -> Any:
    """scikit-learn's own threads would compete with the pool's, and change the order of its sums."""
    import sklearn.ensemble  # noqa: F401  (loads the libraries that the controller looks for)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
