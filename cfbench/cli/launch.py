"""Hydra composes a command's settings; the command gets them as plain values."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, cast
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cfbench.cli.overrides import quoted
from cfbench.errors import InputError

Settings = dict[str, Any]


def launch(command: str, arguments: Sequence[str]) -> None:
    sweeping = "-m" in arguments or "--multirun" in arguments
    argv = [f"cfbench {command}", *(quoted(argument, sweeping) for argument in arguments)]
    # Hydra reads both from the process; without the variable it prints an error and exits by itself.
    with patch.object(sys, "argv", argv), patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
        try:
            hydra.main("pkg://cfbench.conf", command, version_base="1.3")(_task(command))()
        except MissingConfigException as error:
            group, _, name = (error.missing_cfg_file or "").rpartition("/")
            raise InputError(
                f"Unknown {group} {name!r}. Choose from {', '.join(error.options or [])}."
            ) from error
        except (HydraException, OmegaConfBaseException) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise InputError(f"{cause}. `cfbench {command} --help` lists the settings.") from error


def _task(command: str) -> Any:
    def task(config: DictConfig) -> None:
        _run_job(command, config)

    return task


def _run_job(command: str, config: DictConfig) -> None:
    if missing := sorted(OmegaConf.missing_keys(config)):
        raise InputError(f"Set {' and '.join(f'{key}=' for key in missing)} on the command line.")
    settings = cast(Settings, OmegaConf.to_container(config, resolve=True))

    from cfbench import pool
    from cfbench.cli.terminal import progress_bars
    from cfbench.runs.folder import settings_hash, slug

    hydra_config = HydraConfig.get()
    if hydra_config.mode == RunMode.MULTIRUN and settings["out"]:
        settings["out"] = str(
            Path(settings["out"], slug(settings.get("name", command), settings_hash(settings)))
        )
    with pool.workers(settings["workers"]), progress_bars():
        import_module(f"cfbench.cli.{command}").run(settings)
