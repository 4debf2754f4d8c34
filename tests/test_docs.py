"""The manual's examples run, its commands are valid, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from cfbench.cli.compose import compose_jobs, hydra_for, parse
from cfbench.cli.overrides import quoted
from cfbench.models.neural.forecaster import Neural

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("datasets/*.md"))]
PYTHON = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^ *(?:cfbench (\w+)|python (train|evaluate)\.py)( .*)?$", re.MULTILINE)
CODE = re.compile(r"^```.*?^```|^    .*?$", re.MULTILINE | re.DOTALL)


def pages_with(pattern):
    return pytest.mark.parametrize(
        "page", [p for p in PAGES if re.search(pattern, p.read_text())], ids=lambda p: p.stem
    )


@pages_with(PYTHON)
def test_the_python_examples_run(page, request, tmp_path, monkeypatch, capsys):
    if "orange_juice" in page.read_text():
        juice = request.getfixturevalue("data_dir") / "retail/orange_juice.csv.gz"
        (tmp_path / juice.name).symlink_to(juice)
    (tmp_path / "datasets").symlink_to(ROOT / "datasets")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Neural, "most_steps", 5)
    names = {"__name__": "example"}
    for block in PYTHON.findall(page.read_text()):
        exec(compile(block, page.name, "exec"), names)
        assert "print(" not in block or capsys.readouterr().out


def test_the_readme_audits_a_users_model_in_under_ten_lines():
    (block,) = PYTHON.findall((ROOT / "README.md").read_text())
    assert "cfbench.audit(" in block and len(block.splitlines()) < 10


@pages_with(COMMAND)
def test_the_commands_name_settings_that_exist(page):
    for command, script, line in COMMAND.findall(
        "\n".join(CODE.findall(page.read_text().replace("\\\n", "")))
    ):
        flags = parse(command or script, shlex.split(line, comments=True))
        if flags.config_dir is None:
            overrides = [quoted(argument, flags.multirun) for argument in flags.overrides]
            with hydra_for(command or script):
                assert compose_jobs(command or script, overrides, flags.multirun)


@pages_with(r"\]\((?!http)")
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", CODE.sub("", page.read_text())):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], anchor
