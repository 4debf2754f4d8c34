"""From a command line to the config of each of its jobs, composed by Hydra."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import compose, initialize_config_module
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cfbench.cli.study_overrides import for_the_study
from cfbench.errors import InputError

Settings = dict[str, Any]
MOST_JOBS = 10_000


def parse(command: str, arguments: Sequence[str]) -> argparse.Namespace:
    """Hydra's flags, except those that would replace cfbench's configs or unpickle a file."""
    parser = argparse.ArgumentParser(f"cfbench {command}", add_help=False)
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir", type=Path)
    parser.add_argument("-cn", "--config-name", default=command)
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"])
    parser.add_argument("-p", "--package")
    parser.add_argument("--resolve", action="store_true")
    flags, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown:
        raise InputError(f"Unknown option {unknown[0]}. Settings are written key=value, without dashes.")
    return flags


_own_configs: ContextVar[Path | None] = ContextVar("own configs", default=None)


class OwnConfigsFirst(SearchPathPlugin):
    """Hydra's `--config-dir` would come after cfbench's configs, so a user's files could not replace them."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if folder := _own_configs.get():
            search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="main"))


@contextmanager
def hydra_for(command: str, config_dir: Path | None = None) -> Iterator[None]:
    """Inside, Hydra composes from `config_dir` and cfbench's configs."""
    if config_dir is not None and not config_dir.expanduser().is_dir():
        raise InputError(f"--config-dir {config_dir} is not a folder.")
    Plugins.instance().register(OwnConfigsFirst)
    token = _own_configs.set(config_dir and config_dir.expanduser().resolve())
    try:
        with initialize_config_module("cfbench.conf", f"cfbench-{command}", version_base="1.3"):
            yield
    finally:
        _own_configs.reset(token)


@contextmanager
def short_errors(command: str) -> Iterator[None]:
    advice = f"`cfbench {command} --help` lists the settings."
    try:
        yield
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        choices = f"Choose from {', '.join(error.options)}." if error.options else advice
        raise InputError(f"Unknown {group or 'config'} {name!r}. {choices}") from error
    except OverrideParseException as error:
        raise InputError(
            f"Cannot read {error.override!r}. Write key=value, and put quotes around a value with signs."
        ) from error
    except yaml.MarkedYAMLError as error:
        raise InputError(
            f"A config is not valid YAML: {error.problem} {str(error.problem_mark).strip()}"
        ) from error
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(f"{_first_line(error) or _first_line(error.__cause__)}. {advice}") from error


def _first_line(error: BaseException | None) -> str:
    return str(error).partition("\n")[0].rstrip(".")


def composed(config_name: str, overrides: Sequence[str]) -> DictConfig:
    """With Hydra's own part."""
    return compose(config_name, list(overrides), return_hydra_config=True)


def as_yaml(config: DictConfig, part: str, package: str | None, resolve: bool) -> str:
    """What `--cfg PART --package PACKAGE --resolve` prints."""
    HydraConfig.instance().set_config(config)
    keys = [str(key) for key in config if part == "all" or (key == "hydra") == (part == "hydra")]
    path = package if package and package != "_global_" else ""
    if (node := OmegaConf.select(OmegaConf.masked_copy(config, keys), path)) is None:
        raise InputError(f"The config has no {package!r}.")
    return OmegaConf.to_yaml(node, resolve=resolve) if OmegaConf.is_config(node) else f"{node}\n"


def compose_jobs(config_name: str, overrides: Sequence[str], sweeping: bool) -> list[DictConfig]:
    """A config for each combination of the values on the command line and in `hydra.sweeper.params`."""
    parser = OverridesParser.create(GlobalHydra.instance().config_loader())
    given = parser.parse_overrides(list(overrides))

    jobs = []
    for lines in _combinations(given):
        config = composed(config_name, lines)
        if added := for_the_study(config, lines):
            lines = (*lines, *added)
            config = composed(config_name, lines)
        if not (sweeping or is_sweep(config)) and (lists := [o for o in given if o.is_sweep_override()]):
            raise InputError(f"{lists[0].input_line} lists several values. Add -m to run each of them.")
        if not config.hydra.sweeper._target_.endswith(".BasicSweeper"):
            raise InputError("cfbench sweeps over listed values; it has no objective for another sweeper.")
        params = config.hydra.sweeper.params or {}
        own = parser.parse_overrides([f"{key}={values}" for key, values in params.items()])
        own = [override for override in own if override.key_or_group not in {o.key_or_group for o in given}]
        wanted = (more for more in _combinations(own) if _is_paired(more, lines, config.get("only_with", {})))
        jobs += [composed(config_name, [*more, *lines]) for more in wanted] if own else [config]
    return jobs


def _is_paired(listed: Sequence[str], typed: Sequence[str], only_with: Mapping[str, str]) -> bool:
    """An experiment may list a value, such as a slow model, for use with one other value alone."""
    return all(only_with[line] in (*listed, *typed) for line in listed if line in only_with)


def is_sweep(config: DictConfig) -> bool:
    """Whether a config asks for a sweep by itself, as an experiment may."""
    return config.hydra.mode == RunMode.MULTIRUN or bool(config.hydra.sweeper.get("params"))


def _combinations(overrides: Sequence[Override]) -> list[tuple[str, ...]]:
    def choices(override: Override) -> Iterator[str]:
        if override.is_sweep_override():
            return (f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator())
        return iter([cast(str, override.input_line)])

    product = itertools.product(*(itertools.islice(choices(o), MOST_JOBS + 1) for o in overrides))
    combinations = list(itertools.islice(product, MOST_JOBS + 1))
    if not 0 < len(combinations) <= MOST_JOBS:
        raise InputError(f"A sweep must have between 1 and {MOST_JOBS:,} jobs.")
    return combinations


def settings_of(config: DictConfig) -> Settings:
    """A job's config as plain values, with interpolations resolved and without Hydra's own part."""
    HydraConfig.instance().set_config(config)
    return plain(config)


def plain(config: DictConfig) -> Settings:
    config = OmegaConf.masked_copy(config, [str(key) for key in config if key not in ("hydra", "only_with")])
    if missing := sorted(OmegaConf.missing_keys(config)):
        raise InputError(f"Set {' and '.join(f'{key}=' for key in missing)} on the command line.")
    return cast(Settings, OmegaConf.to_container(config, resolve=True))
