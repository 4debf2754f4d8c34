"""From whatever a user gives as data to a `Dataset`."""

from __future__ import annotations

import os
from dataclasses import fields, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from cfbench import specs
from cfbench.data.limits import require_windows
from cfbench.data.readers import Layout, read_panel
from cfbench.data.task import Dataset
from cfbench.data.windows import hold_out
from cfbench.errors import InputError, some_of


def named(name: Any, horizon: int | None, windows: int | None) -> Any:
    """The dataset that `dataset=` knows by this name. Anything else, such as a path, stays as it is."""
    if not isinstance(name, str):
        return name
    presets = {
        file.name.removesuffix(".yaml"): file for file in (files("cfbench.conf") / "dataset").iterdir()
    }
    if name == "file" or name not in presets or Path(name).is_file():
        return name
    sizes = {key: size for key, size in (("horizon", horizon), ("windows", windows)) if size is not None}
    preset = OmegaConf.merge(OmegaConf.create(presets[name].read_text()), sizes)
    return specs.build(OmegaConf.to_container(preset, resolve=True))


def as_dataset(
    data: Any, horizon: int | None, windows: int | None, seed: int, layout: dict[str, Any]
) -> Dataset:
    if unknown := [key for key in layout if key not in {field.name for field in fields(Layout)}]:
        raise InputError(f"There is no argument {some_of(unknown)}.")
    if isinstance(data, Dataset) or callable(getattr(data, "load", None)):
        dataset = data if isinstance(data, Dataset) else data.load(seed)
        if (
            layout.keys() - {"rivals"}
            or horizon not in (None, dataset.horizon)
            or windows not in (None, dataset.windows)
        ):
            raise InputError(
                f"{type(data).__name__} has its own horizon, windows and columns. Set them there."
            )
        return replace(dataset, rivals=Layout(**layout).rivals) if layout else dataset
    if horizon is None:
        raise InputError("Give the horizon: how many steps to hold out and forecast, as in horizon=24.")
    windows = 1 if windows is None else windows
    require_windows(horizon, windows)
    panel, notes = read_panel(data, columns := Layout(**layout))
    name = Path(data).name.partition(".")[0] if isinstance(data, str | os.PathLike) else "data"
    return hold_out(name, panel, horizon, windows, notes=notes, rivals=columns.rivals)
