"""What a release's manual shows goes on working: its commands compose, and all that can run here does."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from cfbench.cli.main import main
from tests.cli.commands import write_sales
from tests.manual import ROOT, composes, run_python

PAGES = yaml.safe_load(Path(__file__).with_name("b8b6d56.yaml").read_text())
OWN_PROJECT = {
    "conf/model/mine.yaml": "_target_: cfbench.Neural\n"
    "network: {_target_: my_networks.Mixer, _partial_: true}",
    "conf/experiment/compare.yaml": "# @package _global_\n"
    "hydra: {sweeper: {params: {model: 'mine,deepar', seed: '0,1,2'}}}\n",
    "cut.csv": "unique_id,column,start,end,op,value\n,price,2025-02-04,2025-02-10,multiply,0.9\n",
    "raise_rate.csv": "unique_id,column,start,end,op,value\nrate,,,,add,1\n",
}
NEEDS_A_DOWNLOAD_OR_AN_ACCOUNT = "m4|experiment=(paper|inflation)|wandb"
# What makes a command small, by the first pattern that it matches.
SMALL = {
    "bounds": "processes=30 formats=[]",
    "experiment=discovery": "study.sizes=[60] study.systems=1 study.variables=3 study.nowcast_rows=2",
    "experiment=validity": "study.sizes.series=12 study.sizes.windows=1 study.max_steps=2 study.samples=4 "
    "~study.models.wavenet ~study.models.transformer ~study.simulators.time_varying",
    "train.*dataset=file": "trainer.max_steps=2 samples=4 report=false",
    "train": "trainer.max_steps=2 samples=4 report=false dataset.series=4",
    "discover": "report=false",
    "": "",
}


def pages_with(key):
    return pytest.mark.parametrize("page", [page for page in PAGES if key in PAGES[page]])


def arguments(line):
    program, *rest = shlex.split(line, comments=True)
    return rest if program == "cfbench" else [rest[0].removesuffix(".py"), *rest[1:]]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The files that the manual's commands take for granted."""
    for name, text in OWN_PROJECT.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "my_networks.py").write_text((ROOT / "examples/own_network.py").read_text() + "Mixer = MLP\n")
    (tmp_path / "datasets").symlink_to(ROOT / "datasets")
    (tmp_path / "DIR").mkdir()
    shutil.copytree(ROOT / "tests/runs/format_2/var", tmp_path / "DIR/var")
    write_sales(tmp_path / "sales.csv")
    random, quarters = np.random.default_rng(0), pd.date_range("1960", periods=100, freq="QS", name="date")
    macro = pd.DataFrame(5 + random.normal(size=(100, 3)), quarters, ["gdp", "rate", "jobs"])
    macro.to_csv(tmp_path / "macro.csv")
    sales = pd.read_csv(ROOT / "datasets/example_sales.csv").rename(columns={"promo": "deal"})
    sales.assign(feature=random.integers(2, size=len(sales))).to_csv(
        tmp_path / "orange_juice.csv.gz", index=False
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pages_with("commands")
def test_the_commands_compose_and_run(page, project, capsys):
    for line in PAGES[page]["commands"]:
        assert composes(*arguments(line))
        if not re.search(NEEDS_A_DOWNLOAD_OR_AN_ACCOUNT, line):
            small = next(settings for pattern, settings in SMALL.items() if re.search(pattern, line))
            assert main([*arguments(line), *small.split()]) == 0, f"{line}: {capsys.readouterr().err}"


@pages_with("python")
def test_the_python_examples_run(page, request):
    run_python(PAGES[page]["python"], request)
