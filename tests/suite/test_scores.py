"""The scores cannot be gamed."""

import numpy as np
import pytest
import torch

import cfbench
from cfbench.models.interface import Forecast, Forecaster, Replica
from cfbench.suite.tasks import Suite
from tests.suite.suites import OWN_PAST, PRICE, SIZES, Told, write_suite


def told(suite, share):
    datasets = [task.drawn(0).dataset for task in Suite.load(suite).tasks]
    return cfbench.bench(Told(datasets, share), suite, checks=False)


def test_the_true_model_scores_about_one_on_every_task_of_the_suite(data_dir):
    assert all(task.fingerprint for task in Suite.load("standard").tasks)  # which the run then checks
    board = told("standard", 1.0)
    assert board.scores["effect_error"].max() < 1e-9 and board.causal_skill == pytest.approx(0.99)


def test_only_the_right_effect_pays_however_accurate_the_forecast(tmp_path):
    suite = write_suite(tmp_path)
    boards = {share: told(suite, share) for share in (0.0, 0.8, 1.2, 2.0, -1.0)}
    skills = {share: board.causal_skill for share, board in boards.items()}
    assert skills == pytest.approx(
        {0.0: 0, 0.8: 0.8, 1.2: 0.8, 2.0: 0, -1.0: -1}, abs=0.05
    )  # a share is not quite linear
    assert skills[0.0] == pytest.approx(0, abs=1e-12)
    assert len({board.accuracy_skill for board in boards.values()}) == 1 and boards[0.0].accuracy_skill > 0


def test_seasonal_naive_has_no_accuracy_skill(tmp_path):
    assert cfbench.bench(cfbench.SeasonalNaive(), write_suite(tmp_path), checks=False).accuracy_skill == 0


def test_a_sampler_that_ignores_the_lever_scores_exactly_zero(tmp_path):
    def sampler(history_df, future_df):
        return np.random.lognormal(4, 1, (SIZES["series"], 20, SIZES["horizon"]))

    assert cfbench.bench(sampler, write_suite(tmp_path, prices=PRICE), checks=False).causal_skill == 0


class Spy(Forecaster, Replica):
    def __init__(self):
        self.panels, self.queries, self.seeds = [], [], []

    def fit(self, train, settings):
        self.panels.append(train)
        return [self]

    def observing(self, history, shared):
        self.panels.append(history)
        return self

    def forecast(self, query, uniforms):
        self.queries.append(query)
        self.seeds.append(uniforms.seed)
        return Forecast(torch.ones(query.history.series, query.horizon).double(), None)


@pytest.mark.parametrize("task", [OWN_PAST, PRICE], ids=["own past", "lever"])
def test_a_model_can_neither_read_the_truth_nor_tell_its_condition(task, tmp_path):
    spy, suite = Spy(), write_suite(tmp_path, one=task | {"source": task["source"] | {"windows": 12}})
    cfbench.bench(spy, suite, checks=False)
    dataset = Suite.load(suite).tasks[0].drawn(0).dataset

    # No later step lies in the memory behind what it is given, and no later window comes first.
    panels = [*spy.panels, *(query.history for query in spy.queries)]
    tensors = [tensor for p in panels for tensor in (p.values, *(c.values for c in p.covariates.values()))]
    tensors += [values for query in spy.queries for values in query.future.values()]
    assert all(tensor.untyped_storage().nbytes() == tensor.nbytes for tensor in tensors)
    assert [query.history.length for query in spy.queries] == [dataset.cutoff(w // 2) for w in range(24)]

    is_plain = [query.same_as(dataset.query(k // 2)) for k, query in enumerate(spy.queries)]
    assert sum(is_plain) == 12 and 2 < sum(is_plain[::2]) < 10
    assert spy.seeds[::2] == spy.seeds[1::2]
    assert len(spy.panels) == (1 if task is OWN_PAST else 13)  # it never sees a history before its edit


def test_a_model_that_fails_is_not_scored_and_the_task_is_named(tmp_path):
    def fails_on_amounts(history, horizon):
        assert (history < 0).any()
        return np.zeros((len(history), horizon))

    with pytest.raises(cfbench.CfbenchError, match="On the task prices"):
        cfbench.bench(fails_on_amounts, write_suite(tmp_path), checks=False)


def test_a_correction_and_the_verdict_take_each_tasks_own_lever(tmp_path):
    larger = PRICE | {"source": PRICE["source"] | {"series": 40, "length": 300}}
    suite, naive = write_suite(tmp_path, lags=OWN_PAST, prices=larger), cfbench.SeasonalNaive()
    plain, corrected = (
        cfbench.bench(one, suite).scores.set_index("task") for one in (naive, cfbench.Corrected(naive, "x"))
    )
    assert plain.loc["prices", ["effect_error", "verdict"]].tolist() == [1, "understates"]
    assert corrected.loc["prices", "effect_error"] < 0.15 and corrected.loc["prices", "verdict"] == "agrees"
    assert corrected.loc["lags", "effect_error"] == plain.loc["lags", "effect_error"]
    assert set(corrected["model"]) == {"corrected SeasonalNaive"}


def test_a_model_that_cannot_take_an_intervention_is_refused_rather_than_spared_the_task(tmp_path):
    forced = OWN_PAST | {"intervention": {"_target_": "cfbench.Change", "op": "set", "size": 3, "ahead": 1}}
    with pytest.raises(cfbench.CfbenchError, match="cannot take the intervention of the task forced"):
        cfbench.bench(cfbench.SeasonalNaive(), write_suite(tmp_path, forced=forced))
