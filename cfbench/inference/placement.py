"""Moving a batch of work between the host and a GPU. Numerics follow the device of their inputs."""

from __future__ import annotations

import threading
from functools import cache
from typing import Any, cast

import torch
from torch import Tensor

HOST = torch.device("cpu")
GPU_CHUNKS = 8  # of the CPU's, which are sized for its cache, make one on a GPU

_loading = threading.Lock()


def moved[Tree](tree: Tree, device: torch.device) -> Tree:
    """A tensor, or nested tuples and lists of them, on the device. Anything else in those stays as it is."""
    if device != HOST:
        with _loading:
            _load_linear_algebra(device)
    return cast(Tree, _moved(tree, device))


def chunk_factor(device: torch.device) -> int:
    """For work whose result does not depend on how it is cut."""
    return 1 if device == HOST else GPU_CHUNKS


def sums_by(values: Tensor, labels: Tensor, count: int) -> Tensor:
    """[..., count]: the sums of values [..., n] by their labels, which broadcast to that shape."""
    sums = values.new_zeros(*values.shape[:-1], count)
    if values.device == HOST:
        return sums.scatter_add_(-1, labels.expand_as(values), values)
    # A GPU scatters in any order, so two runs would differ in their last bits. This sorts first.
    firsts = torch.arange(0, sums.numel(), count, device=values.device).view(*values.shape[:-1], 1)
    places = (firsts + labels).flatten()
    return sums.flatten().index_put_((places,), values.flatten(), accumulate=True).view_as(sums)


def _moved(tree: Any, device: torch.device) -> Any:
    if isinstance(tree, Tensor):
        return tree.to(device)
    if isinstance(tree, tuple | list):
        return getattr(tree, "_make", type(tree))(_moved(part, device) for part in tree)
    return tree


@cache
def _load_linear_algebra(device: torch.device) -> None:
    """Torch loads its CUDA solvers at their first use, which fails if two threads get there together."""
    torch.linalg.inv(torch.ones(1, 1, device=device))
