"""The checks. Each takes a trial, and raises NotApplicable or an AssertionError that names the fault."""

from __future__ import annotations

import copy
import io
import pickle
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from cfbench.conformance.outcomes import NotApplicable
from cfbench.conformance.trial import HORIZON, SERIES, Trial, made_up_panel
from cfbench.data.edits import Edit
from cfbench.data.panel import Panel
from cfbench.models.interface import LEVELS, Forecast, Training
from cfbench.models.neural.network import Parts, StepNetwork
from cfbench.models.neural.replica import NeuralReplica
from cfbench.randomness import stream

CHECKS: list[Callable[[Trial], None]] = []


def _check(function: Callable[[Trial], None]) -> Callable[[Trial], None]:
    CHECKS.append(function)
    return function


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def _applies(condition: object, otherwise: str) -> None:
    if not condition:
        raise NotApplicable(otherwise)


def _identical(some: Sequence[Forecast], others: Sequence[Forecast]) -> bool:
    pairs = (pair for one, other in zip(some, others, strict=True) for pair in zip(one, other, strict=True))
    return all(a is b if a is None or b is None else torch.equal(a, b) for a, b in pairs)


def _set_to_itself(trial: Trial, column: str | None, step: int) -> Edit:
    query, rows = trial.dataset.query(0), torch.arange(SERIES)
    return Edit(
        rows, torch.full_like(rows, step), query.timeline(column)[:, query.history.length + step], column
    )


def _tensors(panel: Panel) -> list[Tensor]:
    return [panel.values, panel.observed, panel.ends, *(c.values for c in panel.covariates.values())]


def _scrambled_ahead(values: Tensor) -> Tensor:
    return torch.cat([values[:, :-HORIZON], -7 - 100 * values[:, -HORIZON:]], 1)


@_check
def forecasts_are_well_formed(trial: Trial) -> None:
    for forecast in trial.plain:
        _require(forecast.point.shape == (SERIES, HORIZON), "the forecast is not [series, horizon]")
        if forecast.quantiles is not None:
            _require(
                forecast.quantiles.shape == (SERIES, HORIZON, len(LEVELS)), "quantiles have the wrong shape"
            )
            _require((forecast.quantiles.diff() >= 0).all(), "quantiles cross")


@_check
def decoding_equals_the_forward_pass(trial: Trial) -> None:
    """Step by step, a network cannot see ahead. So this also shows that its forward pass does not."""
    replica = trial.replicas[0]
    if not isinstance(replica, NeuralReplica) or replica.model.direct:
        raise NotApplicable("the model is no StepNetwork")
    model, context, samples = replica.model, replica.model.spec.context, 3
    generator, width = stream("decoding"), model.inputs.width
    start, ahead, weights, sampled = (
        torch.randn(shape, generator=generator).to(replica.device)
        for shape in (
            (SERIES, context, width),
            (context, SERIES, width),
            (width, 2),
            (context, 2, SERIES * samples),
        )
    )
    steps = [Parts(shared, weights / 2, own) for shared, own in zip(ahead, sampled, strict=True)]
    inputs = torch.cat(
        [start[:, None].expand(-1, samples, -1, -1), *(one.rows()[:, :, None] for one in steps)], 2
    )
    with torch.inference_mode():
        whole = model.network(inputs.flatten(0, 1)).unflatten(0, (SERIES, samples))[:, :, context:]
        step = cast(StepNetwork, model.network).decoder_of_parts(start, samples)
        stepwise = torch.stack([step(one) for one in steps], 2)
    _require(
        stepwise.allclose(whole, atol=1e-4), "the forward pass looks ahead, or the decoder departs from it"
    )


@_check
def agrees_with_itself(trial: Trial) -> None:
    _require(_identical(trial.forecast(), trial.plain), "the same question got two answers")


@_check
def null_intervention_changes_nothing(trial: Trial) -> None:
    edited = trial.forecast([_set_to_itself(trial, None, -1)])
    _require(_identical(edited, trial.plain), "setting the last value to itself moved a forecast")


@_check
def null_edit_of_a_covariate_changes_nothing(trial: Trial) -> None:
    _applies(trial.replicas[0].reads_covariates, "the model does not read covariates")
    edits = [_set_to_itself(trial, *cell) for cell in (("price", -1), ("price", 2), ("visits", -1))]
    _require(
        _identical(trial.forecast(edits), trial.plain), "setting covariates to themselves moved a forecast"
    )


@_check
def leaves_its_input_alone(trial: Trial) -> None:
    """On data of its own, as an overwrite that the other checks have already caused would change nothing."""
    fresh = trial.but(panel=made_up_panel())
    before = copy.deepcopy(fresh.panel)
    for stage, call in (("fitting", lambda: fresh.replicas), ("forecasting", fresh.forecast)):
        call()
        pairs = zip(_tensors(fresh.panel), _tensors(before), strict=True)
        _require(
            all(now.allclose(then, 0, 0, equal_nan=True) for now, then in pairs), f"{stage} changed the data"
        )


@_check
def a_seed_repeats_its_numbers(trial: Trial) -> None:
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(torch.initial_seed() ^ 1)  # the global generator must not matter
        again = trial.but(workers=1).plain
    _require(
        _identical(again, trial.plain), "the same seed gave other numbers, with one worker in place of two"
    )


@_check
def another_seed_changes_them(trial: Trial) -> None:
    _applies(len(trial.replicas) > 1, "the model has a single replica")
    _require(not _identical(trial.plain[:1], trial.plain[1:]), "two replicas are the same")
    _require(not _identical(trial.but(seed=1).plain, trial.plain), "seeds 0 and 1 gave the same numbers")


@_check
def held_out_values_move_no_forecast(trial: Trial) -> None:
    changed = trial.but(panel=replace(trial.panel, values=_scrambled_ahead(trial.panel.values)))
    _require(_identical(changed.plain, trial.plain), "values in the test window reached the model")


@_check
def future_of_a_past_covariate_moves_no_forecast(trial: Trial) -> None:
    _applies(trial.replicas[0].reads_covariates, "the model does not read covariates")
    covariates = {
        **trial.panel.covariates,
        "visits": trial.panel.covariates["visits"].along_time(_scrambled_ahead),
    }
    changed = trial.but(panel=replace(trial.panel, covariates=covariates))
    _require(
        _identical(changed.plain, trial.plain), "future values of a past-only covariate reached the model"
    )


@_check
def saved_replicas_reload(trial: Trial) -> None:
    file = io.BytesIO()
    torch.save([replica.state() for replica in trial.replicas], file)
    file.seek(0)
    try:
        states = torch.load(file, weights_only=True)
    except pickle.UnpicklingError as error:
        raise AssertionError("the saved state holds more than tensors and plain values") from error
    _applies(states[0] is not None, "the model saves no state")
    restored = [trial.model.restore(state, Training()) for state in states]
    _require(
        _identical(trial.forecast(replicas=restored), trial.plain), "reloaded replicas forecast otherwise"
    )
