import sys

import pytest

from cfbench.cli.main import main
from tests.cli.commands import QUICK, ROOT, in_subprocess, train, write_sales

FILE = ["dataset=file", "dataset.horizon=5", "model=seasonal_naive"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["fit"], ["Unknown command 'fit'", "train"]),
        (["train", "model=deepr"], ["Unknown model 'deepr'", "deepar"]),
        (["train", "-m", "model=var,deepr"], ["Unknown model 'deepr'"]),
        (["train", "modle=var"], ["'modle'", "--help"]),
        (["train", "--seed", "1"], ["--seed", "key=value"]),
        (["train", "var"], ["'var'", "key=value"]),
        (["train", "seed=0,1"], ["Add -m"]),
        (["train", "-m", "seed=range(1000000000)"], ["10,000 jobs"]),
        (["train", "-m", "out=a,b"], ["one folder"]),
        (["train", "seed=${nothing}"], ["'nothing'"]),
        (["train", "workers=0"], ["workers must be"]),
        (["train", "dataset=file"], ["dataset.horizon= and dataset.path="]),
        (["train", *FILE, "dataset.path=absent.csv"], ["absent.csv"]),
        (["train", *FILE, "dataset.path=sales.csv", "dataset.horizon=500"], ["horizon", "500"]),
        (["train", *QUICK, "model=var", "out=sales.csv"], ["Cannot write to sales.csv", "out="]),
        (["train", *QUICK, "model=var", "logger=wandb", "logger.mode=loud"], ["logger.mode"]),
        (["train", "--config-dir", "absent"], ["absent is not a folder"]),
        (["train", "--config-dir", ".", "model=broken"], ["not valid YAML", "broken.yaml"]),
        (["train", "--config-dir", ".", "model=lost"], ["Cannot import lost_module.Model"]),
        (["evaluate"], ["Set run="]),
        (["evaluate", "run=model"], ["model is not a run folder"]),
        (["report", "runs=absent"], ["absent is not a folder"]),
        (["report", "runs=model"], ["no finished run"]),
    ],
    ids=lambda words: " ".join(words)[-50:],
)
def test_bad_input_gets_one_short_line_and_writes_nothing(arguments, expected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_sales(tmp_path / "sales.csv")
    (tmp_path / "model").mkdir()
    (tmp_path / "model/broken.yaml").write_text("a: [1")
    (tmp_path / "model/lost.yaml").write_text("_target_: lost_module.Model")
    before = set(tmp_path.rglob("*"))
    assert main(arguments) == 1
    error = capsys.readouterr().err.strip().splitlines()[-1]
    assert error.startswith("Error: ") and len(error) < 300
    assert all(part in error for part in expected), error
    assert set(tmp_path.rglob("*")) == before


def test_a_loss_that_turns_nan_says_what_to_do_and_frees_its_folder(tmp_path, capsys):
    arguments = ["model=deepar", "trainer.max_steps=10", f"out={tmp_path}"]
    assert train(*arguments, "trainer.learning_rate=1e30") == 1
    error = capsys.readouterr().err
    assert "NaN" in error and "Lower trainer.learning_rate" in error
    assert "Error executing job" not in error and "Traceback" not in error
    assert train(*arguments) == 0


@pytest.mark.parametrize(("script", "argument"), [("train.py", "model=deepr"), ("evaluate.py", "run=absent")])
def test_the_scripts_print_only_the_error(script, argument, tmp_path):
    done = in_subprocess(sys.executable, ROOT / script, argument, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("Error: ") and done.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())
