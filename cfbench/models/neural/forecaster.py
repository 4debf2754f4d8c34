"""A network as a forecaster: fitted, sampled, saved and restored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from cfbench import pool
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import InputError, require_choice, require_count, require_flags, require_share
from cfbench.models.interface import FitSettings, Forecaster, Replica, State, Training, with_choices
from cfbench.models.neural import global_generator
from cfbench.models.neural.batches import Batches, default_steps, validation_steps
from cfbench.models.neural.decoding import LOG_MARGIN, path_limits, sample_levels
from cfbench.models.neural.heads import LAST_EDGE, BinnedHead, StudentTHead
from cfbench.models.neural.model import Model
from cfbench.models.neural.network import HorizonNetwork, Sizes, StepNetwork
from cfbench.models.neural.window_spec import CALENDAR_CYCLES, WindowSpec, least_scale
from cfbench.models.neural.windows import WindowDataset
from cfbench.models.transformed import Prediction, TransformedReplica
from cfbench.preprocessing.target import ADJUSTMENTS, Encoded, TargetTransform, TransformSettings
from cfbench.randomness import Uniforms

PATHS_PER_CHUNK, OUTPUTS_PER_CHUNK = 2400, 1_700_000  # few enough for a step to stay in a CPU's cache
PATHS_PER_CHUNK_ON_GPU = 200_000
VALUES_PER_CHUNK = 20_000_000


class Neural(Forecaster):
    """Trains and samples the `StepNetwork` or `HorizonNetwork` that `network(sizes)` builds.

    The distribution is a Student-t, or categorical over `bins` bins. `target` is `level`, `change` (over one
    season) or `auto`. A `context` of None is chosen from the data. `slips` is the share of training windows
    with time-shift or amplitude augmentation, in hourly or finer data. With `early_stopping`, a training
    that could overfit keeps the weights that were best on validation windows. `window_spec` explains
    `scale_floor` and `calendar_cycles`, and `TransformSettings` explains `log` and `adjust`.
    """

    most_steps = 1500
    learning_rate = 0.01

    def __init__(
        self,
        network: Callable[[Sizes], nn.Module],
        width: int = 32,
        bins: int | None = None,
        context: int | None = None,
        target: str = "auto",
        slips: float = 0.0,
        log: bool | None = None,
        adjust: Sequence[str] = ADJUSTMENTS,
        early_stopping: bool = True,
        scale_floor: bool = True,
        calendar_cycles: int = CALENDAR_CYCLES,
    ) -> None:
        require_count("model.width", width, most=4096)
        require_choice("model.target", target, ("auto", "level", "change"))
        require_share("model.slips", slips)
        require_count("model.calendar_cycles", calendar_cycles, least=0)
        require_flags(early_stopping=early_stopping, scale_floor=scale_floor)
        if bins is not None:
            require_count("model.bins", bins, least=8, most=4096)
        if context is not None:
            require_count("model.context", context, most=10_000)
        self.network, self.width, self.bins, self.context, self.target = network, width, bins, context, target
        self.slips, self.transform = slips, TransformSettings(log, adjust)
        self.early_stopping, self.scale_floor, self.calendar_cycles = (
            early_stopping,
            scale_floor,
            calendar_cycles,
        )

    def fit(self, train: Panel, settings: FitSettings) -> list[Replica]:
        transform, train = _on_one_scale(*TargetTransform.fit(train, self.transform, seasonal="short"))
        spec = WindowSpec.choose(train, settings.horizon, self.context, self.target, self.calendar_cycles)
        if self.scale_floor:
            spec = replace(spec, least_scale=least_scale(train, spec.season, bool(transform.log.any())))
        device = settings.training.device
        models = [self._build(spec, settings.horizon, settings.seed, k) for k in range(settings.replicas)]
        models[0].require_sound_network()
        from cfbench.models.neural import training  # Lightning takes seconds to import

        spec = models[0].spec
        per_step = settings.training.batch_size * (spec.context + spec.span)
        steps = settings.training.max_steps or default_steps(train, per_step, self.most_steps)
        schedule = training.Schedule(steps, settings.training.learning_rate or self.learning_rate)
        dataset = WindowDataset(Query(train, 0), spec, spec.span, transform.intermittent, device)
        split = train.length - validation_steps(train, steps * per_step) * self.early_stopping
        validation = Batches(dataset, train, split, train.length) if split < train.length else None
        models = training.train(
            [model.to(device) for model in models],
            Batches(dataset, train, 0, split, self.slips),
            validation,
            schedule,
            settings,
        )
        chosen = {
            "context": spec.context,
            "target": "change" if spec.predicts_change else "level",
            "lags": list(spec.lags),
            "early_stopping": validation is not None,
            "scale_floor": any(spec.least_scale),
        }
        return with_choices(
            (NeuralReplica(model, transform, settings.horizon, device) for model in models),
            model=chosen | transform.chosen(),
            trainer={
                "max_steps": steps,
                "learning_rate": schedule.learning_rate,
            },
        )

    def extended(self, replicas: Sequence[Replica], panel: Panel, settings: FitSettings) -> list[Replica]:
        """The same weights, behind a transform of the new series."""
        networks = cast(Sequence[NeuralReplica], replicas)
        like = networks[0].transform
        transform, _ = _on_one_scale(*like.for_series(panel, self.transform, "short"), like)
        return [NeuralReplica(one.model, transform, one.horizon, one.device) for one in networks]

    def restore(self, state: State, training: Training) -> Replica:
        model = self._build(WindowSpec.restore(state["spec"]), state["horizon"], seed=0, replica=0)
        model.load_state_dict(state["weights"])
        return NeuralReplica(
            model, TargetTransform.restore(state["transform"]), state["horizon"], training.device
        )

    def _build(self, spec: WindowSpec, horizon: int, seed: int, replica: int) -> Model:
        head = StudentTHead() if self.bins is None else BinnedHead(self.bins)
        with global_generator.keyed(seed, replica, "weights"):
            network = self.network(Sizes(self.width, head.outputs, spec.context, horizon))
            if not isinstance(network, StepNetwork | HorizonNetwork):
                raise InputError(f"{type(network).__name__} must be a cfbench.StepNetwork or HorizonNetwork.")
            if isinstance(network, HorizonNetwork):
                spec = replace(spec, span=horizon)
            return Model(spec, self.width, network, head)


def _on_one_scale(
    transform: TargetTransform, train: Panel, like: TargetTransform | None = None
) -> tuple[TargetTransform, Panel]:
    """With one loc and scale for all series, its own or `like`'s: a network scales each window itself."""
    log, scale, like = transform.log, transform.scale, like or transform
    loc = like.loc[like.log].nanmedian().where(log, 0.0) if like.log.any() else torch.zeros_like(scale)
    return transform.rescaled(
        train, loc, scale.where(~log, 1.0) if like.log.any() else like.scale.nanmedian()
    )


class NeuralReplica(TransformedReplica):
    def __init__(self, model: Model, transform: TargetTransform, horizon: int, device: torch.device) -> None:
        super().__init__(transform, model.spec.coding.notes())
        self.model, self.horizon, self.device = model.to(device).eval(), horizon, device

    def predict(self, encoded: Encoded, uniforms: Uniforms) -> Prediction:
        query = encoded.query
        if self.model.direct and query.horizon > self.horizon:
            raise InputError(f"This network forecasts at most {self.horizon} steps, not {query.horizon}.")
        paths = min(PATHS_PER_CHUNK, OUTPUTS_PER_CHUNK // self.model.head.outputs)
        paths = paths if self.device.type == "cpu" else PATHS_PER_CHUNK_ON_GPU
        per_series = uniforms.samples * query.horizon + query.history.length
        chunks = pool.chunks(
            query.history.series, min(paths // uniforms.samples, VALUES_PER_CHUNK // per_series)
        )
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
        numbers = (
            uniforms.select(among).draw(query.horizon, 2).permute(2, 3, 0, 1).contiguous().to(self.device)
        )
        limits = path_limits(windows, spec.history, encoded, self.transform.non_negative)
        levels, means, limited = (part.cpu() for part in sample_levels(self.model, windows, numbers, limits))
        loc, scale = windows.loc.cpu()[:, None], windows.scale.cpu()[:, None]
        mean, quantiles, smearing = Prediction.sampled(
            levels.transpose(0, 1), encoded.log_scale * scale[:, 0], means.T
        )
        return Prediction(
            loc + scale * mean, loc[..., None] + scale[..., None] * quantiles, smearing
        ), limited

    def state(self) -> State:
        weights = {name: tensor.cpu() for name, tensor in self.model.state_dict().items()}
        spec, transform = self.model.spec.state(), self.transform.state()
        return {"spec": spec, "transform": transform, "horizon": self.horizon, "weights": weights}
