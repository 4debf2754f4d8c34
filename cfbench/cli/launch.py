"""A command line becomes one job or a sweep. A command gets its settings as plain values."""

from __future__ import annotations

from collections.abc import Sequence

from hydra.core.utils import env_override
from omegaconf import DictConfig

from cfbench.cli.compose import (
    as_yaml,
    compose_jobs,
    composed,
    hydra_for,
    is_sweep,
    parse,
    settings_of,
    short_errors,
)
from cfbench.cli.execute import execute
from cfbench.cli.overrides import literal, quoted
from cfbench.errors import InputError


def launch(command: str, arguments: Sequence[str]) -> None:
    flags = parse(command, arguments)
    overrides = [quoted(argument, flags.multirun) for argument in flags.overrides]
    with hydra_for(command, flags.config_dir):
        with short_errors(command):
            if flags.cfg:
                config = composed(flags.config_name, overrides)
                return print(as_yaml(config, flags.cfg, flags.package, flags.resolve), end="")
            configs = compose_jobs(flags.config_name, overrides, flags.multirun)
            sweeping = flags.multirun or is_sweep(configs[0])
            if folder := _hydra_folder(configs[0], sweeping):
                configs = compose_jobs(
                    flags.config_name, [*overrides, f"out={literal(folder)}"], flags.multirun
                )
            settings = settings_of(configs[0])
        if sweeping:
            from cfbench.cli.sweep import sweep

            return sweep(command, configs)
    with env_override(configs[0].hydra.job.env_set):
        execute(command, settings)


def _hydra_folder(config: DictConfig, sweeping: bool) -> str:
    """The output folder as Hydra's users name it, if they did."""
    out, key = settings_of(config)["out"], "sweep" if sweeping else "run"
    if sweeping and config.hydra.sweep.subdir != ".":
        raise InputError(
            "A job's folder is named by its settings, so that a sweep can resume. Drop hydra.sweep.subdir."
        )
    if (folder := config.hydra[key].dir) and out and folder != out:
        raise InputError(f"out={out} and hydra.{key}.dir={folder} name two folders. Give one of them.")
    return folder
