"""Lemma 2: the powers of a companion matrix as Schur polynomials of its eigenvalues."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from cfbench.errors import InputError, require_count
from cfbench.inference.arrays import Numbers


def schur_polynomial(partition: Sequence[int], roots: Numbers) -> Tensor:
    """[...] complex, of `roots` [..., p]. By Jacobi–Trudi, det h_(λ_i − i + j), so roots may repeat."""
    for part in partition:
        require_count("A partition's part", part, least=0)
    if not partition or any(earlier < later for earlier, later in pairwise(partition)):
        raise InputError(f"A partition is a list of numbers that never rise, not {list(partition)}.")
    parts = len(partition)
    complete = _complete_polynomials(_as_roots(roots), partition[0] + parts - 1)
    steps = torch.arange(parts)
    degree = (torch.tensor(partition) - steps)[:, None] + steps
    return torch.linalg.det(complete[..., degree.clamp(min=0)] * (degree >= 0))


def companion_power_row(roots: Numbers, omega: int) -> Tensor:
    """[..., p] real: the first row of A^ω, for the real scalar companion matrix with these eigenvalues.

    Entry k, counted from 1, is (−1)^(k−1) times the Schur polynomial of the hook (ω, 1^(k−1)).
    """
    require_count("omega", omega)
    roots = _as_roots(roots)
    hooks = [(-1) ** k * schur_polynomial([omega] + [1] * k, roots) for k in range(roots.shape[-1])]
    return torch.stack(hooks, -1).real


def _as_roots(roots: Numbers) -> Tensor:
    tensor = roots if isinstance(roots, Tensor) else torch.from_numpy(np.array(roots, complex))
    return torch.atleast_1d(tensor).to(torch.complex128)


def _complete_polynomials(roots: Tensor, degree: int) -> Tensor:
    """h_0 … h_degree, [..., degree + 1]. `partial[..., j]` is h_k of the first j + 1 roots."""
    partial = torch.ones_like(roots)
    complete = [partial[..., -1]]
    for _ in range(degree):
        partial = (roots * partial).cumsum(-1)
        complete.append(partial[..., -1])
    return torch.stack(complete, -1)
