import pandas as pd
import pytest

import cfbench
from cfbench.cli.main import main
from cfbench.suite.scores import Entry
from tests.cli.commands import contents
from tests.suite.suites import OWN_PAST, write_suite


def bench(suite, *arguments):
    return main(
        ["bench", f"suite={suite}", "checks=false", "report=false", "workers=1", *map(str, arguments)]
    )


def test_the_command_writes_what_python_returns_and_leads_with_the_answer(tmp_path, capsys):
    suite = write_suite(tmp_path / "my suite (1)")
    assert bench(suite, "model=var", "report=true", f"out={tmp_path / 'out'}") == 0
    table, board = (
        pd.read_csv(tmp_path / "out/leaderboard.csv"),
        cfbench.bench(cfbench.VAR(), suite, name="var"),
    )
    assert list(table) == ["model", "task", "metric", "value", "low", "high"]
    assert table.head(2)[["task", "metric"]].values.tolist() == [
        ["all", "causal_skill"],
        ["all", "accuracy_skill"],
    ]
    pd.testing.assert_frame_equal(table, board.table)
    pd.testing.assert_frame_equal(cfbench.load(tmp_path / "out").table, board.table)
    said = f"var has a causal skill of {board.causal_skill:.2f}"
    assert all(
        said in text
        for text in (capsys.readouterr().out, repr(board), (tmp_path / "out/report.html").read_text())
    )


def test_an_interrupted_run_resumes_after_its_last_task(tmp_path, monkeypatch):
    suite, asked, scores = write_suite(tmp_path), [], Entry.scores

    def stopping(entry, task, seed):
        asked.append(task.name)
        if asked == ["lags", "prices"]:
            raise KeyboardInterrupt
        return scores(entry, task, seed)

    monkeypatch.setattr(Entry, "scores", stopping)
    job = ["model=var", f"out={tmp_path / 'stopped'}"]
    assert [bench(suite, *job) for _ in range(3)] == [130, 0, 0] and asked == ["lags", "prices", "prices"]
    assert bench(suite, "model=var", f"out={tmp_path / 'whole'}") == 0
    assert len({(tmp_path / name / "leaderboard.csv").read_bytes() for name in ("stopped", "whole")}) == 1

    before = contents(tmp_path / "stopped")
    write_suite(tmp_path, lags=OWN_PAST | {"source": OWN_PAST["source"] | {"kappa": 5}})
    assert bench(suite, *job) == 1 and contents(tmp_path / "stopped") == before


def test_a_sweep_on_a_launcher_ends_with_one_leaderboard(tmp_path):
    sweep = ["-m", "model=var,seasonal_naive", "seed=0,1", "report=true", "hydra/launcher=joblib"]
    assert bench(write_suite(tmp_path), *sweep, "hydra.launcher.n_jobs=1", f"out={tmp_path / 'runs'}") == 0
    merged = cfbench.load(tmp_path / "runs/leaderboard")
    assert len(merged.scores) == 8 and len(merged.win_rates) == 4
    assert (tmp_path / "runs/leaderboard/figures/skills.pdf").exists()
    assert cfbench.leaderboard(tmp_path / "runs", formats=[]).table.equals(merged.table)


def test_results_merge_only_if_their_fingerprints_match(tmp_path, capsys):
    runs = tmp_path / "runs"
    for order in (1, 2):
        assert (
            bench(
                write_suite(tmp_path / "a", lags=OWN_PAST),
                "model=var",
                f"model.order={order}",
                f"out={runs / str(order)}",
            )
            == 0
        )
    assert set(cfbench.leaderboard(runs, formats=[]).models) == {"var (model.order=1)", "var (model.order=2)"}
    other = write_suite(tmp_path / "b", lags=OWN_PAST | {"source": OWN_PAST["source"] | {"kappa": 5}})
    assert bench(other, "model=seasonal_naive", f"out={runs / 'other'}") == 0
    assert main(["report", f"runs={runs}"]) == 1
    assert "did not run the same tasks ('lags')" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("suite=all", "Unknown suite 'all'. Choose from 'development', 'quick', 'standard'"),
        ("suite=missing.yaml", "Cannot read missing.yaml"),
        ("correct=[price]", "correct is true or false here"),
        ("logger=csv", "follows one training"),
        ("replicas=0", "replicas must be"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_written(option, message, tmp_path, capsys):
    assert main(["bench", option, f"out={tmp_path / 'out'}"]) == 1
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())
