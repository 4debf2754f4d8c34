from contextlib import nullcontext
from functools import cache

import pytest
import torch
from torch import nn

import cfbench
from cfbench.conformance import CHECKS, Trial
from cfbench.conformance.outcomes import NotApplicable
from cfbench.errors import ModelError
from cfbench.models.interface import Forecast, Forecaster, Replica
from examples.own_network import GRU, MLP
from tests.support import OWN_MODELS, PUBLISHED, built

FURTHER = {
    "own step network": lambda: cfbench.Neural(GRU),
    "own horizon network": lambda: cfbench.Neural(MLP, bins=32),
    "deepar with dropout": lambda: cfbench.DeepAR(dropout=0.2, target="level"),
}


@cache
def trial_of(name):
    return Trial(FURTHER[name]() if name in FURTHER else built("model", name))


ONLY_NETWORKS = {"decoding_equals_the_forward_pass"}
NOT_APPLICABLE = {
    **dict.fromkeys(["var", "anchored", "ssm", "ridge", "lightgbm", "own horizon network"], ONLY_NETWORKS),
    **dict.fromkeys(PUBLISHED, ONLY_NETWORKS),  # test_published.py checks their decoders
    "seasonal_naive": ONLY_NETWORKS
    | {
        "null_edit_of_a_covariate_changes_nothing",
        "another_seed_changes_them",
        "future_of_a_past_covariate_moves_no_forecast",
    },
}


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
@pytest.mark.parametrize("name", [*OWN_MODELS, *PUBLISHED, *FURTHER])
def test_model_conforms(name, check):
    with pytest.raises(NotApplicable) if check.__name__ in NOT_APPLICABLE.get(name, ()) else nullcontext():
        check(trial_of(name))


def test_a_check_that_does_not_apply_is_not_shown_as_passed():
    passed = cfbench.check_model(cfbench.SeasonalNaive())
    assert set(passed.not_applicable) == NOT_APPLICABLE["seasonal_naive"]
    assert passed == [check.__name__ for check in CHECKS if check.__name__ not in passed.not_applicable]
    assert "not applicable: another_seed_changes_them (the model has a single replica)" in str(passed)


class LooksAhead(cfbench.StepNetwork):
    def __init__(self, sizes):
        super().__init__()
        self.convolution = nn.Conv1d(sizes.width, sizes.outputs, 3, padding=1)

    def forward(self, inputs):
        return self.convolution(inputs.mT).mT


def test_a_network_that_looks_ahead_is_refused_before_training():
    with pytest.raises(ModelError, match=r"LooksAhead.*later inputs"):
        cfbench.check_model(cfbench.Neural(LooksAhead))


class ForgetfulDecoder(GRU):
    def decoder(self, context, samples):
        return lambda inputs: self(inputs.flatten(0, 1)[:, None]).view(*inputs.shape[:2], -1)


class Faulty(Forecaster):
    """Forecasts the last value plus its seed. `fault` may spoil that, and `on_fit` the data."""

    def __init__(self, fault=lambda query, forecast: forecast, on_fit=None, seeded=lambda plan: plan.seed):
        self.fault, self.on_fit, self.seeded = fault, on_fit, seeded

    def fit(self, train, plan):
        if self.on_fit:
            self.on_fit(train)
        return [FaultyReplica(self.fault, self.seeded(plan) + index / 2) for index in range(plan.replicas)]

    def restore(self, state, training):
        return FaultyReplica(self.fault, state["offset"])


class FaultyReplica(Replica):
    def __init__(self, fault, offset):
        self.fault, self.offset = fault, offset

    def forecast(self, query, uniforms):
        mean = query.history.values[:, -1:].repeat(1, query.horizon) + self.offset
        return self.fault(query, Forecast(mean, mean[..., None] + torch.arange(9)))

    def state(self):
        return {"offset": self.offset}


class Forgetful(Faulty):
    def restore(self, state, training):
        return FaultyReplica(self.fault, 7)


def plus(extra):
    return Faulty(lambda query, forecast: forecast._replace(mean=forecast.mean + extra(query)))


def beyond_the_view(tensor):
    """The last column of the whole panel, of which a history is a view."""
    return tensor.as_strided((len(tensor), 1), tensor.stride(), tensor.stride(0) - 1)


def overwrite(values):
    values[:, 40] = 1  # the same each time, so that only a first call changes anything


BROKEN = [
    (
        "forecasts_are_well_formed",
        Faulty(lambda _, forecast: forecast._replace(quantiles=-forecast.quantiles)),
    ),
    ("decoding_equals_the_forward_pass", cfbench.Neural(ForgetfulDecoder)),
    ("agrees_with_itself", plus(lambda _: torch.rand(1))),
    ("null_intervention_changes_nothing", plus(lambda query: query.history.values.is_contiguous())),
    (
        "null_edit_of_a_covariate_changes_nothing",
        plus(lambda query: query.history.covariates["price"].values.is_contiguous()),
    ),
    ("leaves_its_input_alone", plus(lambda query: overwrite(query.history.values) or 0)),
    ("leaves_its_input_alone", Faulty(on_fit=lambda train: overwrite(train.covariates["price"].values))),
    ("a_seed_repeats_its_numbers", Faulty(seeded=lambda plan: plan.seed + torch.initial_seed() % 2)),
    ("another_seed_changes_them", Faulty(seeded=lambda _: 0)),
    ("held_out_values_move_no_forecast", plus(lambda query: beyond_the_view(query.history.values))),
    (
        "future_of_a_past_covariate_moves_no_forecast",
        plus(lambda query: beyond_the_view(query.history.covariates["visits"].values).sum()),
    ),
    ("saved_replicas_reload", Forgetful()),
]


@pytest.mark.parametrize(("name", "model"), BROKEN, ids=[name for name, _ in BROKEN])
def test_a_broken_model_fails_its_check(name, model):
    with pytest.raises(ModelError, match=f"- {name}: "):
        cfbench.check_model(model)


def test_every_check_has_a_broken_model_and_the_unbroken_one_passes():
    assert {name for name, _ in BROKEN} == {check.__name__ for check in CHECKS}
    assert len(cfbench.check_model(Faulty())) == len(CHECKS) - 1


def test_a_pickled_state_fails(monkeypatch):
    monkeypatch.setattr(FaultyReplica, "state", lambda self: {"offset": Trial})
    with pytest.raises(ModelError, match="more than tensors and plain values"):
        cfbench.check_model(Faulty())
