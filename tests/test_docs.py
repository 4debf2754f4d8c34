"""The manual's examples run, its commands are valid, and its links lead somewhere."""

import re
import shlex

import pytest
import yaml

from tests.manual import ROOT, composes, run_python

FROZEN = yaml.safe_load((ROOT / "tests/released/b8b6d56.yaml").read_text())
RELEASED = {block for page in FROZEN.values() for block in page.get("python", ())}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("datasets/*.md"))]
PYTHON = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^ *(?:cfbench (\w+)|python (train|evaluate)\.py)( .*)?$", re.MULTILINE)
CODE = re.compile(r"^```.*?^```|^    .*?$", re.MULTILINE | re.DOTALL)


def pages_with(pattern):
    return pytest.mark.parametrize(
        "page", [p for p in PAGES if re.search(pattern, p.read_text())], ids=lambda p: p.stem
    )


# A page whose examples are all the last release's is run with those.
@pytest.mark.parametrize(
    "page", [p for p in PAGES if set(PYTHON.findall(p.read_text())) - RELEASED], ids=lambda p: p.stem
)
def test_the_python_examples_run(page, request):
    run_python(PYTHON.findall(page.read_text()), request)


def test_the_readme_audits_a_users_model_in_under_ten_lines():
    (block,) = PYTHON.findall((ROOT / "README.md").read_text())
    assert "cfbench.audit(" in block and len(block.splitlines()) < 10


@pages_with(COMMAND)
def test_the_commands_name_settings_that_exist(page):
    for command, script, line in COMMAND.findall(
        "\n".join(CODE.findall(page.read_text().replace("\\\n", "")))
    ):
        assert "--config-dir" in line or composes(command or script, *shlex.split(line, comments=True))


@pages_with(r"\]\((?!http)")
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", CODE.sub("", page.read_text())):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], anchor
