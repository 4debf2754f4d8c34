"""Running the examples of a manual."""

from pathlib import Path

from cfbench.cli.compose import compose_jobs, hydra_for, parse
from cfbench.cli.overrides import quoted
from cfbench.models.neural.forecaster import Neural
from cfbench.models.neural.published.forecaster import PublishedNetwork

ROOT = Path(__file__).parents[1]


def composes(command, *arguments):
    flags = parse(command, arguments)
    overrides = [quoted(argument, flags.multirun) for argument in flags.overrides]
    with hydra_for(command, flags.config_dir):
        return compose_jobs(command, overrides, flags.multirun)


def run_python(blocks, request):
    """In order and in one namespace, with short trainings. A block that prints must say something."""
    folder, monkeypatch, capsys = map(request.getfixturevalue, ("tmp_path", "monkeypatch", "capsys"))
    if any("orange_juice" in block for block in blocks):
        juice = request.getfixturevalue("data_dir") / "retail/orange_juice.csv.gz"
        (folder / juice.name).symlink_to(juice)
    (folder / "datasets").symlink_to(ROOT / "datasets")
    monkeypatch.chdir(folder)
    monkeypatch.setattr(Neural, "most_steps", 5)
    monkeypatch.setattr(PublishedNetwork, "most_steps", 5)
    names = {"__name__": "example"}
    for block in blocks:
        exec(compile(block, "example", "exec"), names)
        assert "print(" not in block or capsys.readouterr().out
