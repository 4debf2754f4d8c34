"""Every release must open the folders in format_1/. Once format 1 is released, they are never made again.

They hold made-up data (`write_sales`), and were written by

    cfbench train model=MODEL dataset=file dataset.path=sales.csv dataset.horizon=3 \\
        trainer.max_steps=20 samples=8 'intervention=[within_ts]' report=false

with each folder's name as the model, `model.width=4` for the networks, and `model.members=2` for anchored.
"""

from pathlib import Path

import pandas as pd
import pytest

from cfbench.cli.main import main

FOLDERS = Path(__file__).with_name("format_1")


@pytest.mark.parametrize("model", sorted(path.name for path in FOLDERS.iterdir() if path.is_dir()))
def test_the_saved_replicas_still_give_their_forecasts(model, tmp_path):
    assert main(["evaluate", f"run={FOLDERS / model}", f"out={tmp_path}", "report=false"]) == 0
    # The first step's mean depends on the weights and the data, but not on how paths are sampled.
    then, now = (
        pd.read_parquet(folder / "forecasts.parquet")
        .query("condition == 'observational'")
        .groupby(["unique_id", "replica"], observed=True)[["ds", "mean"]]
        .first()
        for folder in (FOLDERS / model, tmp_path)
    )
    assert len(then) == 6
    pd.testing.assert_frame_equal(now, then, rtol=1e-4)


def test_the_report_covers_them(tmp_path, capsys):
    assert main(["report", f"runs={FOLDERS}", f"out={tmp_path}", "formats=[]"]) == 0
    assert "Left out" not in capsys.readouterr().out
    saved = pd.concat(map(pd.read_csv, FOLDERS.glob("*/results.csv")))
    reported = pd.read_csv(tmp_path / "tables/every_metric.csv")
    assert sorted(reported["value"]) == pytest.approx(sorted(saved["value"]))
