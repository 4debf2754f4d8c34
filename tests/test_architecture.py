"""The rules of docs/architecture.md that import-linter cannot state, and its recipe for adding things."""

import ast
import re
import sys
from collections import Counter

import pandas as pd
import pytest

from tests.cli.commands import CFBENCH, in_subprocess
from tests.manual import ROOT

FOLDERS = ("cfbench", "benchmarks", "examples", "tests")
TREES = {path: ast.parse(path.read_text()) for name in FOLDERS for path in (ROOT / name).rglob("*.py")}


def imported(node):
    if isinstance(node, ast.ImportFrom):
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def test_no_private_name_of_a_library_is_imported():
    names = {name for tree in TREES.values() for node in ast.walk(tree) for name in imported(node)}
    assert "hydra.compose" in names
    assert not [name for name in names if re.search(r"\._(?!_)", name) and not name.startswith(FOLDERS)]


def test_each_public_name_can_be_the_first_one_imported():
    program = """
import importlib, sys
for name in importlib.import_module("cfbench").__all__:
    for module in [module for module in sys.modules if module.startswith("cfbench")]:
        del sys.modules[module]
    getattr(importlib.import_module("cfbench"), name)
"""
    done = in_subprocess(sys.executable, "-c", program)
    assert done.returncode == 0, done.stderr


def test_a_name_stands_for_one_class():
    source = [tree for path, tree in TREES.items() if path.is_relative_to(ROOT / "cfbench")]
    counts = Counter(
        node.name.lstrip("_") for tree in source for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert counts["Panel"] == 1 and not [name for name, count in counts.items() if count > 1]


def test_a_model_a_dataset_an_intervention_and_a_metric_are_added_as_the_page_says(tmp_path):
    page = (ROOT / "docs/architecture.md").read_text()
    files = re.findall(r"^```\w+\n# (\S+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert sorted(name.rpartition(".")[2] for name, _ in files) == ["py"] * 4 + ["yaml"] * 4
    for name, text in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (command,) = re.findall(r"^    cfbench (train --config-dir .*)", page, re.MULTILINE)
    done = in_subprocess(CFBENCH, *command.replace("'", "").split(), "out=run", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    bias = pd.read_csv(tmp_path / "run/results.csv").query("metric == 'bias'")["value"]
    # The last value of a line of slope 2 lies 2, 4 and 6 below the next three.
    assert bias.tolist() == pytest.approx([-4])
    forecasts = pd.read_parquet(tmp_path / "run/forecasts.parquet")
    assert (forecasts.loc[forecasts["condition"] == "stockout", "mean"] == 0).all()
    assert "bias" in (tmp_path / "run/report.html").read_text()
