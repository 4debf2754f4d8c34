"""How models that train by gradient steps are trained, and where any model runs."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Any

import torch

from cfbench.errors import InputError, require_choice, require_count, require_number

PRECISIONS = ("32-true", "32", 32, "bf16-mixed")
ACCELERATORS = ("auto", "cpu", "gpu", "cuda")
STRATEGIES = ("auto", "ddp")
IN_YOUR_OWN_TRAINER = "needs a Trainer of your own: see cfbench.ForecastModule"


class Training:
    """None means: by rule from the data, or the model's own.

    Args:
        max_steps, batch_size: for each replica, and under `strategy="ddp"` for each process.
        learning_rate: the peak of the schedule.
        clip_norm: the largest norm of a replica's gradient.
        accelerator: `cpu`, `gpu`, or `auto` for a GPU where there is one and the model gains from it.
        optimizer: makes a torch optimiser of `(parameters, lr=...)`.
        scheduler: makes a torch scheduler of `(optimizer)`, with `total_steps` or `T_max` if it needs them.
        callbacks, logger: Lightning's. Each may be a `functools.partial`, which is called for every fit.
        options: any other argument of `lightning.Trainer`, such as `precision` or `max_epochs`.
    """

    def __init__(
        self,
        max_steps: int | None = None,
        batch_size: int = 32,
        learning_rate: float | None = None,
        clip_norm: float | None = None,
        accelerator: str = "auto",
        *,
        optimizer: Callable[..., Any] | None = None,
        scheduler: Callable[..., Any] | None = None,
        callbacks: Sequence[Any] = (),
        logger: Any = None,
        **options: Any,
    ) -> None:
        if max_steps is not None:
            require_count("trainer.max_steps", max_steps)
        require_count("trainer.batch_size", batch_size, most=65_536)
        for name, number in (("learning_rate", learning_rate), ("clip_norm", clip_norm)):
            if number is not None:
                require_number(f"trainer.{name}", number, positive=True)
        require_choice("trainer.accelerator", accelerator, ACCELERATORS)
        if accelerator in ("gpu", "cuda") and not torch.cuda.is_available():
            raise InputError(f"The accelerator is {accelerator}, but torch finds no GPU. Use cpu or auto.")
        for name, maker in (("optimizer", optimizer), ("scheduler", scheduler)):
            if not (maker is None or callable(maker)):
                raise InputError(f"{name} must be a class or a functools.partial of one, not {maker!r}.")
        self.max_steps, self.batch_size, self.learning_rate = max_steps, batch_size, learning_rate
        self.clip_norm, self.accelerator, self.logger = clip_norm, accelerator, logger
        self.optimizer, self.scheduler = optimizer, scheduler
        self.callbacks = list(callbacks) if isinstance(callbacks, Sequence) else [callbacks]
        self.options = {name: value for name, value in options.items() if value is not None}
        if self.options:
            self._require_usable_options()

    def _require_usable_options(self) -> None:
        from lightning.pytorch import Trainer  # it takes seconds to import

        known = [*inspect.signature(Trainer).parameters, *inspect.signature(Training).parameters]
        for name in self.options.keys() - set(known):
            hint = "".join(f" Did you mean {close}?" for close in get_close_matches(name, known, 1))
            raise InputError(f"trainer.{name} is no setting of cfbench or of Lightning's Trainer.{hint}")
        require_choice("trainer.precision", self.options.get("precision", 32), PRECISIONS)
        require_choice("trainer.strategy", self.options.get("strategy", "auto"), STRATEGIES)
        if self.options.get("num_nodes", 1) != 1 or "plugins" in self.options:
            raise InputError(f"Training on several machines, or with plugins, {IN_YOUR_OWN_TRAINER}.")
        gpus = torch.cuda.device_count() if self.device.type == "cuda" else None
        require_count("trainer.devices", self.processes, most=gpus or 256)
        if "max_epochs" in self.options:
            require_count("trainer.max_epochs", self.options["max_epochs"])

    @property
    def device(self) -> torch.device:
        return torch.device("cuda" if self.accelerator != "cpu" and torch.cuda.is_available() else "cpu")

    @property
    def named_device(self) -> torch.device:
        """For models that gain from a GPU only on large panels: `auto` keeps them on the CPU."""
        return torch.device("cpu") if self.accelerator == "auto" else self.device

    @property
    def processes(self) -> int:
        """One, unless `devices` says otherwise. Without that, `strategy="ddp"` takes every GPU."""
        takes_all = self.options.get("strategy") == "ddp" and self.device.type == "cuda"
        return self.options.get("devices", torch.cuda.device_count() if takes_all else 1)

    @property
    def is_described(self) -> bool:
        """Whether `settings` tells all: of an object, a config holds only the type."""
        makers = [*self.callbacks, *filter(None, (self.optimizer, self.scheduler))]
        are_plain = all(isinstance(value, str | float | int | dict) for value in self.options.values())
        return are_plain and all(isinstance(one, partial | type) for one in makers)

    def settings(self, clip_norm: float) -> dict[str, Any]:
        """For a run's config. `clip_norm` is the model's own."""
        trainer = {name: getattr(self, name) for name in ("max_steps", "batch_size", "learning_rate")}
        trainer |= {"clip_norm": self.clip_norm or clip_norm, "accelerator": self.accelerator}
        parts = {name: getattr(self, name) for name in ("optimizer", "scheduler", "callbacks")}
        return {"trainer": trainer | self.options} | {name: part for name, part in parts.items() if part}

    def made_callbacks(self) -> list[Any]:
        return [one() if isinstance(one, partial | type) else one for one in self.callbacks]

    def for_another_fit(self) -> Training:
        """Without the logger, and with copies of the callbacks, as one like EarlyStopping has a memory."""
        other = copy.copy(self)
        other.logger, other.callbacks = None, copy.deepcopy(self.callbacks)
        return other
