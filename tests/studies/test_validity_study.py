"""The validity study: its tables on cases with a known answer, and one small run."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cfbench.cli.main import main
from cfbench.studies import validity_tables
from tests.support import config_of


def made_up_cases():
    """Disagreement is a quarter of the true error, and width falls as the error rises."""
    labels = product("stu", ["m1", "m2", "m3", "bootstrapped"], ["observational", "a", "b", "c"])
    cases = pd.DataFrame(labels, columns=["simulator", "model", "condition"])
    error, rmse = np.random.default_rng(0).uniform(1, 2, (2, len(cases)))
    return cases.assign(
        replicas_differ_by=np.where(cases["model"] == "bootstrapped", "weights", "seed"),
        deviation=2.0,
        rmse=rmse,
        coverage80=np.where(cases["condition"] == "a", 0.5, 0.8),
        width80=1 / error,
        disagreement=error / 4,
        causal_rmse_floor=error / 8,
        causal_rmse=error + 1,
        causal_rmse_estimate=error,
        causal_rmse_excess=error,
    )


def test_the_tables_find_what_was_put_in():
    cases = made_up_cases()
    tables = validity_tables.tables(cases)
    summary = tables["summary.csv"].set_index("signal")
    assert summary.loc["disagreement"].tolist() == pytest.approx([1, 1, 1, 4, 4])
    assert summary.loc["width"].tolist()[:3] == pytest.approx([-1, -1, -1])
    assert summary.loc["floor", "short_median"] == pytest.approx(8)
    assert np.isnan(summary.loc["plain_error", "ranks_interventions"])
    assert tables["coverage.csv"].groupby("condition")["mean"].mean()["a"] == 0.5

    # Plain error is the observational one, ranked only among models whose replicas differ alike.
    peers = cases[cases["model"] != "bootstrapped"].set_index(["simulator", "condition"]).sort_index()
    each = [
        [stats.spearmanr(peers["rmse"][s, "observational"], peers["causal_rmse"][s, c])[0] for c in "abc"]
        for s in "stu"
    ]
    means = np.mean(each, 1)
    interval = np.clip(stats.t.interval(0.95, 2, means.mean(), stats.sem(means)), -1, 1)
    found = tables["ranks.csv"].set_index(["signal", "ranking"]).loc["plain_error", "models"]
    assert found.tolist() == pytest.approx([means.mean(), *interval])


def test_the_experiment_runs_and_shows_what_no_signal_sees(tmp_path):
    study = config_of("experiment", "validity")["study"]
    dropped = [
        f"~study.simulators.{name}" for name in study["simulators"] if name not in ("confounded", "tanh")
    ]
    dropped += [f"~study.models.{name}" for name in ("deepar", "wavenet", "transformer")]
    small = ["study.sizes.series=12", "study.sizes.windows=2", "study.sizes.horizon=1"]
    assert main(["train", "experiment=validity", *dropped, *small, f"out={tmp_path}"]) == 0
    cases = pd.read_csv(tmp_path / "cases.csv").set_index(["simulator", "condition"])
    assert len(cases) == 2 * 7 and (cases["causal_rmse_floor"] <= cases["causal_rmse_excess"]).all()
    # With a hidden confounder the replicas are wrong together.
    hidden = cases.loc["confounded", "shift_large"]
    assert hidden["causal_rmse_excess"] > 3 * hidden["disagreement"] and hidden["coverage80"] < 0.4
    assert {path.name for path in (tmp_path / "figures").glob("*.png")} == {"signals.png", "coverage.png"}


def test_a_model_named_on_the_command_line_joins_the_study(tmp_path):
    study = config_of("experiment", "validity")["study"]
    dropped = [f"~study.simulators.{name}" for name in study["simulators"] if name != "tanh"]
    dropped += [f"~study.models.{name}" for name in ("deepar", "wavenet", "transformer")]
    small = ["study.sizes.series=12", "study.sizes.windows=1", "study.sizes.horizon=1", "report=false"]
    assert main(["train", "experiment=validity", "model=anchored", *dropped, *small, f"out={tmp_path}"]) == 0
    assert set(pd.read_csv(tmp_path / "cases.csv")["model"]) == {"var", "anchored"}


@pytest.mark.parametrize(
    ("experiment", "line"),
    [("validity", "dataset=ar"), ("validity", "samples=9"), ("inflation", "model=var")],
)
def test_a_study_refuses_a_setting_that_it_would_ignore(experiment, line, tmp_path, capsys):
    assert main(["train", f"experiment={experiment}", line, f"out={tmp_path / 'out'}"]) == 1
    assert f"would ignore {line}" in capsys.readouterr().err and not (tmp_path / "out").exists()
