import shutil
from pathlib import Path

import pandas as pd
import pytest

from cfbench.cli.main import main
from cfbench.studies import bounds
from cfbench.studies.bounds_design import Design


def test_the_defaults_write_every_table_and_figure(tmp_path, capsys):
    assert main(["bounds", "processes=20", f"out={tmp_path}"]) == 0
    numbers = sorted(int(path.name[6:8]) for path in (tmp_path / "figures").glob("*.png"))
    assert numbers == [2, 3, 9, 10, 11, 12, 13, 14]
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert summary["study"].value_counts().to_dict() == {
        "main": 12,
        "horizon": 6,
        "sample_size": 3,
        "confounder": 3,
    }
    assert len(pd.read_csv(tmp_path / "buckets.csv")) == 20 * len(summary)
    saved = pd.read_parquet(tmp_path / "processes/main.parquet")
    pd.testing.assert_frame_equal(saved, bounds.run(Design(processes=20)))
    assert "Theorem 1 gives no guarantee" in capsys.readouterr().out

    assert main(["bounds", "processes=21", f"out={tmp_path}"]) == 1
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "summary.csv"), summary)


def test_a_study_saved_without_an_accelerator_is_the_same_job(tmp_path, capsys):
    shutil.copytree(Path(__file__).parents[1] / "runs/kinds/format_2/bounds", tmp_path / "study")
    command = ["bounds", "processes=20", "orders=[3]", "estimators=[ols]", "appendix=none", "formats=[]"]
    assert main([*command, f"out={tmp_path / 'study'}"]) == 0
    assert "already finished" in capsys.readouterr().out


def test_the_options_reach_the_study(tmp_path, capsys):
    options = "orders=2 n=40 omega=3 intervene=all fitted_order=1 dimension=2 hidden=1 estimators=lasso"
    extras = "processes=10 appendix=none theorem=authors search.alphas=[0.5] formats=[]"
    assert main(["bounds", *options.split(), *extras.split(), f"out={tmp_path}"]) == 0
    (row,) = pd.read_csv(tmp_path / "summary.csv").values.tolist()
    assert row[:10] == ["main", 2, 1, 2, 1, 40, 3, "all", "lasso", 10]
    assert set(pd.read_parquet(tmp_path / "processes/main.parquet")["alpha"]) == {0.5}
    assert "guarantee nothing" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("n=6", "Too few samples for the order"),
        ("intervene=[9]", "out of range"),
        ("formats=[bmp]", "formats must be one of"),
        ("appendix.horizon.omega=0", "In appendix.horizon: omega"),
        ("+search.grid=1", "do not fit"),
        ("theorem.delta=2", "delta"),
        ("accelerator=tpu", "accelerator must be one of"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_written(option, message, tmp_path, capsys):
    assert main(["bounds", option, f"out={tmp_path / 'study'}"]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
