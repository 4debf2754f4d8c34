"""Every release must open the folders in format_*/. Once a format is released, they are never made again.

They hold made-up data (`write_sales`), and were written by

    cfbench train model=MODEL dataset=file dataset.path=sales.csv dataset.horizon=3 \\
        trainer.max_steps=20 samples=8 'intervention=[within_ts]' report=false

with each folder's name as the model, `model.width=4` for the networks, and `model.members=2` for anchored.
Format 2 changed the SSM, here with `model.graph=false model.log=true model.hedge=0.2`, and the VAR, with
`model.penalty=1`. interrupted/ holds format 1's DeepAR as it stood when it was stopped in training.

kinds/ holds what make_fixtures.py wrote with each release: every model beside covariates, with its answer
to a what-if question, and every other kind of folder.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cfbench
from cfbench.cli.main import main
from cfbench.runs.migration import audit_table
from tests.cli.commands import write_sales
from tests.runs.make_fixtures import MODELS

HERE = Path(__file__).parent
FOLDERS = HERE / "format_1"
RELEASES = sorted(HERE.glob("kinds/format_*"))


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


def test_an_interrupted_run_resumes_with_the_settings_that_it_had(tmp_path, monkeypatch, capsys):
    run = shutil.copytree(HERE / "interrupted", tmp_path / "deepar")
    monkeypatch.chdir(tmp_path)
    write_sales(tmp_path / "sales.csv")
    command = ["train", "model=deepar", "model.width=4", "dataset=file", "dataset.path=sales.csv"]
    command += ["dataset.horizon=3", "trainer.max_steps=20", "samples=8", "intervention=[within_ts]"]
    command += ["report=false", "out=deepar"]
    assert main([*command, "model.dropout=0.1"]) == 1 and "model.dropout" in capsys.readouterr().err
    assert main(command) == 0
    assert json.loads((run / "run.json").read_text())["format_version"] == 3
    then, now = (
        pd.read_csv(folder / "results.csv", index_col=[2, 3])["value"] for folder in (FOLDERS / "deepar", run)
    )
    then = then.drop("mase", level="metric")  # its season was a week
    pd.testing.assert_series_equal(now[then.index], then, rtol=1e-2)


@pytest.mark.parametrize("model", [*MODELS, "discover"])
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_model_gives_the_answer_that_it_gave(release, model):
    asked = ("force.csv",) if model == "discover" else ("cut.csv", "plan.csv")
    now = cfbench.whatif(release / model, *(release / name for name in asked), samples=8).table
    then = pd.read_csv(release / "answers" / model / "whatif.csv")
    # Format 2 cut the far tails from the means of the state-space model's logarithms.
    tolerance = 5e-3 if release.name == "format_1" and model in ("ssm", "discover") else 1e-4
    np.testing.assert_allclose(now[["plain", "intervened"]], then[["plain", "intervened"]], rtol=tolerance)
    if model in ("var", "anchored", "ssm"):
        truth = now["plain"] * (0.9**-2 - 1)
        assert ((now["low"] <= truth) & (truth <= now["high"])).mean() >= 2 / 3


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_model_is_audited_again_and_saved_in_todays_format(release, model, tmp_path):
    assert main(["evaluate", f"run={release / model}", f"out={tmp_path / 'once'}", "report=false"]) == 0
    assert main(["evaluate", f"run={tmp_path / 'once'}", f"out={tmp_path / 'twice'}", "report=false"]) == 0
    then, once, twice = (
        cfbench.load(path).forecasts for path in (release / model, tmp_path / "once", tmp_path / "twice")
    )
    pd.testing.assert_frame_equal(once, twice)
    # Format 1's state-space model lost the season in a gap.
    tolerance = 6e-3 if (release.name, model) == ("format_1", "ssm") else 1e-4
    np.testing.assert_allclose(once["q50"], then["q50"], rtol=tolerance)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_every_kind_of_folder_opens_with_its_tables_as_written(release):
    kinds = set()
    for manifest in release.rglob("run.json"):
        folder, loaded = manifest.parent, cfbench.load(manifest.parent)
        kinds.add(json.loads(manifest.read_text())["kind"])
        for path in folder.glob("*.csv"):
            written = pd.read_csv(path, float_precision="round_trip").select_dtypes("number")
            table = getattr(loaded, "table" if path.stem in ("whatif", "results") else path.stem)
            pd.testing.assert_frame_equal(table[written.columns], written, check_exact=True)
    assert kinds == {"audit", "whatif", "discover", "bounds", "study", "report"}
    assert "replicas' range" in repr(cfbench.load(release / "answers/var"))


def test_a_report_sums_an_earlier_audits_total_over_its_series():
    table = pd.DataFrame({"metric": ["effect", "effect_total"], "value": 2.0, "low": 1.0, "high": 3.0})
    assert audit_table(table, 2, series=10)["value"].tolist() == [2, 20]
    assert audit_table(table, 3, series=10).equals(table)
