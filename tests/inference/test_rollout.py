"""do() against a simulation written out equation by equation."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from cfbench.inference import mixture
from cfbench.inference.rollout import past_steps, rollout
from cfbench.inference.structural import CONSTANT, Structure, impulse_responses
from tests.support import noise


def dense_structure(ranks, lags):
    """Every lagged edge, and every same-period edge that goes up in rank."""
    count = len(ranks)
    cause, lag = torch.arange(count).repeat(lags + 1), torch.arange(lags + 1).repeat_interleave(count)
    allowed = (lag[:, None] > 0) | (torch.tensor(ranks)[cause, None] < torch.tensor(ranks))
    return Structure(cause[:, None].where(allowed, CONSTANT), lag[:, None] * allowed), allowed


@given(st.permutations(range(4)), st.integers(0, 2), st.integers(0, 99))
def test_rollout_equals_solving_the_equations_one_by_one(ranks, lags, seed):
    structure, _ = dense_structure(ranks, lags)
    weights, shocks = 0.4 * noise(5, len(structure.cause), 4, 1, seed=seed), noise(5, 4, 1, seed=seed + 1)
    history, forced = noise(2, 4, 1, seed=seed + 2), noise(5, 4, 1, seed=seed + 3)
    forced = forced.where(forced > 0.7, torch.nan)
    line = np.concatenate([history[..., 0], forced[..., 0]])
    for step in range(5):
        for effect in np.argsort(ranks):
            if np.isnan(line[2 + step, effect]):
                slots = zip(structure.cause[:, effect], structure.lag[:, effect], strict=True)
                inputs = [1.0 if cause == CONSTANT else line[2 + step - lag, cause] for cause, lag in slots]
                line[2 + step, effect] = weights[step, :, effect, 0].numpy() @ inputs + float(
                    shocks[step, effect]
                )
    np.testing.assert_allclose(
        structure.roll(history, forced, weights.__getitem__, shocks)[..., 0], line[2:], atol=1e-12
    )


@given(st.sets(st.integers(1, 40), min_size=1, max_size=5), st.integers(1, 12), st.booleans())
def test_a_nonlinear_rollout_equals_a_loop_and_keeps_just_the_past_that_it_reads(lags, steps, from_zero):
    lags, shocks, forced = sorted(lags), noise(steps, 1), noise(steps, 1, seed=1)
    forced, history = forced.where(forced > 0.7, torch.nan), noise(40, 1, seed=2) * (not from_zero)
    line = list(history)
    for shock, value in zip(shocks, forced, strict=True):
        line.append(sum(line[-lag] for lag in lags).tanh() + shock if value.isnan() else value)
    past = past_steps(torch.tensor(lags), steps)
    assert past.tolist() == sorted({step - lag for step in range(steps) for lag in lags if step < lag})
    start = None if from_zero else history[past]
    found = rollout(lambda _, lagged: lagged.sum(0).tanh(), torch.tensor(lags), start, shocks, forced)
    torch.testing.assert_close(found, torch.stack(line[40:]))


def test_descendants_respond_to_do_and_parents_do_not():
    chain = Structure(torch.tensor([[CONSTANT, 0, 1]]), torch.zeros(1, 3, dtype=torch.long))
    weights, shocks = torch.tensor([0.0, 2.0, -3.0]).double().view(1, 1, 3, 1), noise(1, 3, 50)
    free, forced = torch.full((1, 3, 1), torch.nan), torch.tensor([torch.nan, 5.0, torch.nan]).view(1, 3, 1)
    plain, moved = (
        chain.roll(torch.zeros(0, 3, 1), f, weights.__getitem__, shocks)[0] for f in (free, forced)
    )
    assert moved[0].equal(plain[0])
    assert (moved[1] == 5).all()
    torch.testing.assert_close(moved[2], shocks[0, 2] - 15)


def test_a_cycle_is_refused():
    with pytest.raises(ValueError, match="cycle"):
        Structure(torch.tensor([[1, 0]]), torch.tensor([[0, 0]])).depth()


def test_impulse_responses_equal_a_rollout_of_one_shock():
    structure, allowed = dense_structure([2, 0, 1], 2)
    weights, shocks = 0.5 * noise(9, 3) * allowed, torch.zeros(6, 3, 3, dtype=torch.float64)
    shocks[0] = torch.eye(3)
    free = torch.full((6, 3, 1), torch.nan)
    paths = structure.roll(torch.zeros(2, 3, 1), free, lambda _: weights[..., None], shocks)
    torch.testing.assert_close(impulse_responses(weights.view(1, 3, 3, 3).mT, 5)[0], paths)


def test_the_mixture_has_the_density_and_the_draws_of_its_components():
    errors, rate = torch.tensor([0.0, 1.0, -8.0, 60.0]).double(), torch.tensor([0.2]).double()
    weights = np.array([1, 0.2, 0.04]) / 1.24
    density = weights @ norm.pdf(errors, scale=np.sqrt(2 * np.array(mixture.SCALES))[:, None])
    found = mixture.log_density(errors, torch.tensor([2.0]).double(), rate)
    np.testing.assert_allclose(found, np.log(density * np.sqrt(2 * np.pi)))
    scales = mixture.draw_scales(mixture.weights(rate), torch.linspace(0, 1, 10_000))
    np.testing.assert_allclose(scales.unique(return_counts=True)[1] / 10_000, weights, atol=1e-3)
