"""Every release must open the folders in format_*/. Once a format is released, they are never made again.

They hold made-up data (`write_sales`), and were written by

    cfbench train model=MODEL dataset=file dataset.path=sales.csv dataset.horizon=3 \\
        trainer.max_steps=20 samples=8 'intervention=[within_ts]' report=false

with each folder's name as the model, `model.width=4` for the networks, and `model.members=2` for anchored.
Format 2 changed the SSM, here with `model.graph=false model.log=true model.hedge=0.2`, and the VAR, with
`model.penalty=1`. interrupted/ holds format 1's DeepAR as it stood when it was stopped in training.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from cfbench.cli.main import main
from tests.cli.commands import write_sales

HERE = Path(__file__).parent
FOLDERS = HERE / "format_1"


@pytest.mark.parametrize(
    "run", sorted(HERE.glob("format_*/*/")), ids=lambda run: f"{run.parent.name}/{run.name}"
)
def test_the_saved_replicas_still_give_their_forecasts(run, tmp_path):
    assert main(["evaluate", f"run={run}", f"out={tmp_path}", "report=false"]) == 0
    # The first step's mean depends on the weights and the data, but not on how paths are sampled.
    then, now = (
        pd.read_parquet(folder / "forecasts.parquet")
        .query("condition == 'observational'")
        .groupby(["unique_id", "replica"], observed=True)[["ds", "mean"]]
        .first()
        for folder in (run, tmp_path)
    )
    assert len(then) == 6
    pd.testing.assert_frame_equal(now, then, rtol=1e-4)


def test_the_report_covers_them(tmp_path, capsys):
    assert main(["report", f"runs={FOLDERS}", f"out={tmp_path}", "formats=[]"]) == 0
    assert "Left out" not in capsys.readouterr().out
    saved = pd.concat(map(pd.read_csv, FOLDERS.glob("*/results.csv")))
    reported = pd.read_csv(tmp_path / "tables/every_metric.csv")
    assert sorted(reported["value"]) == pytest.approx(sorted(saved["value"]))


def test_an_interrupted_run_resumes_with_the_added_settings_off(tmp_path, monkeypatch, capsys):
    run = shutil.copytree(HERE / "interrupted", tmp_path / "deepar")
    monkeypatch.chdir(tmp_path)
    write_sales(tmp_path / "sales.csv")
    command = ["train", "model=deepar", "model.width=4", "dataset=file", "dataset.path=sales.csv"]
    command += ["dataset.horizon=3", "trainer.max_steps=20", "samples=8", "intervention=[within_ts]"]
    command += ["report=false", "out=deepar"]
    assert main(command) == 1 and "model.slips" in capsys.readouterr().err
    assert main([*command, "model.slips=0", "model.dropout=0.0"]) == 0
    assert json.loads((run / "run.json").read_text())["format_version"] == 2
    then, now = (pd.read_csv(folder / "results.csv")["value"] for folder in (FOLDERS / "deepar", run))
    pd.testing.assert_series_equal(now, then, rtol=1e-2)
