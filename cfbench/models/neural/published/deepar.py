"""DeepAR (Salinas et al., 2020) as GluonTS 0.17's torch `DeepAREstimator` builds it."""

from __future__ import annotations

from functools import partial

from torch import Tensor

from cfbench.errors import require_count
from cfbench.models.neural.deepar import DeepARNetwork
from cfbench.models.neural.published.forecaster import PublishedModel
from cfbench.models.neural.published.lagged import LEAST_SCALE, LaggedModel, LaggedNetwork
from cfbench.models.neural.published.windows import PublishedSpec, ScaledWindows


class PublishedDeepARModel(LaggedModel):
    def scale(self, mean_size: Tensor, is_observed: Tensor) -> Tensor:
        return mean_size.where(is_observed, self.spec.mean_size).clamp(min=LEAST_SCALE)

    def forward(self, windows: ScaledWindows) -> Tensor:
        """Over context and horizon alike. A step that is not observed counts as 0."""
        return (self.losses(windows, windows.scored.shape[1]) * windows.scored).mean()


class PublishedDeepAR(LaggedNetwork):
    def __init__(
        self,
        width: int = 40,
        layers: int = 2,
        dropout: float = 0.1,
        context: int | None = None,
        clip_norm: float = 10.0,
    ) -> None:
        super().__init__(width, dropout, context, clip_norm)
        require_count("model.layers", layers, most=16)
        self.network = partial(DeepARNetwork, layers=layers, dropout=dropout, hidden=width)

    def model(self, spec: PublishedSpec) -> PublishedModel:
        context = self.context or spec.horizon
        return PublishedDeepARModel(spec, context, inputs=context - 1, embedding=1, network=self.network)
