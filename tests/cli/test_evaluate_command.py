import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml

from cfbench.cli.main import main
from cfbench.runs.settings import settings_hash
from tests.cli.commands import CFBENCH, contents, in_subprocess, numbers, own_project, train


def evaluate(run, out, *arguments):
    return main(["evaluate", f"run={run}", f"out={out}", "report=false", "workers=1", *arguments])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    assert train("model=deepar", "trainer.max_steps=3", "seed=5", f"out={folder}") == 0
    return folder


def test_the_same_audit_gives_the_same_numbers(trained, tmp_path):
    before = contents(trained)
    assert evaluate(trained, tmp_path) == 0
    assert numbers(tmp_path) == {
        name: bits for name, bits in numbers(trained).items() if name != "losses.csv"
    }
    assert contents(trained) == before


def test_another_audit_uses_the_saved_weights_and_data(trained, tmp_path):
    assert evaluate(trained, tmp_path, "intervention=[within_ts]", "samples=30", "seed=6") == 0
    first, again = (pd.read_csv(folder / "results.csv") for folder in (trained, tmp_path))
    assert set(again["condition"]) == {"observational", "within_ts"}
    assert "causal_rmse" in set(again["metric"])  # the simulator ran with the training's seed
    assert first["value"][0] != again["value"][0]
    assert (trained / "checkpoints/replicas.pt").read_bytes() == (
        tmp_path / "checkpoints/replicas.pt"
    ).read_bytes()


def test_a_run_is_not_evaluated_into_itself(trained, capsys):
    before = contents(trained)
    assert evaluate(trained, trained) == 1
    assert "Nothing was overwritten" in capsys.readouterr().err and contents(trained) == before


@pytest.fixture
def strangers(trained, tmp_path):
    """A run from somebody else, whose checksums prove nothing."""
    folder = shutil.copytree(trained, tmp_path / "run")
    manifest = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps({**manifest, "checksums": {}}))
    return folder


def change_config(folder, **changes):
    config = yaml.safe_load((folder / "config.yaml").read_text()) | changes
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    manifest = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps({**manifest, "settings": settings_hash(config)}))


@pytest.mark.parametrize("place", ["model", "dataset", "intervention", "metric", "argument"])
def test_code_that_only_the_saved_config_names_is_not_run(strangers, tmp_path, place, capsys):
    call = {"_target_": "os.makedirs", "name": str(tmp_path / "ran")}
    changes = {
        "argument": {"model": {"_target_": "cfbench.DeepAR", "width": call}},
        "intervention": {"intervention": {"mine": call}},
        "metric": {"metric": {"mine": call}},
    }
    change_config(strangers, trust=["os.makedirs"], **changes.get(place, {place: call}))
    assert evaluate(strangers, tmp_path / "out") == 1
    assert "trust=[os.makedirs]" in capsys.readouterr().err and not (tmp_path / "ran").exists()


def test_a_saved_config_chooses_no_logger_and_no_folder(strangers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    change_config(strangers, logger={"_target_": "os.makedirs", "name": "ran"}, out="theirs", name="../up")
    assert main(["evaluate", f"run={strangers}", "report=false"]) == 0
    assert {path.name for path in tmp_path.iterdir()} == {"run", "outputs"}


def test_a_python_tag_in_the_config_is_not_run(strangers, tmp_path, capsys):
    (strangers / "config.yaml").write_text(f"model: !!python/object/apply:os.makedirs [{tmp_path / 'ran'}]")
    assert evaluate(strangers, tmp_path / "out") == 1
    assert "config.yaml is missing or damaged" in capsys.readouterr().err and not (tmp_path / "ran").exists()


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.mkdir, (self.path,)


@pytest.mark.parametrize("name", ["checkpoints/replicas.pt", "data.pt"])
def test_a_pickle_in_place_of_tensors_is_not_run(strangers, tmp_path, name, capsys):
    torch.save([MakesAFolder(tmp_path / "ran")], strangers / name)
    assert evaluate(strangers, tmp_path / "out") == 1
    assert "other than tensors" in capsys.readouterr().err and not (tmp_path / "ran").exists()
    torch.load(strangers / name, weights_only=False)
    assert (tmp_path / "ran").exists()  # so it would have run


@pytest.mark.parametrize("name", ["config.yaml", "run.json", "checkpoints/replicas.pt", "data.pt"])
def test_a_file_that_was_cut_short_is_named(trained, tmp_path, name, capsys):
    path = shutil.copytree(trained, tmp_path / "run") / name
    path.write_bytes(path.read_bytes()[:40])
    assert evaluate(tmp_path / "run", tmp_path / "out") == 1
    assert f"{name} is missing or damaged" in capsys.readouterr().err


def test_python_files_in_a_run_folder_are_not_imported_from_inside_it(strangers, tmp_path):
    for optional_import in ("bottleneck", "numexpr", "zstandard", "dill", "opt_einsum", "org"):
        (strangers / f"{optional_import}.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    done = in_subprocess(
        CFBENCH, "evaluate", "run=.", f"out={tmp_path / 'out'}", "report=false", cwd=strangers
    )
    assert done.returncode == 0 and not (tmp_path / "ran").exists()


def test_a_users_own_network_is_loaded_once_it_is_named_again(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(own_project(tmp_path))
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert train("--config-dir", "conf", "model=own", "trainer.max_steps=3", "out=run") == 0
    assert evaluate("run", "again") == 1
    assert "trust=[own_models.Network]" in capsys.readouterr().err
    assert evaluate("run", "again", "trust=[own_models.Network]") == 0
    assert numbers(tmp_path / "again")["results.csv"] == numbers(tmp_path / "run")["results.csv"]
