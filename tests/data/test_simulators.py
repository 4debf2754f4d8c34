"""Each simulator's truth, against brute force."""

import numpy as np
import pytest
import torch
from scipy.linalg import toeplitz
from statsmodels.tsa.arima_process import arma_acovf

from cfbench import Confounded, LinearAR, LinearVAR, NonlinearAR
from cfbench.data.edits import Edit
from cfbench.data.simulators.laws import LAWS
from cfbench.errors import InputError
from tests.support import noise

SIZES = {"series": 6, "length": 60, "horizon": 4, "windows": 2}
SIMULATORS = [LinearAR(**SIZES, spread=1), LinearVAR(**SIZES), Confounded(**SIZES)]
SIMULATORS += [NonlinearAR(law, **SIZES, spread=1) for law in LAWS]


def edit(step, value, row=0):
    return Edit(torch.tensor([row]), torch.tensor([step]), torch.tensor([value], dtype=torch.float64))


@pytest.mark.parametrize("simulator", SIMULATORS, ids=lambda simulator: simulator.name)
def test_the_truth_replays_the_data_and_obeys_edits(simulator):
    dataset = simulator.load(0)
    assert dataset.panel.values.equal(simulator.load(0).panel.values)
    assert not dataset.panel.values.equal(simulator.load(1).panel.values)
    for window in range(2):
        query = dataset.query(window)
        plain = dataset.oracle.truth(query, [])
        torch.testing.assert_close(plain.outcome, dataset.held_out(window).values)
        edited = dataset.oracle.truth(query, [edit(-1, 1e6), edit(2, 3.0)])
        assert all(part.isfinite().all() for part in edited) and edited.mean[0, 0] != plain.mean[0, 0]
        assert [float(part[0, 2]) for part in edited] == pytest.approx([3, 0, 3])
        assert all(a[3:].equal(b[3:]) for a, b in zip(edited, plain, strict=True))


@pytest.mark.parametrize("name", LAWS)
def test_a_nonlinear_truth_is_that_of_many_more_paths(name):
    law, dataset = LAWS[name], NonlinearAR(name, series=2, length=300, horizon=5).load(0)
    edits = [edit(-1, 6.0), edit(1, -2.0)]
    truth = dataset.oracle.truth(dataset.query(0), edits)
    path = list(dataset.query(0).edited(edits).history.values[0, :, None].expand(-1, 50_000))
    for step, shock in enumerate(noise(5, 50_000)):
        path.append(shock * 0 - 2 if step == 1 else law.mean(*(path[-lag] for lag in law.lags)) + shock)
    variance, mean = torch.var_mean(torch.stack(path[-5:]), 1)
    torch.testing.assert_close(truth.mean[0], mean, rtol=0, atol=0.06)
    torch.testing.assert_close(truth.variance[0], variance, rtol=0.1, atol=1e-9)


@pytest.mark.parametrize("name", [name for name, law in LAWS.items() if law.saturates])
def test_a_saturating_law_answers_a_large_edit_far_less_than_in_proportion(name):
    law = LAWS[name]
    small, large = (law.mean(torch.tensor(x), *torch.zeros(len(law.lags) - 1)) / x for x in (0.1, 100.0))
    assert large < 0.55 * small


@pytest.mark.parametrize(("order", "kappa"), [(2, 1), (2, 10), (3, 100), (7, 10_000)])
def test_the_dial_sets_the_condition_number(order, kappa):
    weights = LinearAR(order=order, kappa=kappa).coefficients().flatten().numpy()
    assert np.linalg.cond(toeplitz(arma_acovf(np.r_[1, -weights], [1], order))) == pytest.approx(kappa)


def test_the_confounded_truth_is_gaussian_conditioning_on_the_hidden_cause():
    effect, persistence, strength, cutoff = 0.3, 0.8, 1.5, 60
    dataset = Confounded("c", 4000, cutoff + 3, 3, 1, effect, persistence, strength).load(0)
    values = dataset.panel.values.numpy()
    pushes = values[:, 1:] - effect * values[:, :-1]  # the hidden cause plus noise, which no edit changes
    covariance = toeplitz(strength**2 / (1 - persistence**2) * persistence ** np.arange(cutoff + 2))
    covariance += np.eye(cutoff + 2)
    np.testing.assert_allclose(np.cov(pushes[:, -4:].T), covariance[:4, :4], rtol=0.08)

    weights = np.linalg.solve(covariance[:-3, :-3], covariance[:-3, -3:])
    passed_on = np.tril(toeplitz(effect ** np.arange(3)))
    mean = passed_on @ (pushes[0, :-3] @ weights) + 10 * effect ** np.arange(1, 4)
    left = passed_on @ (covariance[-3:, -3:] - covariance[-3:, :-3] @ weights) @ passed_on.T
    truth = dataset.oracle.truth(dataset.query(0), [edit(-1, 10.0)])
    np.testing.assert_allclose(truth.mean[0], mean)
    np.testing.assert_allclose(truth.variance[0], np.diag(left))


@pytest.mark.parametrize(
    ("simulator", "settings"),
    [
        (LinearAR, {"kappa": 0.5}),
        (LinearAR, {"order": 1}),
        (LinearVAR, {"series": 10}),
        (Confounded, {"persistence": 1}),
        (NonlinearAR, {"law": "cubic"}),
        (NonlinearAR, {"spread": "wide"}),
    ],
)
def test_bad_settings_are_named(simulator, settings):
    with pytest.raises(InputError, match=f"dataset.{next(iter(settings))}"):
        simulator(**settings)
