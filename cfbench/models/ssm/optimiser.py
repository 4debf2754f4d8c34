"""Fisher scoring with an adaptive step length, for a batch of families."""

from __future__ import annotations

import torch
from torch import Tensor

from cfbench.models.ssm.scoring import FamilyScores, Hyperparameters, evaluate
from cfbench.models.ssm.settings import Dynamics
from cfbench.models.ssm.table import RegressionBatch

TOLERANCE = 0.4  # a fit is done once a further step promises less log likelihood than this


def optimise(
    design: RegressionBatch, start: Hyperparameters, dynamics: Dynamics, passes: int
) -> tuple[FamilyScores, Hyperparameters]:
    """The best parameters found in at most `passes` passes. A regression leaves the batch once it is done."""
    scores, target = evaluate(design, start, dynamics)
    best, reach = start, torch.ones_like(scores.gain)
    for _ in range(passes - 1):
        (active,) = (scores.gain * reach > TOLERANCE).nonzero(as_tuple=True)
        if not len(active):
            break
        pairs = zip(_members(best, active), _members(target, active), strict=True)
        trial = Hyperparameters(*(old.lerp(new, reach[active]) for old, new in pairs))
        found, onward = evaluate(design.select(active), trial, dynamics)
        better = found.score > scores.score[active]
        scores = _updated(scores, active[better], _members(found, better))
        best = _updated(best, active[better], _members(trial, better))
        target = _updated(target, active[better], _members(onward, better))
        reach[active] = (reach[active] * torch.where(better, 1.5, 0.35)).clamp(max=1)
    # What one more step would gain is known well enough, when it is small, to be counted without taking it.
    gain = (scores.gain * reach).nan_to_num(0.0)
    return scores._replace(score=scores.score + gain.clamp(0, TOLERANCE), gain=gain), best


def _members[Batch: (Hyperparameters, FamilyScores)](batch: Batch, members: Tensor) -> Batch:
    return type(batch)(*(part[..., members] for part in batch))


def _updated[Batch: (Hyperparameters, FamilyScores)](batch: Batch, members: Tensor, new: Batch) -> Batch:
    return type(batch)(*(part.index_copy(-1, members, fresh) for part, fresh in zip(batch, new, strict=True)))
