"""A network as a forecaster: fitted, sampled, saved and restored."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor, nn

from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import InputError, require_choice, require_count, require_flags, require_share
from cfbench.models.interface import FitSettings, Replica, State, Training
from cfbench.models.neural import global_generator
from cfbench.models.neural.batches import Batches
from cfbench.models.neural.heads import BinnedHead, StudentTHead
from cfbench.models.neural.model import Model
from cfbench.models.neural.network import HorizonNetwork, Sizes, StepNetwork
from cfbench.models.neural.recipe import NetworkForecaster, Recipe, Sampler
from cfbench.models.neural.replica import NeuralReplica
from cfbench.models.neural.schedules import one_cycle
from cfbench.models.neural.window_spec import CALENDAR_CYCLES, WindowSpec, least_scale
from cfbench.models.neural.windows import WindowDataset
from cfbench.preprocessing.target import ADJUSTMENTS, TargetTransform, TransformSettings

MIN_STEPS = 300
EPOCHS = 30  # passes over the data that a network this small takes without memorising it


class Neural(NetworkForecaster):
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

    def recipe(self, train: Panel, horizon: int) -> Recipe:
        return TunedRecipe(self, train, horizon)

    def optimizer(self, parameters: Iterable[Tensor], lr: float) -> torch.optim.Optimizer:
        return torch.optim.AdamW(parameters, lr, betas=(0.9, 0.98), weight_decay=0.01, fused=True)

    def scheduler(self, optimizer: torch.optim.Optimizer, total_steps: int) -> Any:
        return one_cycle(optimizer, total_steps)

    def extended(self, replicas: Sequence[Replica], panel: Panel, settings: FitSettings) -> list[Replica]:
        """The same weights, behind a transform of the new series."""
        networks = cast(Sequence[NeuralReplica], replicas)
        like = networks[0].transform
        transform, _ = _on_one_scale(*like.for_series(panel, self.transform, "short"), like)
        return [NeuralReplica(one.model, transform, one.horizon, one.device) for one in networks]

    def restore(self, state: State, training: Training) -> Replica:
        model = self.build(WindowSpec.restore(state["spec"]), state["horizon"], seed=0, replica=0)
        model.load_state_dict(state["weights"])
        return NeuralReplica(
            model, TargetTransform.restore(state["transform"]), state["horizon"], training.device
        )

    def build(self, spec: WindowSpec, horizon: int, seed: int, replica: int) -> Model:
        head = StudentTHead() if self.bins is None else BinnedHead(self.bins)
        with global_generator.keyed(seed, replica, "weights"):
            network = self.network(Sizes(self.width, head.outputs, spec.context, horizon))
            if not isinstance(network, StepNetwork | HorizonNetwork):
                raise InputError(f"{type(network).__name__} must be a cfbench.StepNetwork or HorizonNetwork.")
            if isinstance(network, HorizonNetwork):
                spec = replace(spec, span=horizon)
            return Model(spec, self.width, network, head)


class TunedRecipe(Recipe):
    def __init__(self, network: Neural, train: Panel, horizon: int) -> None:
        transform, train = _on_one_scale(*TargetTransform.fit(train, network.transform, seasonal="short"))
        spec = WindowSpec.choose(train, horizon, network.context, network.target, network.calendar_cycles)
        if network.scale_floor:
            spec = replace(spec, least_scale=least_scale(train, spec.season, bool(transform.log.any())))
        model = network.build(spec, horizon, seed=0, replica=0)
        model.require_sound_network()
        self.network, self.train, self.horizon, self.transform = network, train, horizon, transform
        self.spec = model.spec
        self.chosen = {
            "context": spec.context,
            "target": "change" if spec.predicts_change else "level",
            "lags": list(spec.lags),
            "scale_floor": any(spec.least_scale),
        } | transform.chosen()

    def model(self, seed: int, replica: int) -> Model:
        return self.network.build(self.spec, self.horizon, seed, replica)

    def sampler(self, start: int, stop: int, device: torch.device, training: bool) -> Sampler:
        dataset = WindowDataset(
            Query(self.train, 0), self.spec, self.spec.span, self.transform.intermittent, device
        )
        batches, model = (
            Batches(dataset, self.train, start, stop, self.network.slips * training),
            self.model(0, 0),
        )
        return lambda uniforms, places: model.examples(*batches.draw(uniforms))

    def replica(self, model: Model, device: torch.device) -> Replica:
        return NeuralReplica(model, self.transform, self.horizon, device)

    def steps(self, batch_size: int) -> int:
        return min(max(self._steps_for(EPOCHS, batch_size), MIN_STEPS), self.network.most_steps)

    def could_overfit(self, steps: int, batch_size: int) -> bool:
        return self.network.early_stopping and steps > self._steps_for(2 * EPOCHS, batch_size)

    def _steps_for(self, passes: int, batch_size: int) -> int:
        return passes * int(self.train.observed.sum()) // (batch_size * (self.spec.context + self.spec.span))


def _on_one_scale(
    transform: TargetTransform, train: Panel, like: TargetTransform | None = None
) -> tuple[TargetTransform, Panel]:
    """With one loc and scale for all series, its own or `like`'s: a network scales each window itself."""
    log, scale, like = transform.log, transform.scale, like or transform
    loc = like.loc[like.log].nanmedian().where(log, 0.0) if like.log.any() else torch.zeros_like(scale)
    return transform.rescaled(
        train, loc, scale.where(~log, 1.0) if like.log.any() else like.scale.nanmedian()
    )
