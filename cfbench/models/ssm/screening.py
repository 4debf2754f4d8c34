"""Approximate Bayes factors for adding each term to a family. The promising ones get a Kalman pass."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_SPANS = (8, 32, 128)  # steps over which a drifting coefficient is taken to stand still


class Candidates(NamedTuple):
    columns: Tensor  # [time, candidates]
    may_drift: np.ndarray  # [candidates] bool


class Screen(NamedTuple):
    """Each [candidates], or [batch, candidates]."""

    constant: np.ndarray  # the gain in log likelihood from a constant coefficient
    drifting: np.ndarray  # the gain from its drift
    variance: np.ndarray  # of that drift
    persistence: np.ndarray


def screen(candidates: Candidates, terms: Tensor, smoothing_error: Tensor, precision: Tensor) -> Screen:
    """A score test of each candidate, given the `terms` [time, slots, batch] in the fit.

    The other arguments are those of `FamilyScores`.
    """
    constant = _constant_gain(candidates.columns, terms, smoothing_error, precision).cpu().numpy()
    drift = np.zeros((3, *constant.shape))
    movable = candidates.columns[:, candidates.may_drift]
    drift[..., candidates.may_drift] = _drift_gain(movable, smoothing_error, precision).cpu().numpy()
    return Screen(constant, *drift)


def _constant_gain(candidates: Tensor, terms: Tensor, smoothing_error: Tensor, precision: Tensor) -> Tensor:
    terms = terms.permute(2, 1, 0).contiguous().double()
    weighted = terms * precision.T[:, None]
    overlap = weighted @ candidates.double()
    gram = weighted @ terms.mT + torch.eye(terms.shape[1], device=terms.device)
    effective_precision = precision.T.double() @ candidates.double().square()
    effective_precision = (
        effective_precision - (overlap * torch.linalg.solve_ex(gram, overlap).result).sum(1)
    ).clamp(min=0)
    return _gain((smoothing_error.T @ candidates).square(), effective_precision.float(), torch.ones(()))


def _drift_gain(candidates: Tensor, smoothing_error: Tensor, precision: Tensor) -> Tensor:
    """[the gain, the variance and the persistence, batch, candidates], at the best of the spans."""

    def in_spans(rows: Tensor, span: int) -> Tensor:
        padded = torch.nn.functional.pad(rows.flatten(1), (0, 0, 0, -len(rows) % span))
        return padded.view(-1, span, *rows.shape[1:])

    smoothing_errors = in_spans(smoothing_error, _SPANS[0]).mT @ in_spans(
        candidates, _SPANS[0]
    )  # [spans, batch, candidates]
    weights = in_spans(precision, _SPANS[0]).mT @ in_spans(candidates.square(), _SPANS[0])
    options = []
    for span, shorter in zip(_SPANS, (_SPANS[0], *_SPANS), strict=False):
        smoothing_errors, weights = (
            in_spans(smoothing_errors, span // shorter).sum(1),
            in_spans(weights, span // shorter).sum(1),
        )
        squares, variance = smoothing_errors.square(), 1 / weights.mean(0).clamp(min=1e-6)
        for _ in range(3):  # MacKay's fixed point
            shrink = 1 / (1 + weights * variance)
            variance = variance * ((squares * shrink.square()).sum(0) / (weights * shrink).sum(0)).nan_to_num(
                1.0
            )
        gain = _gain(squares, weights, variance).sum(0)
        options.append(torch.stack([gain, variance.clamp(1e-8, 10), torch.full_like(gain, 1 - 1 / span)]))
    stacked = torch.stack(options)
    return stacked.gather(0, stacked[:, :1].argmax(0, keepdim=True).expand(-1, 3, -1, -1))[0]


def _gain(squared_error: Tensor, effective_precision: Tensor, variance: Tensor) -> Tensor:
    """log BF = (s² v / (1 + i v) − log(1 + i v)) / 2, for score s, information i and prior variance v."""
    widened = 1 + effective_precision * variance
    return (squared_error * variance / widened - widened.log()) / 2
