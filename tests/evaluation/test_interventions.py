import torch
from scipy import stats

from cfbench.data.edits import Query
from cfbench.evaluation.interventions import AcrossSeries, WithinSeries
from tests.support import noise, panel_of


def drawn(intervention, values, draws=300):
    """[draws, series] new last values."""
    query = Query(panel_of(values), 1)
    edits = [intervention.edits(query, seed, 0)[0] for seed in range(draws)]
    assert all((edit.step == -1).all() and edit.series.tolist() == list(range(len(values))) for edit in edits)
    return torch.stack([edit.value for edit in edits])


def is_uniform_over(values, allowed):
    found, counts = values.unique(return_counts=True)
    return found.tolist() == allowed and stats.chisquare(counts).pvalue > 0.001


def test_across_draws_evenly_from_the_other_series_with_a_last_value():
    values = drawn(AcrossSeries(), [[0, 10], [0, torch.nan], [0, 12], [0, 13]])
    for row, donors in enumerate([[12, 13], [10, 12, 13], [10, 13], [10, 12]]):
        assert is_uniform_over(values[:, row], donors)


def test_within_draws_evenly_from_earlier_observed_values():
    values = drawn(WithinSeries(), [[torch.nan, 1, 2, torch.nan, 4, 99], [5, 6, 7, 8, 9, torch.nan]])
    assert is_uniform_over(values[:, 0], [1, 2, 4])
    assert is_uniform_over(values[:, 1], [5, 6, 7, 8, 9])


def test_across_scaled_keeps_the_donors_z_score():
    values = noise(2, 30) * torch.tensor([[1.0], [1000.0]]) + 7
    new = drawn(AcrossSeries(scaled=True), values, draws=1)[0]
    scores = (new - values.mean(1)) / values.std(1, correction=0)
    torch.testing.assert_close(scores.flip(0), torch.tensor(stats.zscore(values.numpy(), 1))[:, -1])


def test_draws_follow_the_seed_and_the_window():
    query = Query(panel_of(noise(30, 20)), 1)
    for intervention in (AcrossSeries(), WithinSeries()):
        first, again, *others = (
            intervention.edits(query, *key)[0].value for key in ((0, 0), (0, 0), (1, 0), (0, 1))
        )
        assert torch.equal(first, again)
        assert not any(torch.equal(first, other) for other in others)
