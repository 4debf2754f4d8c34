from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import torch

import cfbench
from cfbench.data import catalog
from cfbench.data.simulators.planted import PlantedLever
from cfbench.data.subsets import CUTS, Subset, cut_of
from cfbench.evaluation.interventions.random_plans import OneDose, RandomScale
from cfbench.suite.tasks import FAMILIES, HALVES, Suite
from tests.suite.suites import OWN_PAST, PRICE, write_suite

STANDARD = Suite.load("standard").tasks
BY_NAME = {task.name: task for task in STANDARD}


def test_each_half_has_as_many_tasks_of_each_family():
    counts = Counter((task.family, task.half) for task in STANDARD if not task.hidden_cause)
    assert counts.total() >= 20 and any(task.hidden_cause for task in STANDARD)
    assert all(counts[family, HALVES[0]] == counts[family, HALVES[1]] > 0 for family in FAMILIES)
    assert Suite.load("development").tasks == [task for task in STANDARD if task.half == "development"]


def test_the_quick_suite_needs_no_download_and_no_test_task():
    tasks = Suite.load("quick").tasks
    assert all(task.half == "development" and "Subset" not in str(task.source) for task in tasks)


def test_other_settings_or_one_other_value_change_the_fingerprint(data_dir, tmp_path, monkeypatch):
    task = BY_NAME["ar"]
    with pytest.raises(cfbench.CfbenchError, match="its scores would not compare"):
        replace(task, source=task.source | {"kappa": 101}).checked_fingerprint()
    table = pd.read_csv(data_dir / CUTS["traffic"].file)
    table.iloc[-300, 5] += 0.0001
    (tmp_path / "lstnet").mkdir()
    table.iloc[-600:].to_csv(tmp_path / CUTS["traffic"].file, index=False)
    monkeypatch.setenv("CFBENCH_DATA", str(tmp_path))
    # Without its own fingerprint it is another key to the cache, and so is read again.
    assert (
        replace(BY_NAME["traffic_toll"], fingerprint=None).found_fingerprint()
        != BY_NAME["traffic_toll"].fingerprint
    )


@pytest.mark.parametrize("name", ["electricity", "traffic"])
def test_a_subset_is_the_same_when_cut_from_the_download(name, data_dir, tmp_path, monkeypatch):
    expected = cut_of(name).last(840)
    values = pd.read_csv(data_dir / CUTS[name].file, index_col=0).to_numpy()[-840:]
    more = ((5, 0), (0, 100 * (name == "traffic")))
    np.savetxt(tmp_path / "whole.txt", np.pad(np.where(values == 1e-4, 0, values), more), "%.10g", ",")
    monkeypatch.delenv("CFBENCH_DATA")
    monkeypatch.setattr(catalog, "local_path", lambda _: tmp_path / "whole.txt")
    found = cut_of(name).last(840)
    assert found.ids == expected.ids and found.values.float().equal(expected.values.float())


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (OWN_PAST | {"family": "mine"}, "family of one must be one of"),
        (OWN_PAST | {"source": "ar"}, "needs a _target_"),
        (OWN_PAST | {"colour": 1}, "unknown setting 'colour'"),
        ({"family": "policy"}, "lacks 'half', 'source'"),
        (OWN_PAST | {"intervention": None}, "needs an intervention"),
        (OWN_PAST | {"intervention": PRICE["intervention"]}, "no known covariate 'price'"),
        (PRICE | {"source": PRICE["source"] | {"elasticity": 0}}, "no effect to predict"),
        (OWN_PAST | {"fingerprint": "abc"}, "its file says abc"),
    ],
)
def test_a_bad_task_is_named_and_nothing_is_written(task, message, tmp_path):
    with pytest.raises(cfbench.CfbenchError, match=message):
        cfbench.bench(cfbench.VAR(), write_suite(tmp_path, one=task), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_planted_lever_follows_its_equations(data_dir):
    base = Subset("traffic", length=60, horizon=4, windows=2, every=7)
    dataset = PlantedLever(base, [-2, 0.5], saturation=0.1, strength=0.4, memory=3, surprise=0).load(0)
    u, y, price = (
        base.load(0).panel.values[1],
        dataset.panel.values[1],
        dataset.panel.covariates["price"].values[1],
    )

    def effect(prices, step):
        felt = 0.1 * np.tanh(np.log(prices.numpy()) / 0.1)
        return np.exp(-2 * felt[step] + 0.5 * felt[step - 1])

    for step in range(3, 60):
        assert price[step].log() == pytest.approx(
            0.4 * np.tanh(float(y[step - 3 : step].mean() / y[:step].mean()) - 1)
        )
        assert y[step] == pytest.approx(u[step] * effect(price, step))
    query = dataset.query(1)
    edits = RandomScale("price").edits(query, 0, 1)
    changed = query.edited(edits).timeline("price")[1]
    expected = [float(u[step]) * effect(changed, step) for step in range(56, 60)]
    assert dataset.oracle.truth(query, edits).outcome[1].tolist() == pytest.approx(expected)


def test_doses_are_drawn_for_each_series_in_both_directions():
    query = cfbench.Pricing(series=400, length=30).load(0).query(0)
    moves = (
        query.edited(RandomScale("price", 0.2).edits(query, 0, 0)).future["price"] / query.future["price"]
    ).log()
    assert (moves.std(1) < 1e-12).all() and 0.1 <= moves.abs().min() < moves.abs().max() <= 0.2
    assert 0.4 < (moves > 0).double().mean() < 0.6
    query = cfbench.Tumour(series=200).load(0).query(0)
    plans = torch.stack(list(query.edited(OneDose(["chemo", "radio"]).edits(query, 0, 0)).future.values()))
    assert (plans.sum((0, 2)) == 1).all() and plans.sum(1).all()


def test_the_pendulums_answer_agrees_with_a_plain_regression_on_its_voltages():
    """The arm's angle on the voltages ahead and 20 lags, by statsmodels, asked about the same injection."""
    oracle = BY_NAME["pendulum"].drawn(0).dataset.oracle
    panel = cfbench.data.pendulum.PendulumSource("pendulum", 10, 50, 1000).load(0).panel
    arm, voltage, angle = (
        line[:, 300:].unfold(1, 30, 3).flatten(0, 1).numpy()
        for line in (panel.values, *(panel.covariates[name].values for name in ("voltage", "pendulum_angle")))
    )
    fit = sm.OLS(arm[:, -1], sm.add_constant(np.hstack([arm[:, :20], angle[:, :20], voltage]))).fit()
    assert fit.params[-10:] @ oracle.injection.path.numpy() == pytest.approx(
        float(oracle.effect[-1]), rel=0.05
    )


def test_tasks_of_one_simulator_share_no_noise():
    first, second = (
        BY_NAME[name].drawn(0).dataset.oracle.base.panel.values for name in ("weak_policy", "strong_policy")
    )
    changes = torch.stack([values.log().diff(n=1)[:, 6::7].flatten() for values in (first, second)])
    assert torch.corrcoef(changes)[0, 1].abs() < 0.1
