import pytest
import torch

from cfbench.data.panel import Covariate
from cfbench.preprocessing.covariates import Coding
from tests.support import noise, panel_of


def code_of(response, scale, log_target, seed=0):
    price = (scale * noise(8, 200, seed=seed)).exp()
    values = -2 * response(price) + 0.2 * noise(8, 200, seed=seed + 100)
    panel = panel_of(values, covariates={"price": Covariate("known", price)})
    return Coding.learn(panel, one_slope=False, log_target=log_target).columns[0]


@pytest.mark.parametrize("log_target", [None, False, True])
def test_a_price_that_moves_far_shows_its_own_scale(log_target):
    logged, plain = (code_of(response, 0.4, log_target) for response in (torch.log, torch.clone))
    assert logged.smallest > 0 == plain.smallest and max(logged.bend_error, plain.bend_error) < 1e-3


@pytest.mark.parametrize("log_target", [False, True])
def test_a_price_that_moves_little_mostly_takes_the_targets_scale_and_leaves_it_in_doubt(log_target):
    codes = [code_of(torch.clone, 0.01, log_target, seed) for seed in range(100)]
    assert sum((code.smallest > 0) == log_target for code in codes) >= 60
    assert 0.002 < sum(code.bend_error for code in codes) / 100 < 0.007  # the two scales lie 0.01 apart
