"""Every replica's loss and gradient: side by side in threads, or as one batch in a CUDA graph.

Either way the backward pass is made with the forward one. Autograd is then handed the result, so that to
Lightning, DDP and the optimiser it is an ordinary loss.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.func import functional_call

from cfbench import pool
from cfbench.models.neural import dropout, global_generator
from cfbench.models.neural.recipe import ReplicaModel
from cfbench.models.neural.stacking import stacked

Weights = Mapping[str, Tensor]  # by name, each [replicas, ...]
Key = tuple[int, int]  # the seed and the batch's number


class Mode(NamedTuple):
    training: bool
    autocast: torch.dtype | None
    differentiated: tuple[str, ...]


class Evaluator(ABC):
    """Runs `model`'s code with each replica's weights."""

    def __init__(self, model: ReplicaModel, device: torch.device) -> None:
        self.model, self.device = copy.deepcopy(model).to(device), device

    def __call__(self, weights: Weights, examples: Any, key: Key, training: bool) -> Tensor:
        """The losses [replicas]."""
        kind = self.device.type
        names = tuple(name for name, one in weights.items() if one.requires_grad and torch.is_grad_enabled())
        is_mixed = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
        mode = Mode(training, torch.get_autocast_dtype(kind) if is_mixed else None, names)
        losses, *gradients = self.evaluate(weights, examples, key, mode)
        return _Differentiated.apply(losses, gradients, *(weights[name] for name in names))

    @abstractmethod
    def evaluate(self, weights: Weights, examples: Any, key: Key, mode: Mode) -> Sequence[Tensor]:
        """The losses [replicas], then the gradient of each weight that is differentiated."""

    def _with_gradients(self, loss_of: Any, weights: Weights, mode: Mode) -> list[Tensor]:
        leaves = {
            name: one.detach().requires_grad_(name in mode.differentiated) for name, one in weights.items()
        }
        # Neither setting passes to a worker's thread by itself.
        precision = mode.autocast and torch.autocast(self.device.type, mode.autocast, cache_enabled=False)
        with torch.set_grad_enabled(bool(mode.differentiated)), precision or nullcontext():
            loss = loss_of(leaves)
        wanted = [leaves[name] for name in mode.differentiated]
        gradients = torch.autograd.grad(loss.sum(), wanted, materialize_grads=True) if wanted else ()
        return [loss.detach(), *gradients]


class _Differentiated(torch.autograd.Function):
    """Losses [replicas] whose gradients are known."""

    @staticmethod
    def forward(context: Any, losses: Tensor, gradients: list[Tensor], *weights: Tensor) -> Tensor:
        context.gradients = gradients
        return losses.clone()

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(one * by_replica(slopes, one) for one in context.gradients)


def by_replica(values: Tensor, like: Tensor) -> Tensor:
    """`values` [replicas], shaped to multiply `like` [replicas, ...]."""
    return values.view(-1, *[1] * (like.dim() - 1))


class OneByOne(Evaluator):
    """On a CPU a replica's step fits one core's cache, which a batch of them would not."""

    def __init__(self, model: ReplicaModel, device: torch.device) -> None:
        super().__init__(model, device)
        self.copies: list[ReplicaModel] = []  # a call swaps a model's weights, so each thread needs its own
        self.takes_turns = device.type != "cpu"

    def evaluate(self, weights: Weights, examples: Any, key: Key, mode: Mode) -> list[Tensor]:
        if not self.copies:
            self.copies = [copy.deepcopy(self.model) for _ in examples[0]]
            self.takes_turns = self.takes_turns or self._draws_globally(examples)

        def one(replica: int) -> list[Tensor]:
            model, own = self.copies[replica], examples._make(part[replica] for part in examples)
            if model.training != mode.training:
                model.train(mode.training)

            def loss_of(leaves: dict[str, Tensor]) -> Tensor:
                with ExitStack() as keyed:
                    if self.takes_turns:
                        keyed.enter_context(global_generator.keyed(*key, replica, device=self.device))
                    if self.device.type == "cpu":
                        keyed.enter_context(dropout.keyed(*key, replica, "dropout"))
                    return functional_call(model, leaves, (own,))

            return self._with_gradients(loss_of, {name: w[replica] for name, w in weights.items()}, mode)

        replicas = range(len(self.copies))
        results = pool.run(one, replicas) if self.device.type == "cpu" else map(one, replicas)
        return [torch.stack(parts) for parts in zip(*results, strict=True)]

    def _draws_globally(self, examples: Any) -> bool:
        with dropout.keyed("probe"), torch.no_grad():
            first = examples._make(part[0] for part in examples)
            return global_generator.is_used_by(lambda: self.model.train()(first))


class Stacked(Evaluator):
    """With the replicas as a batch dimension, 32 launch as many kernels as one."""

    def evaluate(self, weights: Weights, examples: Any, key: Key, mode: Mode) -> Sequence[Tensor]:
        with global_generator.keyed(*key, device=self.device):
            return self._run(weights, examples, mode)

    def _run(self, weights: Weights, examples: Any, mode: Mode) -> list[Tensor]:
        model = self.model.train(mode.training)
        each = torch.vmap(lambda own, some: functional_call(model, own, (some,)), randomness="different")
        with stacked():
            return self._with_gradients(lambda leaves: each(leaves, examples), weights, mode)


class Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    examples: Any  # what it reads
    outputs: Tensor  # what it writes, end to end, so that one copy saves them from the next replay
    shapes: list[torch.Size]


class Graphed(Stacked):
    """A step's hundreds of small kernels are recorded once, and then launched together."""

    def __init__(self, model: ReplicaModel, device: torch.device) -> None:
        super().__init__(model, device)
        self.recordings: dict[Any, Recording] = {}

    def evaluate(self, weights: Weights, examples: Any, key: Key, mode: Mode) -> list[Tensor]:
        # A graph reads fixed addresses. Optimisers and checkpoints change weights in place.
        layout = (mode, *(one.data_ptr() for one in weights.values()), *(part.shape for part in examples))
        if layout not in self.recordings:
            with global_generator.keyed("recording", device=self.device):
                self.recordings[layout] = self._recorded(weights, examples, mode)
        graph, inputs, outputs, shapes = self.recordings[layout]
        for fixed, part in zip(inputs, examples, strict=True):
            fixed.copy_(part)
        with global_generator.keyed(*key, device=self.device):
            graph.replay()
        parts = outputs.clone().split([shape.numel() for shape in shapes])
        return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]

    def _recorded(self, weights: Weights, examples: Any, mode: Mode) -> Recording:
        inputs, graph = examples._make(part.clone() for part in examples), torch.cuda.CUDAGraph()
        side = torch.cuda.Stream(self.device)
        side.wait_stream(torch.cuda.current_stream(self.device))
        with torch.cuda.stream(side):  # libraries set themselves up on a first run, which cannot be recorded
            self._run({name: one.clone() for name, one in weights.items()}, inputs, mode)
        with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            outputs = self._run(weights, inputs, mode)
            joined = torch.cat([one.flatten() for one in outputs])
        return Recording(graph, inputs, joined, [one.shape for one in outputs])


def evaluator_for(model: ReplicaModel, device: torch.device) -> Evaluator:
    return (Graphed if device.type == "cuda" and model.stackable else OneByOne)(model, device)
