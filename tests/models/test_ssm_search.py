"""Scores against numerical integration, orders against enumeration, and both estimators on known graphs."""

from itertools import combinations, permutations

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import betaprime, norm

from cfbench.data.simulators.drifting_graph import RandomSystems
from cfbench.discovery.posterior import sample_paths
from cfbench.discovery.saem import saem
from cfbench.inference import mixture
from cfbench.inference.drift import Drift
from cfbench.models.ssm import orders as orders_module
from cfbench.models.ssm.families import WarmStart, fit_families
from cfbench.models.ssm.noise import RATES
from cfbench.models.ssm.orders import Orders
from cfbench.models.ssm.search import presence, search
from cfbench.models.ssm.settings import Dynamics, GraphSpace
from cfbench.models.ssm.table import Family, LaggedTable
from cfbench.randomness import numpy_stream
from cfbench.studies.discovery import edges_of
from tests.support import noise

PLAIN = Dynamics(volatility_order=0, noise="gaussian")


def drifting(steps, variance, partials, seed):
    process = Drift(torch.tensor(variance).double(), torch.tensor(partials).double())
    return process.simulate(noise(steps, seed=seed))


def chain(steps=300, seed=0):
    """0 → 1 → 2, both strongly drifting."""
    values = noise(steps, 3, seed=seed)
    for effect in (1, 2):
        values[:, effect] += drifting(steps, 2.0, [0.95], seed + effect) * values[:, effect - 1]
    return values


def scored_families(count, seed):
    families = [
        Family(effect).having(*((parent, 0) for parent in parents), drifting=True)
        for effect in range(count)
        for size in range(count)
        for parents in combinations(set(range(count)) - {effect}, size)
    ]
    return families, 2 * numpy_stream(seed).standard_normal(len(families))


@settings(max_examples=8)
@given(st.integers(2, 4), st.integers(0, 99))
def test_the_best_graph_and_the_probabilities_equal_enumeration(count, seed):
    families, scores = scored_families(count, seed)
    totals, shares, best = [], [], -np.inf
    for order in permutations(range(count)):
        fits = [set(f.parents) <= set(order[: order.index(f.effect)]) for f in families]
        local = np.where(fits, scores, -np.inf).reshape(count, -1)
        totals.append(logsumexp(local, 1).sum())
        shares.append(np.exp(local - logsumexp(local, 1, keepdims=True)).ravel())
        best = max(best, local.max(1).sum())
    orders, random = Orders(families, scores), numpy_stream(0)
    assert scores[orders.choices(orders.best(range(count), random))].sum() == pytest.approx(best)
    expected = np.exp(totals - logsumexp(totals)) @ shares
    np.testing.assert_allclose(orders.probabilities(range(count), random, 0), expected, atol=1e-9)


def test_moving_one_variable_at_a_time_agrees_with_the_exact_answer(monkeypatch):
    orders, random = Orders(*scored_families(5, 0)), numpy_stream(0)
    best, exact = orders.choices(orders.best(range(5), random)), orders.probabilities(range(5), random, 0)
    monkeypatch.setattr(orders_module, "EXACT_UP_TO", 0)
    assert orders.choices(orders.best(range(5), random)) == best
    np.testing.assert_allclose(orders.probabilities(range(5), random, 1500), exact, atol=0.05)


@pytest.mark.parametrize("variance", [0.0, 0.6])
def test_an_edges_bayes_factor_equals_the_integral_over_its_prior(variance):
    values = noise(150, 2)
    values[:, 1] += drifting(150, variance, [0.9], 1) * values[:, 0]
    table, bare = LaggedTable(values, 0), Family(1)
    without, with_edge = fit_families(
        table, dict.fromkeys([bare, bare.having((0, 0), drifting=True)], WarmStart()), PLAIN
    )

    x, y = table.filled.T.numpy()
    levels, ratios, partials = np.linspace(-2, 1, 40), np.linspace(-8, 4, 20), np.linspace(-0.4, 3.6, 12)
    distance = np.abs(np.subtract.outer(np.arange(150), np.arange(150)))

    def over_levels(relative, means):
        """The log evidence, where the covariance is the noise level times `relative`, plus the means'."""
        spread, axes = np.linalg.eigh(relative)
        rotated, each = axes.T @ np.c_[y, means], []
        for level in levels:
            gram = rotated.T / (np.exp(level) * spread) @ rotated
            inner = gram[1:, 1:] + np.eye(means.shape[1])
            misfit = gram[0, 0] - gram[0, 1:] @ np.linalg.solve(inner, gram[1:, 0])
            each.append(-(misfit + np.linalg.slogdet(inner)[1] + np.log(spread).sum() + 150 * level) / 2)
        return logsumexp(each + norm.logpdf(levels, -1, 4))

    evidence, prior, ones = [], [], np.ones((150, 1))
    for ratio in ratios:
        for partial in partials:
            relative = np.eye(150) + np.exp(ratio) * np.outer(x, x) * np.tanh(partial) ** distance
            both = [over_levels(relative, means) for means in (ones, np.c_[ones, x])]
            evidence.append(logsumexp(both, b=[0.8, 0.2]))
            prior.append(
                betaprime.logpdf(np.exp(ratio), 1.5, 0.5, scale=0.1) + ratio + norm.logpdf(partial, 1.6, 0.6)
            )
    cell = np.log((ratios[1] - ratios[0]) * (partials[1] - partials[0]))
    expected = logsumexp(np.add(evidence, prior)) + cell - over_levels(np.eye(150), ones)
    assert with_edge.score - without.score == pytest.approx(expected, abs=0.7)


def test_a_second_order_drift_is_recovered():
    values = noise(800, 2)
    values[:, 1] = 0.3 * values[:, 1] + drifting(800, 1.0, [0.9, -0.7], 1) * values[:, 0]
    (fit,) = fit_families(
        LaggedTable(values, 0), {Family(1, ((0, 0),)): WarmStart()}, Dynamics(2, 0, "gaussian")
    )
    np.testing.assert_allclose(np.tanh(fit.end.shapes[0, 0][1:]), [0.9, -0.7], atol=0.1)


@pytest.mark.parametrize("order", [1, 2])
def test_volatility_paths_follow_the_truth_within_their_bands(order):
    truth = drifting(600, 1.0, [0.98], 3)
    table, dynamics = (
        LaggedTable((noise(600) * (truth / 2).exp())[:, None], 0),
        Dynamics(volatility_order=order),
    )
    (paths,), _ = sample_paths(
        table, fit_families(table, {Family(0): WarmStart()}, dynamics), dynamics, seed=0
    )
    errors = paths.log_variance + 2 * table.scaling.scale.log() - truth
    assert errors.square().mean().sqrt() < 0.6 * truth.std()
    assert (errors.abs() < 1.96 * paths.log_variance_std).double().mean() > 0.85


def test_lagged_edges_are_found_through_gaps_and_outliers():
    values = noise(500, 3)
    for variable in range(3):
        values[5 * variable :: 37, variable] *= 6
    gain = drifting(500, 1.5, [0.97], 1)
    for t in range(2, 500):
        values[t, 0] += 0.6 * values[t - 1, 0]
        values[t, 1] += gain[t] * values[t, 0]
        values[t, 2] += 0.5 * values[t - 2, 0]
    values[noise(500, 3, seed=5) > 1.7] = torch.nan
    graph = search(LaggedTable.whole(values, 2), GraphSpace(3, 2), Dynamics())
    assert edges_of(graph) == {(0, 0, 1), (0, 1, 0), (0, 2, 2)}
    assert [fit.family.drifting for fit in graph.fits] == [(), ((0, 0),), ()]
    assert graph.fits[0].rate > 0


def test_a_constant_edge_under_gaussian_noise_is_sure_but_its_direction_is_not():
    directions = []
    for seed in range(7):
        graph = search(LaggedTable(noise(400, 2, seed=seed).cumsum(1), 0), GraphSpace(2, 0), Dynamics())
        (edge,) = edges_of(graph)
        assert presence(edge, graph.probability) > 0.99
        directions.append(graph.probability[edge])
    assert sorted(directions)[3] == pytest.approx(0.5, abs=0.15) and max(directions) < 0.95


def test_independent_series_give_an_empty_graph():
    graphs = [
        search(LaggedTable.whole(noise(200, 4, seed=seed), 1), GraphSpace(4, 1), Dynamics())
        for seed in range(10)
    ]
    assert sum(not edges_of(graph) for graph in graphs) >= 9


def test_twelve_variables_are_ordered_by_search():
    system = RandomSystems(12, 400, edge_probability=0.2).draw("test")
    found, true = (
        edges_of(search(LaggedTable(system.values, 0), GraphSpace(12, 0), Dynamics())),
        set(system.paths()),
    )
    assert 2 * len(found & true) / (len(found) + len(true)) >= 0.8


@pytest.mark.parametrize("dynamics", [PLAIN, Dynamics()], ids=["plain", "mixture and volatility"])
def test_the_posters_estimator_lets_the_reversed_edges_fade(dynamics):
    (graph,) = saem([LaggedTable(chain(), 0)], GraphSpace(3, 0), dynamics, iterations=60)
    assert edges_of(graph) == {(0, 1, 0), (1, 2, 0)}
    assert graph.probability[1, 0, 0] + graph.probability[2, 1, 0] < 0.5


def test_both_estimators_keep_required_edges_and_leave_out_forbidden_ones():
    values = chain(120)
    values[7, 1] = torch.nan
    table, space = (
        LaggedTable.whole(values, 1),
        GraphSpace(3, 1, frozenset({(2, 0, 0), (1, 1, 1)}), frozenset({(1, 2, 0)})),
    )
    for graph in (search(table, space, Dynamics()), *saem([table], space, Dynamics(2, 2), iterations=4)):
        assert space.required <= edges_of(graph)
        assert not {(1, 2, 0), (0, 2, 0)} & edges_of(graph)


@pytest.mark.parametrize("seed", [5, 8])
def test_heavy_tails_get_the_likeliest_outlier_rate_and_no_edge(seed):
    values = torch.tensor(numpy_stream("tune", seed).standard_t(3, (1000, 5)))[:, :2]
    table, dynamics = LaggedTable(values, 0), Dynamics(volatility_order=0)
    levels, weights = np.linspace(-2.5, 0.5, 121), mixture.weights(RATES).numpy()
    for fit in fit_families(table, dict.fromkeys([Family(0), Family(1)], WarmStart()), dynamics):
        deviations = np.sqrt(np.outer(np.exp(levels), mixture.SCALES))
        densities = norm.pdf(table.filled[:, fit.family.effect, None, None], scale=deviations) @ weights
        level, rate = np.unravel_index(np.log(densities + 1e-300).sum(0).argmax(), densities.shape[1:])
        assert fit.rate == RATES[rate] and fit.end.level == pytest.approx(levels[level], abs=0.1)
    assert not edges_of(search(table, GraphSpace(2, 0), dynamics))
