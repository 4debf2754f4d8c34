import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cfbench
from benchmarks import corrections, datasets
from cfbench.errors import InputError, ModelError, RunError
from cfbench.preprocessing import direct
from cfbench.preprocessing.covariates import CovariateFeatures
from tests.support import noise

QUIET = {"interventions": [], "metrics": ["accuracy"], "checks": False}
CUT = [{"column": "price", "op": "multiply", "value": 0.9}]


def test_the_ridge_regression_is_scikit_learns_at_the_penalty_that_brute_force_picks():
    features = noise(40, 12) * torch.arange(1, 13) + 5
    outcomes = features[:, 0] + 2 * noise(40, seed=1)
    scores = StandardScaler().fit_transform(features)

    def criterion(penalty):
        hat = scores @ np.linalg.solve(scores.T @ scores + 40 * penalty * np.eye(12), scores.T) + 1 / 40
        return np.sum((outcomes.numpy() - hat @ outcomes.numpy()) ** 2) / (40 - np.trace(hat)) ** 2

    best = min(direct.PENALTIES.tolist(), key=criterion)
    expected = Ridge(40 * best).fit(scores, outcomes).predict(scores)
    np.testing.assert_allclose(direct.linear(features, direct.ridge(features, outcomes)), expected, atol=1e-8)


@given(origin=st.integers(1, 50), step=st.integers(0, 9), naive_lag=st.sampled_from([0, 1, 7]))
def test_a_row_reads_no_target_from_its_origin_on_and_no_covariate_after_its_step(origin, step, naive_lag):
    spec = direct.DirectSpec(5, 3, 4, ((7, 2),), (7.0,), 7, naive_lag)
    rows = direct.DirectRows.ahead(2, origin, range(step, step + 1))

    def read(spoilt):
        target, known, past = noise(3, 2, 60)
        for line, start in ((target, origin), (past, origin), (known, origin + step + 1)):
            line[:, start:] += spoilt
        covariates = CovariateFeatures(known[..., None], past[..., None], torch.empty(2, 0))
        table = direct.DirectTable(spec, target, covariates, torch.tensor([60, 60]))
        return torch.cat([table.features(rows), table.forecasts(rows, torch.zeros(2))[:, None]], 1)

    assert read(0).equal(read(1000))


@pytest.mark.parametrize(
    "model", [cfbench.Tabular(make_pipeline(StandardScaler(), Ridge())), cfbench.LightGBM()]
)
def test_a_regressor_finds_a_planted_elasticity_with_calibrated_intervals(model):
    audit = cfbench.audit(model, cfbench.Demand(series=40, horizon=4, windows=5), replicas=1, **QUIET)
    effect = cfbench.whatif(audit, CUT).summary.set_index("metric")["value"]["effect_relative"]
    assert effect == pytest.approx(0.9**-2 - 1, rel=0.15)
    assert audit.value("coverage80") == pytest.approx(0.8, abs=0.06)


def test_the_ridge_model_matches_a_stepwise_ridge_on_the_pendulum():
    dataset = datasets.built("dataset", "dataset=pendulum").load(0)
    rmse = cfbench.audit(cfbench.Ridge(), dataset, replicas=1, **QUIET).value("rmse")
    assert rmse < 1.1 * corrections.stepwise_ridge(dataset)


def test_a_users_random_regressor_conforms_and_is_left_unfitted():
    regressor = ExtraTreesRegressor(3)
    passed = cfbench.check_model(cfbench.Tabular(regressor, stacked=True))
    assert set(passed.not_applicable) == {"decoding_equals_the_forward_pass", "saved_replicas_reload"}
    assert not hasattr(regressor, "estimators_")


def test_a_users_regressor_is_not_pickled_into_a_run(tmp_path):
    folder = cfbench.audit(
        cfbench.Tabular(LinearRegression()), cfbench.Demand(series=3, horizon=2), **QUIET
    ).save(tmp_path)
    with pytest.raises(RunError, match="holds no weights"):
        cfbench.forecast(folder)


def test_mistakes_are_named(monkeypatch):
    data = cfbench.Demand(series=3, horizon=2)
    with pytest.raises(InputError, match="a regressor with fit and predict"):
        cfbench.Tabular(Ridge)
    with pytest.raises(ModelError, match="Ridge raised"):
        cfbench.audit(cfbench.Tabular(Ridge(alpha=-1)), data, **QUIET)
    with pytest.raises(InputError, match="trained for 2 steps ahead, not 3"):
        cfbench.forecast(cfbench.audit(cfbench.Ridge(), data, **QUIET), horizon=3)
    for module, model in (("lightgbm", cfbench.LightGBM()), ("timesfm", cfbench.TimesFM())):
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(InputError, match=rf"pip install '.\[{module}\]'"):
            cfbench.audit(model, data, **QUIET)
