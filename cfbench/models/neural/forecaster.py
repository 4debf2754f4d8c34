"""A network as a forecaster: fitted, sampled, saved and restored."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import nn

from cfbench import pool
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import InputError, require_choice, require_count, require_share
from cfbench.models import logarithms, summaries
from cfbench.models.interface import Forecast, Forecaster, Plan, Replica, State, Training
from cfbench.models.neural import global_generator
from cfbench.models.neural.batches import SLIPS, Batches, default_steps, validation_steps
from cfbench.models.neural.decoding import sample_levels
from cfbench.models.neural.design import Design
from cfbench.models.neural.heads import Bins, StudentT
from cfbench.models.neural.model import Model
from cfbench.models.neural.network import HorizonNetwork, Sizes, StepNetwork
from cfbench.models.neural.windows import Resident
from cfbench.randomness import Uniforms

PATHS_PER_CHUNK, OUTPUTS_PER_CHUNK = 2400, 1_700_000  # few enough for a step to stay in a CPU's cache
PATHS_PER_CHUNK_ON_GPU = 200_000
VALUES_PER_CHUNK = 20_000_000


class Neural(Forecaster):
    """Trains and samples the `StepNetwork` or `HorizonNetwork` that `network(sizes)` builds.

    The distribution is a Student-t, or categorical over `bins` bins. `target` is `level`, `change` (over one
    season) or `auto`. A `context` of None is chosen from the data. `slips` is the share of training windows
    that imitate a holiday, in long histories of hourly or finer data.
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
        slips: float = SLIPS,
    ) -> None:
        require_count("model.width", width, most=4096)
        require_choice("model.target", target, ("auto", "level", "change"))
        require_share("model.slips", slips)
        if bins is not None:
            require_count("model.bins", bins, least=8, most=4096)
        if context is not None:
            require_count("model.context", context, most=10_000)
        self.network, self.width, self.bins, self.context, self.target = network, width, bins, context, target
        self.slips = slips

    def fit(self, train: Panel, plan: Plan) -> list[Replica]:
        design, device = Design.choose(train, plan.horizon, self.context, self.target), plan.training.device
        models = [
            self._build(design, plan.horizon, plan.training, plan.seed, k) for k in range(plan.replicas)
        ]
        models[0].require_sound_network()
        from cfbench.models.neural import training  # Lightning takes seconds to import

        design = models[0].design
        per_step = plan.training.batch_size * (design.context + design.span)
        steps = plan.training.max_steps or default_steps(train, per_step, self.most_steps)
        schedule = training.Schedule(steps, plan.training.learning_rate or self.learning_rate)
        resident = Resident(Query(train, 0), design, design.span, device)
        split = train.length - validation_steps(train, steps * per_step)
        validation = Batches(resident, train, split, train.length) if split < train.length else None
        models = training.train(
            [model.to(device) for model in models],
            Batches(resident, train, 0, split, self.slips),
            validation,
            schedule,
            plan,
        )
        return [NeuralReplica(model, plan.horizon, device) for model in models]

    def restore(self, state: State, training: Training) -> Replica:
        model = self._build(Design.restore(state["design"]), state["horizon"], training, seed=0, replica=0)
        model.load_state_dict(state["weights"])
        return NeuralReplica(model, state["horizon"], training.device)

    def _network(self, sizes: Sizes, training: Training) -> nn.Module:
        return self.network(sizes)

    def _build(self, design: Design, horizon: int, training: Training, seed: int, replica: int) -> Model:
        head = StudentT() if self.bins is None else Bins(self.bins)
        with global_generator.keyed(seed, replica, "weights"):
            network = self._network(Sizes(self.width, head.outputs, design.context, horizon), training)
            if not isinstance(network, StepNetwork | HorizonNetwork):
                raise InputError(f"{type(network).__name__} must be a cfbench.StepNetwork or HorizonNetwork.")
            if isinstance(network, HorizonNetwork):
                design = replace(design, span=horizon)
            return Model(design, self.width, network, head)


class NeuralReplica(Replica):
    def __init__(self, model: Model, horizon: int, device: torch.device) -> None:
        self.model, self.horizon, self.device = model.to(device).eval(), horizon, device
        self.notes = model.design.coding.notes()

    def forecast(self, query: Query, uniforms: Uniforms) -> Forecast:
        if self.model.direct and query.horizon > self.horizon:
            raise InputError(f"This network forecasts at most {self.horizon} steps, not {query.horizon}.")
        paths = min(PATHS_PER_CHUNK, OUTPUTS_PER_CHUNK // self.model.head.outputs)
        paths = paths if self.device.type == "cpu" else PATHS_PER_CHUNK_ON_GPU
        per_series = uniforms.samples * query.horizon + query.history.length
        chunks = pool.chunks(
            query.history.series, min(paths // uniforms.samples, VALUES_PER_CHUNK // per_series)
        )
        parts = pool.run(lambda rows: self._forecast_chunk(query.select(rows), uniforms.select(rows)), chunks)
        forecast = summaries.joined(parts)
        return forecast.not_below_zero() if self.model.design.non_negative else forecast

    @torch.inference_mode()
    def _forecast_chunk(self, query: Query, uniforms: Uniforms) -> Forecast:
        rows = torch.arange(query.history.series, device=self.device)
        ahead = self.horizon if self.model.direct else query.horizon
        resident = Resident(query, self.model.design, ahead, self.device)
        windows = resident.windows(rows, torch.full_like(rows, query.history.length))
        numbers = uniforms.draw(query.horizon, 2).permute(2, 3, 0, 1).contiguous().to(self.device)
        levels, means = sample_levels(self.model, windows, numbers)
        centre, deviation = windows.centre.cpu()[:, None], windows.deviation.cpu()[:, None]
        quantiles = summaries.sample_quantiles(levels.transpose(0, 1).cpu())
        forecast = Forecast(
            centre + deviation * means.T.cpu(), centre[..., None] + deviation[..., None] * quantiles
        )
        if not self.model.design.log:
            return forecast
        paths = centre[..., None] + deviation[..., None] * levels.transpose(0, 1).cpu()
        return logarithms.undone(forecast, paths)

    def state(self) -> State:
        weights = {name: tensor.cpu() for name, tensor in self.model.state_dict().items()}
        return {"design": self.model.design.state(), "horizon": self.horizon, "weights": weights}
