"""The Fisher information about the drift's and the noise's parameters, by Whittle's (1953) approximation."""

from __future__ import annotations

import torch
from torch import Tensor

from cfbench.inference.drift import Drift, frequency_grid
from cfbench.inference.placement import moved


def fisher_information(shape: Tensor, weights: Tensor, noise_share: Tensor) -> Tensor:
    """An approximate Fisher information [batch, parameters, parameters].

    `weights` [time, terms, batch] is how sharply each row measures each coefficient. Within a term the
    information is Whittle's, as if all rows did so equally. Across terms it comes from their competing
    for the same rows' variance.
    """
    steps, size = len(weights), len(shape)
    frequencies, widths = moved(frequency_grid(steps), shape.device)
    widths = widths[:, None, None]
    nudged = shape[:, None] + 0.02 * torch.eye(size, size + 1, device=shape.device)[..., None, None]
    spectra = Drift.of_shape(nudged).spectrum(frequencies)  # [frequency, nudges, terms, batch]
    spectrum, slopes = spectra[:, -1], (spectra[:, :-1] / spectra[:, -1:]).log() * spectra[:, -1:] / 0.02
    effective_precision = usual = weights.mean(0)
    for _ in range(3):  # undo the part of the rows' precision that this very term takes away
        effective_precision = usual / (widths / (1 + effective_precision * spectrum)).sum(0)
    damped = slopes / (1 + effective_precision * spectrum)[:, None]
    own = (
        steps
        * effective_precision.square()
        * (widths[:, None, None] * damped[:, :, None] * damped[:, None]).sum(0)
    )
    # The part of that which acts like white noise in the coefficient is counted row by row instead.
    flat = 1 / (1 + effective_precision * spectrum)
    white = ((widths * flat)[:, None] * damped).sum(0) / (widths * flat.square()).sum(0).sqrt()
    white = white * effective_precision / usual.clamp(min=1e-20)
    own = own - steps * usual.square() * white[:, None] * white

    rows = torch.cat([weights, noise_share[:, None]], 1).permute(2, 1, 0).contiguous()
    terms = weights.shape[1]
    index = torch.cat([torch.arange(terms).repeat(size), torch.tensor([terms])])
    factors = torch.cat([white.flatten(0, 1), torch.ones_like(white[0, :1])]).T
    total = (rows @ rows.mT)[:, index][:, :, index] * factors[:, :, None] * factors[:, None]
    total[:, :-1, :-1] += own.permute(3, 0, 1, 2).diag_embed(dim1=2, dim2=4).flatten(3).flatten(1, 2)
    return total / 2


def calibrated(information: Tensor, traces: Tensor) -> Tensor:
    """The information plus a rank-one correction, which matters when the terms are correlated.

    The sum of one log variance's information with all of them is exactly tr(Σ⁻¹ ∂Σ) / 2, which `traces`
    [batch, terms + 1] gives.
    """
    variances = [*range(traces.shape[1] - 1), -1]
    missed = torch.zeros_like(information[:, 0])
    missed[:, variances] = (traces / 2 - information[:, variances][:, :, variances].sum(2)).clamp(min=0)
    return information + missed[:, :, None] * missed[:, None] / (missed.sum(1)[:, None, None] + 1e-6)
