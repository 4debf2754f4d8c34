"""The priors on how coefficients drift, and on the level of the noise."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

# A drift's variance over the noise's has a beta-prime prior: drift too faint to see is unlikely, since
# it is no different from a constant, and strong drift is not ruled out.
_FAINT, _STRONG, _TYPICAL = 1.5, 0.5, math.log(0.1)
# Normal priors on atanh of the first partial autocorrelation (0.92, mostly 0.4 to 0.99), and of the rest.
_FIRST, _LATER = (1.6, 0.6), (0.0, 0.5)
_LEVEL = (-1.0, 4.0)


def log_prior(shape: Tensor, level: Tensor, drifts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The log prior [batch] plus ½ log 2π a parameter, its gradient [batch, parameters] and its curvature.

    The parameters are those of `Hyperparameters`: `shape`, flat, then `level`.
    A slot that does not drift adds nothing.
    """
    terms, order = len(drifts), len(shape) - 1
    loc, spread = shape.new_tensor([_FIRST] + [_LATER] * (order - 1)).T[..., None, None]
    partial, z = (shape[1:] - loc) / spread, (level - _LEVEL[0]) / _LEVEL[1]
    ratio, both = shape[0] - level - _TYPICAL, _FAINT + _STRONG
    constant = math.lgamma(both) - math.lgamma(_FAINT) - math.lgamma(_STRONG) + math.log(2 * math.pi) / 2
    each = constant + _FAINT * ratio - both * softplus(ratio) - (partial.square() / 2 + spread.log()).sum(0)
    density = (each * drifts).sum(0) - z.square() / 2

    slope = (_FAINT - both * ratio.sigmoid()) * drifts
    slopes = [
        slope,
        (-partial / spread * drifts).flatten(0, 1),
        (-slope.sum(0) - z / _LEVEL[1])[None],
    ]
    # Far in a tail the true curvature is near 0, and the posterior is no wider than the prior.
    bend = (both * ratio.sigmoid() * (-ratio).sigmoid()).clamp(min=0.2)
    diagonal = torch.cat([bend[None], spread.pow(-2).expand_as(partial)]).where(drifts, 1.0).flatten(0, 1)
    curvature = torch.cat([diagonal, ((bend * drifts).sum(0) + _LEVEL[1] ** -2)[None]]).T.diag_embed()
    curvature[:, -1, :terms] = curvature[:, :terms, -1] = -(bend * drifts).T
    return density, torch.cat(slopes).T, curvature
