"""The one job path: Python's `out=` and `evaluate` do what the commands do."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

import cfbench
from cfbench import specs
from cfbench.cli.main import main
from cfbench.errors import InputError
from cfbench.evaluation.metrics import CausalError
from tests.cli.commands import write_sales

SIZES = {"series": 4, "length": 120}
CUT = [{"column": "price", "op": "multiply", "value": 0.9}]


def test_python_and_the_command_line_write_the_same_run(tmp_path):
    audit = cfbench.audit(cfbench.VAR(), cfbench.Demand(**SIZES), name="var", out=tmp_path / "python")
    sizes = [f"dataset.{key}={value}" for key, value in SIZES.items()]
    assert (
        main(["train", "model=var", "dataset=demand", *sizes, "report=false", f"out={tmp_path / 'typed'}"])
        == 0
    )
    assert (audit.path / "results.csv").read_bytes() == (tmp_path / "typed/results.csv").read_bytes()
    configs = [cfbench.load(tmp_path / name).config for name in ("python", "typed")]
    assert configs[0]["model"] == configs[1]["model"] and configs[0]["chosen"] == configs[1]["chosen"]


def test_a_finished_folder_is_read_and_still_answers(tmp_path, monkeypatch):
    first = cfbench.audit(cfbench.VAR(), cfbench.Demand(**SIZES), out=tmp_path / "run")
    monkeypatch.setattr(cfbench.VAR, "fit", None)
    again = cfbench.audit(cfbench.VAR(), cfbench.Demand(**SIZES), out=tmp_path / "run")
    answer = cfbench.whatif(again, CUT, out=tmp_path / "answer")
    pd.testing.assert_frame_equal(answer.table, cfbench.whatif(first, CUT).table)
    assert cfbench.load(answer.path).table["effect"].tolist() == answer.table["effect"].tolist()
    evaluated = cfbench.evaluate(
        tmp_path / "run", interventions=["within_ts"], metrics={"causal": CausalError(estimate=False)}
    )
    assert set(evaluated.table["condition"]) == {"observational", "within_ts"}
    assert evaluated.value("causal_rmse", "within_ts") == first.value("causal_rmse", "within_ts")


def test_a_folder_never_stands_in_for_another_function_of_the_same_name(tmp_path):
    def audit(steps):
        return cfbench.audit(
            lambda history, horizon: history[:, -steps:][:, :horizon], "demand", out=tmp_path
        )

    audit(20)
    with pytest.raises(InputError, match="cannot resume"):
        audit(30)


def test_the_config_shows_what_was_chosen(tmp_path):
    data = cfbench.Demand(**SIZES)
    chosen = cfbench.audit(cfbench.VAR(), data, out=tmp_path).config["chosen"]["model"]
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["chosen"]["model"] == chosen
    assert chosen["log"] is True
    fixed = cfbench.VAR(**{key: chosen[key] for key in ("order", "difference", "penalty", "hedge", "log")})
    assert cfbench.audit(fixed, data).value("mase") == pytest.approx(
        cfbench.load(tmp_path).results.value("mase")
    )


@pytest.mark.parametrize("text", ["${oc.env:HOME}", "a ${b}", "???", "\\${x}"])
def test_text_in_a_saved_config_is_never_interpolated(text):
    assert (
        specs.build({"_target_": "cfbench.Change", "op": "set", "size": 1, "column": text}, ()).column == text
    )


def test_an_earlier_release_s_sweep_keeps_its_finished_jobs(tmp_path, monkeypatch, capsys):
    shutil.copytree(
        Path(__file__).parents[1] / "runs/format_2/var", tmp_path / "sweep/var-sales-seed0-0123456789ab"
    )
    monkeypatch.chdir(tmp_path)
    write_sales(tmp_path / "sales.csv")
    data = [
        "dataset=file",
        "dataset.path=sales.csv",
        "dataset.horizon=3",
        "trainer.max_steps=20",
        "samples=8",
    ]
    job = ["model=var", "model.penalty=1", *data, "intervention=[within_ts]", "report=false"]
    assert main(["train", "-m", *job, "seed=0,1", "out=sweep"]) == 0
    assert capsys.readouterr().out.count("already finished") == 1
    assert len(list(tmp_path.glob("sweep/*/run.json"))) == 2
