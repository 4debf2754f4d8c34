"""A command line becomes one job or a sweep. A command gets its settings as plain values."""

from __future__ import annotations

from collections.abc import Sequence

from hydra.core.utils import env_override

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
from cfbench.cli.overrides import quoted


def launch(command: str, arguments: Sequence[str]) -> None:
    flags = parse(command, arguments)
    overrides = [quoted(argument, flags.multirun) for argument in flags.overrides]
    with hydra_for(command, flags.config_dir):
        with short_errors(command):
            if flags.cfg:
                config = composed(flags.config_name, overrides)
                return print(as_yaml(config, flags.cfg, flags.package, flags.resolve), end="")
            configs = compose_jobs(flags.config_name, overrides, flags.multirun)
            settings = settings_of(configs[0])
        if flags.multirun or is_sweep(configs[0]):
            from cfbench.cli.sweep import sweep

            return sweep(command, configs)
    with env_override(configs[0].hydra.job.env_set):
        execute(command, settings)
