import pkgutil
import re
import sys
from importlib import resources

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from cfbench import specs
from cfbench.cli.compose import compose_jobs, hydra_for, settings_of
from cfbench.cli.main import main, options
from cfbench.cli.overrides import INTERPOLATION, quoted
from tests.cli.commands import in_subprocess

CONF = resources.files("cfbench.conf")
COMMANDS = [name for name in options("") if name != "common"]
GROUPS = sorted(path.name for path in CONF.iterdir() if options(path.name))


def composed(command, *arguments, sweeping=False):
    with hydra_for(command):
        jobs = compose_jobs(command, [quoted(a, sweeping) for a in arguments], sweeping)
        return [settings_of(job) for job in jobs]


def command_with(group):
    return next(c for c in COMMANDS if re.search(rf"- {group}:", (CONF / f"{c}.yaml").read_text()))


@pytest.mark.parametrize(
    ("command", "overrides"),
    [(command, []) for command in COMMANDS]
    + [(None, [f"{group}={name}"]) for group in GROUPS for name in options(group)],
    ids=str,
)
def test_every_config_composes_and_names_code_that_exists(command, overrides):
    command = command or command_with(overrides[0].partition("=")[0])
    with hydra_for(command):
        config = compose_jobs(command, overrides, sweeping=False)[-1]
        for key in OmegaConf.missing_keys(
            OmegaConf.masked_copy(config, list(config.keys() - {"hydra", "name"}))
        ):
            OmegaConf.update(config, key, 1)
        settings = settings_of(config)
    assert {"out", "workers"} <= settings.keys()
    assert all(callable(pkgutil.resolve_name(target)) for target in specs.targets(settings))


def test_the_papers_experiment_pins_every_setting_and_runs_gluonts_on_m4_alone():
    jobs = composed("train", "experiment=paper", "seed=0")
    assert len(jobs) == 20 and {j["dataset"]["name"] for j in jobs if "gluonts" in j["name"]} == {"m4_hourly"}
    for job in jobs:
        pinned = yaml.safe_load((CONF / "pinned/paper" / f"{job['name']}.yaml").read_text())
        assert job["model"].keys() - {"_target_", "estimator"} == pinned.get("model", {}).keys()
        job["model"].pop("log", None)  # like `target: auto`, it differs between the datasets
        assert None not in [*job["model"].values(), *job["trainer"].values()]
    (job,) = composed(
        "train", "experiment=paper", "seed=0", "dataset=ar", "model=gluonts_deepar", "trainer.max_steps=3"
    )
    assert job["trainer"]["max_steps"] == 3


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_every_setting(command, capsys):
    assert main([command, "--help"]) == 0
    text = capsys.readouterr().out
    own = OmegaConf.to_container(OmegaConf.create((CONF / f"{command}.yaml").read_text()))
    assert all(f"  {key}:" in text for key in own.keys() - {"defaults", "hydra"} | {"out"})


def test_help_lists_the_settings_of_a_choice(capsys):
    main(["train", "dataset=file", "--help"])
    assert "dataset.horizon:" in capsys.readouterr().out


def test_help_loads_no_heavy_library():
    code = "import sys; from cfbench.cli.main import main; main(['train', '-h']); print(*sys.modules)"
    loaded = in_subprocess(sys.executable, "-c", code).stdout.splitlines()[-1].split()
    assert "cfbench.cli.main" in loaded and not {"torch", "pandas", "hydra"} & set(loaded)


def test_cfg_prints_the_settings_and_runs_nothing(tmp_path, capsys):
    assert main(["train", "seed=7", "--cfg", "job", f"out={tmp_path}"]) == 0
    assert "seed: 7" in capsys.readouterr().out and not list(tmp_path.iterdir())


def plain_text(text):
    """What Hydra's own syntax keeps for itself: quotes, lists, interpolations and null."""
    return text[0] not in "'\"[" and not INTERPOLATION.search(text) and text not in ("null", "???")


@given(st.text(st.sampled_from("aü1_ .,:=()[]{}$\\'\"~*#/"), min_size=1, max_size=8).filter(plain_text))
@example("Zürich.csv")
@example("sales (1).csv")
@example("~/x")
@example("2024_01")
@example("C:\\data\\")
@example("a${b")
def test_a_path_arrives_as_typed(text):
    assert composed("report", f"runs={text}")[0]["runs"] == text


def test_commas_separate_values_only_in_a_sweep_and_never_in_a_file_that_exists(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c,d").touch()
    assert [job["runs"] for job in composed("report", "runs=a b,01", sweeping=True)] == ["a b", "01"]
    assert [job["runs"] for job in composed("report", "runs=c,d", sweeping=True)] == ["c,d"]


def test_column_names_stay_text():
    [job] = composed(
        "train", "dataset=file", "dataset.path=f", "dataset.horizon=1", "dataset.known=[01, Preis €]"
    )
    assert job["dataset"]["known"] == ["01", "Preis €"]
