import json
import re

import pandas as pd
import pytest
import yaml

from cfbench.cli.main import main
from cfbench.runs.folder import claim
from tests.cli.commands import SMALL, contents, numbers, train, train_on, write_sales


def test_a_run_folder_holds_what_the_contract_names(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert main(["train", *SMALL, "dataset.series=40", "trainer.max_steps=3", f"out={tmp_path}"]) == 0
    results = pd.read_csv(tmp_path / "results.csv")
    assert list(results) == ["dataset", "model", "condition", "metric", "value", "low", "high"]
    forecasts = pd.read_parquet(tmp_path / "forecasts.parquet")
    assert " ".join(forecasts) == "unique_id cutoff ds condition replica mean q10 q50 q90"
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["name"] == "deepar"
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["replicas.pt"]
    assert 'id="figure-loss"' in (tmp_path / "report.html").read_text()
    manifest = json.loads((tmp_path / "run.json").read_text())
    assert manifest["format_version"] == 3 and len(manifest["data"]) == 64
    assert {"cfbench", "torch"} <= manifest["versions"].keys()

    printed = capsys.readouterr().out
    tables = printed[printed.index("MASE") : printed.rindex("\nwithin_ts")].splitlines()
    assert "what-if questions about the last value" in printed[: printed.index("MASE")]
    assert max(map(len, tables)) <= 80 and "…" not in printed
    headline = results.set_index(["metric", "condition"]).loc["disagreement_scaled", "within_ts"]
    assert re.search(rf"within_ts .*{headline['value']:#.3g}.*\n.*{headline['low']:#.3g}–", printed)


def test_runs_without_out_never_share_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert train("model=seasonal_naive") == train("model=seasonal_naive") == 0
    assert [path.name for path in tmp_path.iterdir()] == ["outputs"]
    first, second = (tmp_path / "outputs").iterdir()
    assert numbers(first) == numbers(second) != {}


@pytest.fixture
def finished(tmp_path):
    """A run on a file, and the function that repeats its command."""
    data, out = write_sales(tmp_path / "sales.csv"), tmp_path / "run"

    def again(*changes):
        return train_on(data, "model=seasonal_naive", "report=false", f"out={out}", *changes)

    assert again() == 0
    return out, again


def test_a_finished_run_is_shown_again_and_left_alone(finished, capsys):
    out, again = finished
    written = {path: path.stat().st_mtime_ns for path in out.glob("*.*") if path.name != ".lock"}
    assert again("workers=2") == 0
    printed = capsys.readouterr().out
    assert "already finished" in printed and "MASE" in printed
    assert written == {path: path.stat().st_mtime_ns for path in written}


@pytest.mark.parametrize("change", ["seed=1", "model=var", "dataset.windows=2", "samples=50"])
def test_other_settings_are_refused_by_name(finished, change, capsys):
    out, again = finished
    before = contents(out)
    assert again(change) == 1
    assert re.search(f"other settings .*'{change.partition('=')[0]}'", capsys.readouterr().err)
    assert contents(out) == before


def test_changed_data_is_refused(finished, tmp_path, capsys):
    out, again = finished
    before, table = contents(out), pd.read_csv(tmp_path / "sales.csv")
    table.loc[3, "y"] += 0.001
    table.to_csv(tmp_path / "sales.csv", index=False)
    assert again() == 1
    assert "data has changed" in capsys.readouterr().err and contents(out) == before


def test_a_folder_in_use_or_of_other_files_is_refused(tmp_path, capsys):
    with claim(tmp_path / "busy", "audit", {}):
        assert train("model=seasonal_naive", f"out={tmp_path / 'busy'}") == 1
    assert "Another process" in capsys.readouterr().err
    (tmp_path / "results.csv").write_text("mine")
    assert train("model=seasonal_naive", f"out={tmp_path}") == 1
    assert "already holds other files" in capsys.readouterr().err
    assert (tmp_path / "results.csv").read_text() == "mine"
