"""A fitted system's parameters, the state that they filter from a history, and draws of what follows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cfbench.inference import kalman
from cfbench.inference.drift import Drift
from cfbench.inference.placement import HOST, moved
from cfbench.models.ssm import noise, scoring
from cfbench.models.ssm.families import FamilyFit, as_fitted
from cfbench.models.ssm.settings import Dynamics
from cfbench.models.ssm.table import LaggedTable, RegressionBatch, slots_of

CONTEXT = 400  # rows of a history that say where the coefficients and variances stand now
_PASSES = 4


class ModelParameters(NamedTuple):
    """Of a batch of equations, in standardised units. The batch is the last dimension but in `terms`."""

    effects: Tensor  # [batch] variables
    terms: Tensor  # [slots, batch, 2] variable and lag; the drifting ones first
    drifts: Tensor  # [drifting slots, batch] bool
    mean: Tensor  # [slots, batch] posterior mean of the coefficients' own means
    root: Tensor  # [slots, slots, batch] a square root of their posterior covariance
    sizes: Tensor  # [slots, batch] as in `scoring.Hyperparameters`
    level: Tensor  # [batch]
    rate: Tensor  # [batch] of outliers
    drift: Drift  # [drifting slots, batch]
    volatility: Drift  # [batch]

    def design(self, table: LaggedTable) -> RegressionBatch:
        """These equations on other rows. The table's scaling must be the fit's."""
        return table.design_of(self.effects, self.terms, self.drifts)

    def state(self) -> list[Any]:
        return [*self[:-2], list(self.drift), list(self.volatility)]

    @classmethod
    def restore(cls, state: list[Any]) -> ModelParameters:
        return cls._make([*state[:-2], Drift(*state[-2]), Drift(*state[-1])])


class FilteredState(NamedTuple):
    """The distribution of the state given all rows of a history. The newest lag comes first."""

    means: Tensor  # [state, 1 + slots, batch] of the drift, as in `kalman.Filtered`
    root: Tensor  # [state, state, batch] of its covariance
    log_variance: Tensor  # [order, batch] mean of the log variance, less its level
    log_variance_root: Tensor  # [order, order, batch]
    floor: Tensor  # [batch] of the noise variance


def parameters_of(table: LaggedTable, fits: Sequence[FamilyFit], dynamics: Dynamics) -> ModelParameters:
    """On the host, wherever the table lies."""
    families = [fit.family for fit in fits]
    design, at = as_fitted(table, fits, dynamics)
    drift = Drift.of_shape(at.shape)
    regression = kalman.regress(scoring.run_filter(design, drift, at.usual_noise(design)[0] * at.inflation))
    regression, at, drift, drifts = moved((regression, at, drift, design.drifts), HOST)
    terms = slots_of(families)
    used = torch.arange(len(terms))[:, None] < torch.tensor([len(family.terms) for family in families])
    return ModelParameters(
        torch.tensor([family.effect for family in families]),
        terms,
        drifts,
        regression.mean.float(),
        kalman.square_root(regression.covariance) * used[:, None],
        at.sizes,
        at.level,
        torch.tensor([fit.rate for fit in fits]),
        Drift(drift.variance * drifts, drift.partial),
        noise.volatility_of([fit.volatility for fit in fits], dynamics.volatility_order),
    )


def condition(parameters: ModelParameters, design: RegressionBatch) -> FilteredState:
    """Filter the last rows of a history.

    The log variance gets Laplace's approximation: a few steps of Fisher scoring, each a Kalman smoother.
    """
    design = design.rows(slice(-CONTEXT, None))
    fixed, weights = (
        scoring.fixed_noise(design, parameters.sizes),
        torch.cat([torch.ones_like(parameters.mean[:1]), -parameters.mean]),
    )
    volatility = Drift(parameters.volatility.variance[None], parameters.volatility.partial[:, None])
    log_variances = torch.zeros(design.observed.shape, device=fixed.device)
    inflation = torch.ones_like(log_variances)
    residual = (design.columns * weights).sum(1, keepdim=True)
    for _ in range(_PASSES):
        free = (parameters.level + log_variances).exp()
        variance = ((free + fixed) * inflation).where(design.observed, torch.inf)
        smoothed = kalman.smooth(kalman.kalman_filter(residual, design.loadings, variance, parameters.drift))
        rows = noise.noise_statistics(
            smoothed.smoothing_error[:, 0],
            smoothed.precision,
            free + fixed,
            inflation,
            design.observed,
            parameters.rate,
        )
        information = ((rows.share * free / (free + fixed)).square() / 2).clamp(min=1e-8)
        seen = log_variances + (rows.score * free / (free + fixed) / information).clamp(-1e4, 1e4)
        tracked = kalman.kalman_filter(seen[:, None], torch.ones_like(residual), 1 / information, volatility)
        step = kalman.smoothed_means(tracked, kalman.smooth(tracked))[:, 0, 0] - log_variances
        log_variances, inflation = log_variances + step.clamp(min=-0.8).log1p(), rows.inflation
    filtered = scoring.run_filter(
        design, parameters.drift, ((parameters.level + log_variances).exp() + fixed) * inflation
    )
    log_variance = log_variances[-volatility.order :].flip(0)
    roots = (kalman.square_root(run.covariance[-1]) for run in (filtered, tracked))
    return FilteredState(filtered.means[-1].clone(), next(roots), log_variance, next(roots), design.floor)


def present_width(parameters: ModelParameters) -> int:
    """How many normals `draw_future` needs for the coefficients' means and present drift."""
    return len(parameters.terms) + parameters.drift.order * len(parameters.drifts)


def draw_future(
    parameters: ModelParameters,
    filtered_state: FilteredState,
    present: Tensor,
    volatility: Tensor,
    ahead: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Draws, from standard normals that all end in [batch, draws or 1].

    present: [`present_width`, ...]. volatility: [order + steps, ...]. ahead: [steps, drifting slots, ...].
    Returns the coefficients' means [slots, ...], their drift [steps, drifting slots, ...], and the usual
    noise variance [steps, ...].
    """

    def shifted(loc: Tensor, root: Tensor, normals: Tensor) -> Tensor:
        return loc + torch.einsum("ijb,jbd->ibd", root, normals)

    def extended(process: Drift, newest_first: Tensor, normals: Tensor) -> Tensor:
        past = newest_first.flip(0).expand(-1, *normals.shape[1:])
        return Drift(process.variance[..., None], process.partial[..., None]).extend(past, normals)

    slots, order = len(parameters.terms), parameters.volatility.order
    means = shifted(parameters.mean[..., None], parameters.root, present[:slots])
    loc = shifted(filtered_state.means[:, 0, :, None], -filtered_state.means[:, 1:], means)
    state = shifted(loc, filtered_state.root, present[slots:]).unflatten(0, (parameters.drift.order, -1))
    log_variance = shifted(
        filtered_state.log_variance[..., None], filtered_state.log_variance_root, volatility[:order]
    )
    log_variances = extended(parameters.volatility, log_variance, volatility[order:])
    variances = (parameters.level[:, None] + log_variances).exp() + filtered_state.floor[:, None]
    return means, extended(parameters.drift, state, ahead), variances


def with_drift(means: Tensor, drift: Tensor) -> Tensor:
    """The coefficients [slots, batch, draws] at one step."""
    coefficients = means.expand(-1, *drift.shape[1:]).clone()
    coefficients[: len(drift)] += drift
    return coefficients
