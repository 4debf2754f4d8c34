"""A trained network behind the target transform."""

from __future__ import annotations

import torch
from torch import Tensor

from cfbench import pool
from cfbench.errors import InputError
from cfbench.models.interface import State
from cfbench.models.neural.decoding import LOG_MARGIN, path_limits, sample_levels, series_chunks
from cfbench.models.neural.heads import LAST_EDGE, BinnedHead
from cfbench.models.neural.model import Model
from cfbench.models.neural.windows import WindowDataset
from cfbench.models.transformed import Prediction, TransformedReplica
from cfbench.preprocessing.target import Encoded, TargetTransform
from cfbench.randomness import Uniforms


class NeuralReplica(TransformedReplica):
    def __init__(self, model: Model, transform: TargetTransform, horizon: int, device: torch.device) -> None:
        super().__init__(transform, model.spec.coding.notes())
        self.model, self.horizon, self.device = model.to(device).eval(), horizon, device

    def predict(self, encoded: Encoded, uniforms: Uniforms) -> Prediction:
        query = encoded.query
        if self.model.direct and query.horizon > self.horizon:
            raise InputError(f"This network forecasts at most {self.horizon} steps, not {query.horizon}.")
        chunks = series_chunks(query, uniforms.samples, self.model.head.outputs, self.device)
        parts, limited = zip(
            *pool.run(lambda rows: self._predict(encoded, rows, uniforms), chunks), strict=True
        )
        limits = [f"a factor of {LOG_MARGIN} beyond the history's range"] * bool(encoded.log.any())
        limits += [f"steps of {LAST_EDGE:g} times the usual size"] * isinstance(self.model.head, BinnedHead)
        self.report_limit(
            f"The network's forecasts stop at {' or at '.join(limits)}", query.history, torch.cat(limited)
        )
        return Prediction.joined(parts)

    @torch.inference_mode()
    def _predict(self, encoded: Encoded, among: slice, uniforms: Uniforms) -> tuple[Prediction, Tensor]:
        encoded, spec = encoded.select(among), self.model.spec
        query, rows = encoded.query, torch.arange(encoded.query.history.series, device=self.device)
        ahead = self.horizon if self.model.direct else query.horizon
        dataset = WindowDataset(query, spec, ahead, self.transform.intermittent[among], self.device)
        windows = dataset.windows(rows, torch.full_like(rows, query.history.length))
        numbers = uniforms.select(among).by_step(query.horizon, 2, self.device)
        limits = path_limits(windows, spec.history, encoded, self.transform.non_negative)
        levels, means, limited = sample_levels(self.model, windows, numbers, limits)
        loc, scale = windows.loc[:, None], windows.scale[:, None]
        mean, quantiles, smearing = Prediction.sampled(
            levels.transpose(0, 1), encoded.log_scale.to(self.device) * windows.scale, means.T
        )
        parts = loc + scale * mean, loc[..., None] + scale[..., None] * quantiles, smearing
        return Prediction(*(part.cpu() for part in parts)), limited.cpu()

    def state(self) -> State:
        weights = {name: tensor.cpu() for name, tensor in self.model.state_dict().items()}
        spec, transform = self.model.spec.state(), self.transform.state()
        return {"spec": spec, "transform": transform, "horizon": self.horizon, "weights": weights}
