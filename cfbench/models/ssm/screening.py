"""Cheap guesses of what each further term would add to a family. The promising ones get a Kalman pass."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_SPANS = (8, 32, 128)  # steps over which a drifting coefficient is taken to stand still


class Screen(NamedTuple):
    """Each [candidates], or [batch, candidates]."""

    constant: np.ndarray  # the gain in log likelihood from a constant coefficient
    drifting: np.ndarray  # the gain from its drift
    variance: np.ndarray  # of that drift
    persistence: np.ndarray


def screen(candidates: Tensor, terms: Tensor, pull: Tensor, precision: Tensor) -> Screen:
    """`candidates` is [time, candidates] and `terms` [time, slots, batch]; the rest is a `Verdict`'s."""
    terms = terms.permute(2, 1, 0).contiguous().double()
    weighted = terms * precision.T[:, None]
    overlap = weighted @ candidates.double()
    gram = weighted @ terms.mT + torch.eye(terms.shape[1])
    sharpness = precision.T.double() @ candidates.double().square()
    sharpness = (sharpness - (overlap * torch.linalg.solve_ex(gram, overlap).result).sum(1)).clamp(min=0)
    constant = _gain((pull.T @ candidates).square(), sharpness.float(), torch.ones(()))

    def in_spans(rows: Tensor, span: int) -> Tensor:
        padded = torch.nn.functional.pad(rows.flatten(1), (0, 0, 0, -len(rows) % span))
        return padded.view(-1, span, *rows.shape[1:])

    pulls = in_spans(pull, _SPANS[0]).mT @ in_spans(candidates, _SPANS[0])  # [spans, batch, candidates]
    weights = in_spans(precision, _SPANS[0]).mT @ in_spans(candidates.square(), _SPANS[0])
    options = []
    for span, shorter in zip(_SPANS, (_SPANS[0], *_SPANS), strict=False):
        pulls, weights = in_spans(pulls, span // shorter).sum(1), in_spans(weights, span // shorter).sum(1)
        squares, variance = pulls.square(), 1 / weights.mean(0).clamp(min=1e-6)
        for _ in range(3):  # MacKay's fixed point
            shrink = 1 / (1 + weights * variance)
            variance = variance * ((squares * shrink.square()).sum(0) / (weights * shrink).sum(0)).nan_to_num(
                1.0
            )
        gain = _gain(squares, weights, variance).sum(0)
        options.append(torch.stack([gain, variance.clamp(1e-8, 10), torch.full_like(gain, 1 - 1 / span)]))
    stacked = torch.stack(options)
    best = stacked.gather(0, stacked[:, :1].argmax(0, keepdim=True).expand(-1, 3, -1, -1))[0]
    return Screen(constant.numpy(), *best.numpy())


def _gain(squared_pull: Tensor, sharpness: Tensor, variance: Tensor) -> Tensor:
    """The log Bayes factor of one coefficient with this prior variance, against none."""
    widened = 1 + sharpness * variance
    return (squared_pull * variance / widened - widened.log()) / 2
