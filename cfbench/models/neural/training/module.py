"""The LightningModule that trains a network's replicas."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

import lightning.pytorch as lightning
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from cfbench.errors import InputError, ModelError
from cfbench.models.interface import Replica, State, with_choices
from cfbench.models.neural.recipe import ReplicaModel
from cfbench.models.neural.trained import TrainedNetworks
from cfbench.models.neural.training.datamodule import ForecastDataModule
from cfbench.models.neural.training.gradients import Evaluator, by_replica, evaluator_for
from cfbench.models.neural.training.loaders import Batch
from cfbench.models.training import PRECISIONS


class ForecastModule(lightning.LightningModule):
    """The replicas of `data`'s network. Each of `weights` has the replicas as its first dimension.

    It logs `train_loss`, `train_loss_epoch` and `val_loss`, as means over the replicas. Each replica's
    gradient is clipped by itself, and each keeps its own best weights. The arguments are as in `Training`.
    """

    best: Tensor  # [replicas, all weights]
    best_losses: Tensor  # [replicas]

    def __init__(
        self,
        data: ForecastDataModule,
        learning_rate: float | None = None,
        clip_norm: float | None = None,
        optimizer: Callable[..., Any] | None = None,
        scheduler: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__()
        self.data, network = data, data.model
        self.learning_rate, self.clip_norm = (
            learning_rate or network.learning_rate,
            clip_norm or network.clip_norm,
        )
        self.make_optimizer, self.make_scheduler = (
            optimizer or network.optimizer,
            scheduler or network.scheduler,
        )
        states = [_state(data.recipe.model(data.seed, replica)) for replica in range(data.replicas)]
        self.weights = nn.ParameterDict()
        for name, first in states[0].items():
            stack = torch.stack([state[name].detach() for state in states])
            self.weights[name.replace(".", "/")] = nn.Parameter(stack, first.requires_grad)
        self.register_buffer("best", self._flat_weights())
        self.register_buffer("best_losses", torch.full((data.replicas,), torch.inf))
        self._curve: list[Tensor] = []  # each [batches, replicas]
        self._evaluator: Evaluator | None = None

    def forward(self, batch: Batch) -> Tensor:
        """Each replica's mean negative log-likelihood [replicas]."""
        device = self.best.device
        if self._evaluator is None or self._evaluator.device != device:
            self._evaluator = evaluator_for(self.data.recipe.model(0, 0), device)
        weights = {name.replace("/", "."): one for name, one in self.weights.items()}
        return self._evaluator(weights, batch.examples, (self.data.seed, batch.number), self.training)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        losses = self(batch)
        self.log("train_loss", self.record(losses).mean(), batch_size=1)  # a progress bar would wait for it
        return losses.sum()  # so that each replica's gradient is that of its own loss

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        losses = self(batch)
        self.log("val_loss", losses.mean(), prog_bar=True, batch_size=1, sync_dist=True)
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            self._keep_where_best(losses)

    def configure_optimizers(self) -> Any:
        optimizer = self.make_optimizer(
            [one for one in self.parameters() if one.requires_grad], lr=self.learning_rate
        )
        steps = self.trainer.estimated_stepping_batches
        steps = int(steps) if 0 < steps < math.inf else self.data.recipe.steps(self.data.batch_size)
        parameters = inspect.signature(self.make_scheduler).parameters.values()
        lengths = {
            p.name: steps
            for p in parameters
            if p.name in ("total_steps", "T_max") and p.default in (p.empty, None)
        }
        scheduler = self.make_scheduler(optimizer, **lengths)
        interval = "epoch" if isinstance(scheduler, ReduceLROnPlateau) else "step"
        return [optimizer], [{"scheduler": scheduler, "interval": interval, "monitor": "train_loss_epoch"}]

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        """Lightning skips a plateau scheduler in a resumed epoch, so `on_train_epoch_end` steps that one."""
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def configure_gradient_clipping(
        self,
        optimizer: Any,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """A norm over all replicas would let one's large gradient shorten the others' steps."""
        most = self.clip_norm if gradient_clip_val is None else gradient_clip_val or math.inf
        if (gradient_clip_algorithm or self.data.model.clip_algorithm) == "value":
            return nn.utils.clip_grad_value_(self.parameters(), most)
        gradients = [one.grad for one in self.parameters() if one.grad is not None]
        norms = torch.cat([one.view(len(one), -1) for one in gradients], 1).norm(dim=1)
        factors = (most / (norms + 1e-6)).clamp(max=1)
        for one in gradients:
            one.mul_(by_replica(factors, one))

    def setup(self, stage: str) -> None:
        # Gradients are taken before a scaler could raise the loss, which float16 needs.
        if self.trainer.precision not in PRECISIONS:
            raise InputError(f"precision must be 32-true or bf16-mixed, not {self.trainer.precision}.")

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if 0 < self.trainer.max_steps <= self.global_step:
            self.trainer.should_stop = True  # which validates the last weights, even within an epoch

    def on_train_epoch_end(self) -> None:
        if not self._curve:
            return
        batches = self.trainer.fit_loop.epoch_loop.batch_idx + 1
        losses = self.losses()[-batches:].mean(0).to(self.device)
        self.log("train_loss_epoch", losses.mean(), prog_bar=True, sync_dist=True)
        if self.data.model.keeps_best_epoch and not self.data.validates:
            self._keep_where_best(losses)
        for config in self.trainer.lr_scheduler_configs:
            if isinstance(config.scheduler, ReduceLROnPlateau):
                config.scheduler.step(float(self.trainer.callback_metrics.get("val_loss", losses.mean())))

    def record(self, losses: Tensor) -> Tensor:
        """Add a batch's losses [replicas] to the curves, as their mean over processes, which is returned."""
        self._curve.append(self.trainer.strategy.reduce(losses.detach().clone())[None])
        return self._curve[-1][0]

    def losses(self) -> Tensor:
        """The curves so far [batches, replicas], on the CPU. Steps never wait to check them, so this does."""
        if not self._curve:
            return torch.empty(0, self.data.replicas)
        self._curve = [torch.cat([part.to(self.device) for part in self._curve])]
        curves = self._curve[0].cpu()
        if not (finite := curves.isfinite().all(1)).all():
            raise self._diverged(int((~finite).nonzero()[0]) + 1)
        return curves

    def on_save_checkpoint(self, checkpoint: State) -> None:
        checkpoint["losses"] = self.losses()

    def on_load_checkpoint(self, checkpoint: State) -> None:
        self._curve = [checkpoint["losses"]]

    def teardown(self, stage: str) -> None:
        self._evaluator = None  # a CUDA graph holds memory, and cannot be copied or pickled

    def replicas(self, device: torch.device | None = None) -> list[Replica]:
        """Each with its best weights so far or, where nothing has picked any, its latest."""
        data, latest = self.data, self._flat_weights()
        flat = self.best.where(self.best_losses.isfinite()[:, None], latest).cpu()
        if not flat.isfinite().all():
            raise self._diverged(len(self.losses()))
        models = [data.recipe.model(data.seed, replica) for replica in range(data.replicas)]
        for model, row in zip(models, flat, strict=True):
            own = list(_state(model).values())
            for weight, part in zip(own, row.split([one.numel() for one in own]), strict=True):
                weight.detach().copy_(part.view_as(weight))
        return with_choices(
            (data.recipe.replica(model, device or self.device) for model in models),
            model=data.recipe.chosen | {"early_stopping": data.validates},
            trainer={"max_steps": len(self.losses()), "learning_rate": self.learning_rate},
        )

    def as_forecaster(self) -> TrainedNetworks:
        """What `cfbench.audit` makes of the module."""
        dataset = self.data.dataset
        return TrainedNetworks(self.data.model, dataset.train, dataset.horizon, self.replicas())

    def _flat_weights(self) -> Tensor:
        return torch.cat([one.detach().view(len(one), -1).float() for one in self.weights.values()], 1)

    def _keep_where_best(self, losses: Tensor) -> None:
        self.best.copy_(self._flat_weights().where((losses <= self.best_losses)[:, None], self.best))
        self.best_losses.copy_(self.best_losses.fmin(losses))

    def _diverged(self, step: int) -> ModelError:
        return ModelError(
            f"The training loss became NaN or infinite at step {step}. "
            f"Lower trainer.learning_rate (it peaks at {self.learning_rate:g})."
        )


def _state(model: ReplicaModel) -> dict[str, Tensor]:
    """What training can change: the weights, each once, and buffers such as a batch norm's."""
    saved = model.state_dict()
    return dict(model.named_parameters()) | {
        name: one for name, one in model.named_buffers() if name in saved
    }
