import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cfbench import pool
from cfbench.models.summaries import sample_quantiles
from cfbench.randomness import Uniforms, categorical, student_t
from tests.support import noise


def test_uniforms_are_uniform_and_unrelated():
    draws = [Uniforms.keyed(*key, ["a", "b"], 20_000).draw(2) for key in ((0, 0), (1, 0), (0, 1))]
    streams = torch.cat(draws).mT.flatten(0, 1)
    assert 0 < streams.min() < streams.max() < 1
    assert stats.kstest(streams.flatten(), "uniform").pvalue > 0.01
    assert (streams.corrcoef() - torch.eye(12)).abs().max() < 0.03


def test_a_series_numbers_follow_its_id():
    assert torch.equal(
        Uniforms.keyed(0, 0, ["a", "b"], 5).draw(3)[1:], Uniforms.keyed(0, 0, ["b"], 5).draw(3)
    )


@pytest.mark.parametrize("df", [3.0, 8.5, 400.0])
def test_student_t_draws_match_scipy(df):
    draws = student_t(torch.tensor(df), *Uniforms.keyed(0, 0, ["u", "v"], 50_000).draw())
    assert stats.kstest(draws, stats.t(df).cdf).pvalue > 0.01


def test_categorical_draws_follow_the_weights():
    draws = categorical(torch.tensor([0.0, 2, 0, 6, 0]), (torch.arange(1000) + 0.5) / 1000)
    assert draws.bincount(minlength=5).tolist() == [0, 250, 0, 750, 0]


def test_sample_quantiles_are_weibulls():
    samples = noise(3, 25)
    expected = np.quantile(samples.numpy(), np.arange(1, 10) / 10, axis=1, method="weibull").T
    np.testing.assert_allclose(sample_quantiles(samples), expected)


@given(st.integers(0, 500), st.integers(1, 60))
def test_chunks_cover_everything_once(count, most):
    pieces = [range(count)[piece] for piece in pool.chunks(count, most)]
    assert [item for piece in pieces for item in piece] == list(range(count))
    assert all(0 < len(piece) <= most for piece in pieces)


def test_the_pool_runs_single_threaded_and_gives_the_threads_back():
    before = torch.get_num_threads()
    with pool.workers(3):
        assert pool.run(lambda item: (item, torch.get_num_threads()), range(5)) == [
            (item, 1) for item in range(5)
        ]
        with pool.all_threads():
            assert torch.get_num_threads() == 3
    assert torch.get_num_threads() == before


def test_uniforms_are_splitmix64_in_either_layout():
    def mixed(state):
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        return state ^ state >> 31

    uniforms = Uniforms.keyed(3, 1, ["a", "b"], 4)
    starts = [mixed(int(key) ^ uniforms.seed) for key in uniforms.series_keys]
    bits = [[mixed((start + n * 0x9E3779B97F4A7C15) % 2**64) >> 41 for n in range(1, 25)] for start in starts]
    assert uniforms.draw(3, 2).flatten(1).equal((torch.tensor(bits) + 0.5) / 2**23)
    assert uniforms.by_step(3, 2, torch.device("cpu")).equal(uniforms.draw(3, 2).permute(2, 3, 0, 1))
