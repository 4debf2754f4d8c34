from functools import cache

import pytest
import torch
from torch import nn

import cfbench
from cfbench.conformance import CHECKS, Trial
from cfbench.errors import ModelError
from cfbench.models.naive import NaiveReplica
from examples.own_network import GRU, MLP
from tests.support import OWN_MODELS, built

FURTHER = {
    "own step network": lambda: cfbench.Neural(GRU),
    "own horizon network": lambda: cfbench.Neural(MLP, bins=32),
    "deepar with dropout": lambda: cfbench.DeepAR(dropout=0.2, target="level"),
}


@cache
def trial_of(name):
    return Trial(FURTHER[name]() if name in FURTHER else built("model", name))


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
@pytest.mark.parametrize("name", [*OWN_MODELS, *FURTHER])
def test_model_conforms(name, check):
    check(trial_of(name))


def test_check_model_names_the_checks_it_ran():
    assert cfbench.check_model(cfbench.SeasonalNaive()) == [check.__name__ for check in CHECKS]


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


def test_a_decoder_that_departs_from_the_forward_pass_fails():
    with pytest.raises(ModelError, match=r"1 of \d+ checks:\n- decoding_equals_the_forward_pass"):
        cfbench.check_model(cfbench.Neural(ForgetfulDecoder))


class NoisyReplica(NaiveReplica):
    def forecast(self, query, uniforms):
        forecast = super().forecast(query, uniforms)
        return forecast._replace(mean=forecast.mean + torch.rand(1))

    def state(self):
        return {"non_negative": self}


class Careless(cfbench.SeasonalNaive):
    def fit(self, train, plan):
        return [NoisyReplica(False)]


def test_unkeyed_noise_and_pickled_state_fail():
    with pytest.raises(ModelError) as failure:
        cfbench.check_model(Careless())
    for name in ("agrees_with_itself", "null_intervention", "a_seed_repeats", "saved_replicas_reload"):
        assert name in str(failure.value)
