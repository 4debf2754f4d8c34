import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cfbench.api.leaderboard import Leaderboard
from cfbench.suite.scores import METRICS


def board_of(errors, **columns):
    """From the effect's errors [models, tasks, seeds]."""
    index = pd.MultiIndex.from_product(map(range, errors.shape), names=["model", "task", "seed"])
    scores = pd.DataFrame(
        {f"{m}{end}": np.nan for m in METRICS for end in ("", "_low", "_high")}, index
    ).reset_index()
    facts = {"family": "policy", "half": "test", "hidden_cause": False, "pretrained": False, "verdict": None}
    scores = scores.assign(
        **facts, replicas_differ_by="seed", effect_error=errors.ravel(), mase=1.0, naive_mase=2.0
    )
    scores = scores.assign(model="m" + scores["model"].astype(str), task="t" + scores["task"].astype(str))
    return Leaderboard("suite", scores.assign(**{name: np.ravel(values) for name, values in columns.items()}))


@given(st.integers(0, 100), st.integers(1, 4), st.integers(1, 6), st.integers(1, 3))
def test_skill_is_one_minus_the_clipped_geometric_mean(seed, models, tasks, seeds):
    errors = np.random.default_rng(seed).lognormal(0, 4, (models, tasks, seeds))
    found = board_of(errors).of("causal_skill")
    expected = 1 - stats.gmean(errors.clip(0.01, 100).reshape(models, -1), axis=1)
    assert found["value"].sort_index().tolist() == pytest.approx(expected)
    assert found["value"].is_monotonic_decreasing and found["low"].isna().all() == (tasks < 4)


def test_with_one_seed_the_interval_is_scipys_bootstrap_over_tasks():
    errors = np.random.default_rng(0).lognormal(-1, 1, (1, 24, 1))
    expected = stats.bootstrap([errors.ravel()], stats.gmean, method="percentile", rng=0).confidence_interval
    found = board_of(errors).of("causal_skill").iloc[0]
    assert [found["high"], found["low"]] == pytest.approx(1 - np.array(expected), abs=0.015)


def test_noise_between_seeds_widens_the_interval():
    errors = np.tile([0.1, 0.9], (1, 12, 1))
    found = board_of(errors).of("causal_skill").iloc[0]
    assert found["low"] < found["value"] - 0.1 and found["value"] == pytest.approx(0.7)


def test_win_rates_are_paired_and_a_tie_counts_half():
    hard = np.random.default_rng(0).lognormal(-2, 1, (8, 2))
    mixed = hard * np.array([2, 2, 2, 2, 2, 1, 1, 0.5])[:, None]
    wins = board_of(np.stack([hard, 1.01 * hard, mixed])).win_rates.set_index(["metric", "model", "rival"])
    assert wins.loc["effect_error", "m0", "m1"].tolist() == [1, 1, 1]
    assert (
        wins.loc["effect_error", "m0", "m2"]["value"]
        == 0.75
        == 1 - wins.loc["effect_error", "m2", "m0"]["value"]
    )


def test_a_hidden_cause_counts_in_its_own_track_alone():
    board = board_of(np.array([[[0.5], [0.5], [8.0]]]), hidden_cause=[False, False, True])
    skills = board.table.query("metric == 'causal_skill'").set_index("task")["value"].to_dict()
    assert skills == pytest.approx({"all": 0.5, "test": 0.5, "policy": 0.5, "hidden_cause": -7})


def test_signals_and_seeds_are_ranked_as_scipy_ranks_them():
    generator = np.random.default_rng(0)
    errors, mase = generator.lognormal(-1, 1, (2, 5, 6, 2))
    board = board_of(
        errors, mase=mase, disagreement=errors / 3, verdict=np.where(errors > 0.3, "understates", "agrees")
    )
    found = board.predictors.set_index("signal")["on_a_task"]
    each = [stats.spearmanr(errors[:, t, s], mase[:, t, s]).statistic for t, s in np.ndindex(6, 2)]
    assert found["accuracy"] == pytest.approx(np.mean(each)) and found["disagreement"] == pytest.approx(1)
    assert 0.7 < found["verdict"] < 1
    expected = stats.spearmanr(*stats.gmean(errors.clip(0.01), axis=1).T).statistic
    assert board.seed_agreement["spearman"].tolist() == pytest.approx([expected])
    assert all(
        signal in " ".join(board.report.findings) for signal in ("accuracy", "disagreement", "verdict")
    )


def test_a_models_name_stays_text_on_the_page():
    board = board_of(np.array([[[0.2]], [[0.6]]]), model=["<b>$x$", "task"])
    for page in (board.report.html(), board._repr_html_()):
        assert "&lt;b&gt;$x$" in page and "<b>$x$" not in page
